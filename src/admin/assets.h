/* The files of src/viewer, which the build turns into this table. */
#pragma once

#include <stddef.h>

struct asset {
    const char *name;
    const unsigned char *bytes;
    size_t len;
};

/* Ends with a NULL name. */
extern const struct asset viewer_assets[];
