/* A slab allocator for objects of one size that outlive their request. With plain malloc they would
 * be scattered among short-lived blocks, and each new request would be given memory that is no
 * longer in the processor's cache. */
#pragma once

#include <pthread.h>
#include <stddef.h>

/* Thread-safe. Objects must be far smaller than a slab of 64 KiB. Slabs are never freed, so a pool
 * stays at its peak size. */
struct pool {
    size_t object_bytes;
    pthread_mutex_t lock;
    struct pool_free_object *free_list;
};

#define POOL_OF(type)                                                   \
    {                                                                   \
        .object_bytes = sizeof(type), .lock = PTHREAD_MUTEX_INITIALIZER \
    }

/* Returns an uninitialised object, or NULL if memory ran out. */
void *pool_take(struct pool *pool);
void pool_return(struct pool *pool, void *object);
