/* Writing to a descriptor that may take only a part at a time. */
#pragma once

#include "base/text.h"

/* Waits for room, even if the descriptor is non-blocking. Returns how much was written; errno says
 * why the rest was not. */
size_t write_all(int fd, struct text bytes);
