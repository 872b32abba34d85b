/* libcurl 7.88 can hang or crash when one of its small allocations fails, which would end every
 * request. So a reserve of memory is freed when one of its allocations fails, and no transfer
 * starts unless that reserve is held. */
#pragma once

#include <stdbool.h>

/* In place of curl_global_init. */
bool curl_memory_init(void);
/* Any thread. Allocates the reserve again if it has been freed; false if memory is still short. */
bool curl_memory_hold_reserve(void);
