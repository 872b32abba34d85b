/* The nested parts of a record's JSON, as the two halves of a MEMBER_CUSTOM each. */
#pragma once

#include "record/member.h"

void timeline_write(struct buf *out, const char *key, const struct record *record);
MUST_CHECK enum error timeline_read(struct record *record, struct text value);
/* What only the spans need. */
void detail_write(struct buf *out, const char *key, const struct record *record);
MUST_CHECK enum error detail_read(struct record *record, struct text value);
