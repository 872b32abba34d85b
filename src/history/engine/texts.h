/* Copies several texts into the end of one allocation, each with a NUL after it. */
#pragma once

#include "base/text.h"

static inline size_t texts_copy_bytes(struct text *const *texts, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += texts[i]->len + 1;
    return bytes;
}

/* Makes each text point at its copy. An absent one stays absent. */
static inline void texts_move_to_copy(struct text *const *texts, size_t count, char *room)
{
    for (size_t i = 0; i < count; i++) {
        if (!texts[i]->data)
            continue;
        texts[i]->data = memcpy(room, texts[i]->data, texts[i]->len);
        room += texts[i]->len;
        *room++ = '\0';
    }
}
