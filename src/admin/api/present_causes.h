/* The `causes` of /api/status: a report on the last minute. It reads only what is in memory. */
#pragma once

#include "admin/admin.h"

void present_causes_write(struct buf *out, const struct services *services);
