/* openinfer, also known as pegainfer. Only its spans are known, from its source. */
#include "engines/engine.h"

static const struct span_shape span_shapes[] = {
    {"queue", PART_QUEUE, .has_our_name = true},
    {"prefill", PART_PREFILL, .has_our_name = true},
    {"decode", PART_DECODE, .has_our_name = true},
    {0},
};

const struct engine openinfer_engine = {
    .name = "openinfer",
    .span_shapes = span_shapes,
};
