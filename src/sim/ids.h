#pragma once

#include <stddef.h>

#define TRACE_ID_SIZE 33
#define SPAN_ID_SIZE 17

/* Fills `id` with `size` - 1 random hex digits and a terminator. */
void ids_random_hex(char *id, size_t size);
