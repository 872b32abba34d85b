/* Findings about the time after the first output, and who interrupted it. */
#pragma once

#include "inquiry.h"

/* `held_s` is the slow client's share. Call it once the earlier phases have their findings. */
void find_stalls_and_decode(struct inquiry *inquiry, double held_s);
