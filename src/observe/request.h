/* Reads the settings of a request in any dialect, and asks for stream usage. */
#pragma once

#include "observe/routes.h"
#include "reading.h"

/* False if `body` is no JSON object, so that every setting has its default. */
bool request_read(struct reading *reading, const struct route *route, struct text body);

/* Sets stream_options.include_usage by inserting bytes, leaving all others as they are.
 * False, with `body` unchanged, if it is already set, or if engines could differ on that. */
/* `known` is absent, or one of the body's values, which then need not be skimmed again. */
bool request_ask_for_usage(struct buf *body, struct text known);
