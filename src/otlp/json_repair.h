/* Exporters write what JSON forbids: a lone surrogate or cut UTF-8 from a prompt, or a bare NaN.
 * Passed on, one of those would cost a collector's whole batch. */
#pragma once

#include "base/buf.h"

/* Returns `json` if it has none of them or memory ran out, and otherwise a repaired copy in `copy`.
 */
struct text json_repair(struct text json, struct buf *copy);
