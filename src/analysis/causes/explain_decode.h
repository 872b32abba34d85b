/* Findings about the time after the first output, and the requests that interrupted it. */
#pragma once

#include "inquiry.h"

/* `slow_reader_s` is the time that the slow reader's finding has, or 0. Call this once the earlier
 * phases have their findings. */
void explain_stalls_and_decode(struct inquiry *inquiry, double slow_reader_s);
