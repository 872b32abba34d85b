#pragma once

#include <stdbool.h>
#include <stdint.h>

struct upstream_config {
    char *origin;      /* scheme://host[:port], as libcurl connects to it */
    char *authority;   /* the Host header */
    char *path_prefix; /* "" or "/base" */
    char *unix_path;
    char *ca_file;
    /* Set when the engine is reached on loopback, and must still be able to tell remote callers
     * from local ones. */
    bool shows_remote_callers;
    int64_t connect_timeout_ns;
    int64_t idle_timeout_ns;
};
