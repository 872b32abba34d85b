/* The percent-encoding of URLs. */
#pragma once

#include "base/buf.h"

/* Appends the decoded text. A '%' without two hex digits after it stays as it is. */
void percent_decode(struct buf *out, struct text encoded);
