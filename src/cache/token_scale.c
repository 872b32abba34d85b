#include "cache/token_scale.h"

#include <math.h>

enum {
    SPARSEST_BYTES_PER_TOKEN = 10,
    TEMPLATE_PREAMBLE_TOKENS = 128, /* that a template may add before anything of the request */
};

/* Code, JSON and prose differ in their tokens for each byte, but seldom by more than this. */
static const double max_density = 2;

/* The tokens in so many bytes, if those are `density` times as dense in tokens as the rest. */
static int64_t tokens_in(const struct token_scale *scale, size_t bytes, double density)
{
    double share = fmin((double)bytes / fmax((double)scale->bytes, 1), 1);
    return (int64_t)((double)scale->tokens * density * share / (density * share + 1 - share));
}

int64_t token_scale_likely(const struct token_scale *scale, size_t bytes)
{
    return tokens_in(scale, bytes, 1);
}

int64_t token_scale_fewest(const struct token_scale *scale, size_t bytes)
{
    if (scale->has_media || (int64_t)scale->bytes > MAX_BYTES_PER_TOKEN * scale->tokens)
        return 0;
    /* The rest may be as dense as a token for each byte, as numbers nearly are. */
    double least = fmax((double)scale->tokens - ((double)scale->bytes - (double)bytes),
                        (double)bytes / SPARSEST_BYTES_PER_TOKEN);
    return (int64_t)fmin(least, (double)tokens_in(scale, bytes, 1 / max_density));
}

int64_t token_scale_most(const struct token_scale *scale, size_t bytes)
{
    return scale->has_media ? INT64_MAX
                            : tokens_in(scale, bytes, max_density) + TEMPLATE_PREAMBLE_TOKENS;
}
