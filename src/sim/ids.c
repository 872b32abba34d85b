#include "ids.h"

#include "io/random.h"

void ids_random_hex(char *id, size_t size)
{
    random_fill(id, size);
    for (size_t i = 0; i + 1 < size; i++)
        id[i] = "0123456789abcdef"[id[i] & 0xf];
    id[size - 1] = '\0';
}
