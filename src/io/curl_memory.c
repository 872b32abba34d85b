#include "io/curl_memory.h"

#include <curl/curl.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/buf.h"

/* Never written to, so it takes address space but no resident memory. */
static const size_t reserve_bytes = 4 * MIB;
static _Atomic(void *) reserve;

bool curl_memory_hold_reserve(void)
{
    if (reserve)
        return true;
    void *fresh = malloc(reserve_bytes);
    if (fresh)
        free(atomic_exchange(&reserve, fresh));
    return fresh != NULL;
}

static void free_reserve(void)
{
    free(atomic_exchange(&reserve, NULL));
}

static void *malloc_with_reserve(size_t size)
{
    void *memory = malloc(size);
    if (memory)
        return memory;
    free_reserve();
    return malloc(size);
}

static void *calloc_with_reserve(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (memory)
        return memory;
    free_reserve();
    return calloc(count, size);
}

static void *realloc_with_reserve(void *old, size_t size)
{
    void *memory = realloc(old, size);
    if (memory || !size)
        return memory;
    free_reserve();
    return realloc(old, size);
}

static char *strdup_with_reserve(const char *string)
{
    size_t size = strlen(string) + 1;
    char *copy = malloc_with_reserve(size);
    return copy ? memcpy(copy, string, size) : NULL;
}

bool curl_memory_init(void)
{
    return curl_memory_hold_reserve() &&
           curl_global_init_mem(CURL_GLOBAL_DEFAULT, malloc_with_reserve, free,
                                realloc_with_reserve, strdup_with_reserve,
                                calloc_with_reserve) == CURLE_OK;
}
