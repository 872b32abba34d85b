/* A record as the JSON object of the request log and the admin API, and back. */
#pragma once

#include "record/record.h"

#define MAX_RECORD_JSON_BYTES MIB

/* Keys sorted; no newline. */
void record_json_write(struct buf *out, const struct record *record);
/* Fills a new record with all that its line, figures and spans come from. A line may lack any key.
 * ERROR_CORRUPT if it is no JSON object, or a value has the wrong type. */
MUST_CHECK enum error record_json_read(struct record *record, struct text line);
/* Whether a record has this key, which is given as a JSON string. */
bool record_json_has_key(struct text key);
/* The first key whose value record_json_read refuses. NULL if there is none, or memory ran out. */
const char *record_json_corrupt_key(struct text line);
