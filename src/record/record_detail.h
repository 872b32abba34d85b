/* The nested parts of a record's JSON, as the two halves of a MEMBER_CUSTOM each. */
#pragma once

#include "record/member.h"

void record_timeline_write(struct buf *out, const char *key, const struct record *record);
MUST_CHECK enum error record_timeline_read(struct record *record, struct text value);
/* What only the spans need. */
void record_detail_write(struct buf *out, const char *key, const struct record *record);
MUST_CHECK enum error record_detail_read(struct record *record, struct text value);
