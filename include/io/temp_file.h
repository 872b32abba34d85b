/* A file for a spill. It has no name, so it goes when it is closed or the process ends. */
#pragma once

#include "base/spill.h"

struct temp_file {
    struct spill_file file;
    const char *dir;
    int fd;                 /* -1 until the first write */
    uint64_t checked_bytes; /* the disk was seen to have room for this size */
    char problem[256];
};

/* The file is made when it is first needed: in TMPDIR if that is set, and otherwise in `dir`, which
 * is borrowed, or in /var/tmp if that is NULL. It never takes the last 128 MiB of its disk. */
void temp_file_init(struct temp_file *temp, const char *dir);
void temp_file_fini(struct temp_file *temp);
