/* Turns a place in a prompt, which is known in bytes, into tokens, which is what engines count. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MAX_BYTES_PER_TOKEN = 8 /* with more, the template has left something out, such as the tools */
};

/* The size of one whole prompt. */
struct token_scale {
    int64_t tokens;
    size_t bytes;
    bool has_media; /* whose tokens have no bytes */
};

/* The tokens in the prompt's first `bytes`: the estimate, and its two bounds. */
int64_t token_scale_likely(const struct token_scale *scale, size_t bytes);
int64_t token_scale_fewest(const struct token_scale *scale, size_t bytes);
int64_t token_scale_most(const struct token_scale *scale, size_t bytes);
