#include "base/pool.h"

#include <stdlib.h>

#ifndef __has_feature
#define __has_feature(name) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)

/* A slab would hide leaks and use after free from the sanitizer. */
void *pool_take(struct pool *pool)
{
    return malloc(pool->object_bytes);
}

void pool_return(struct pool *pool, void *object)
{
    (void)pool;
    free(object);
}

#else

enum {
    SLAB_BYTES = 64 * 1024
};

struct pool_free_object {
    struct pool_free_object *next;
};

static void add_free_object(struct pool *pool, void *object)
{
    struct pool_free_object *entry = object;
    entry->next = pool->free_list;
    pool->free_list = entry;
}

static void add_slab(struct pool *pool)
{
    char *slab = malloc(SLAB_BYTES);
    if (!slab)
        return;
    for (size_t n = SLAB_BYTES / pool->object_bytes; n > 1; n--)
        add_free_object(pool, slab + (n - 1) * pool->object_bytes);
    add_free_object(pool, slab);
}

void *pool_take(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    if (!pool->free_list)
        add_slab(pool);
    struct pool_free_object *object = pool->free_list;
    if (object)
        pool->free_list = object->next;
    pthread_mutex_unlock(&pool->lock);
    return object;
}

void pool_return(struct pool *pool, void *object)
{
    pthread_mutex_lock(&pool->lock);
    add_free_object(pool, object);
    pthread_mutex_unlock(&pool->lock);
}

#endif
