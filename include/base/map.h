/* uthash, set to survive allocation failure. */
#pragma once

#include <assert.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

/* A table grows when a bucket holds this many. With uthash's 10, a search passes about three other
 * items, and in a large table each of those is a miss in the processor's cache. */
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_BKT_CAPACITY_THRESH 5U

/* After HASH_ADD: whether the item is in the table. */
#define MAP_ADDED(handle) ((handle).tbl != NULL)

/* The assertions are uthash's own invariants, which static analysis cannot see. */
#define MAP_DELETE(map, item)                                   \
    do {                                                        \
        assert((map) && ((map) == (item)) == !(item)->hh.prev); \
        HASH_DELETE(hh, map, item);                             \
    } while (0)
