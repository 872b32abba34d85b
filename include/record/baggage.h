/* W3C Baggage. */
#pragma once

#include "base/buf.h"

/* Appends the percent-decoded value of one baggage entry; false if there is none. */
MUST_CHECK bool baggage_find(struct buf *out, struct text baggage, struct text key);
