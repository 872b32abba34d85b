/* Writes and reads the nested parts of a record's JSON, each of which is a MEMBER_CUSTOM. */
#pragma once

#include "record/member.h"

void record_timeline_write(struct buf *out, const char *key, const struct record *record);
MUST_CHECK enum error record_timeline_read(struct record *record, struct text value);
/* What only the spans need. */
void record_detail_write(struct buf *out, const char *key, const struct record *record);
MUST_CHECK enum error record_detail_read(struct record *record, struct text value);
