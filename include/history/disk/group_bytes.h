/* A span group as bytes for the disk, and back. Every later release must read these, so a field
 * is only ever added at the end. They do not hold their own length: frame them with pack_text. */
#pragma once

#include "record/span_group.h"

void group_bytes_write(struct buf *out, const struct span_group *group);
/* The group of the record in a log's line. */
void group_bytes_write_line(struct buf *out, struct text line);
/* The record's line, without reading it; absent for an engine's span. */
struct text group_bytes_line(struct text bytes);
/* Gives a new group that makes the same spans. ERROR_CORRUPT or ERROR_NO_MEMORY. */
MUST_CHECK enum error group_bytes_read(struct span_group **group, struct text bytes);
