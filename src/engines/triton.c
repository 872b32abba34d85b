/* Triton Inference Server. */
#include "engines/engine.h"

/* The queue lasts from an event on the model's span to the start of its child, `compute`. */
static const struct span_shape span_shapes[] = {
    {"compute", PART_COMPUTE, .has_our_name = true, .is_last = true},
    {.part = PART_MODEL, .event = "QUEUE_START"},
    {0},
};

const struct engine triton_engine = {
    .name = "Triton",
    .spellings = "tritonserver",
    .host_flags = "--http-address",
    .port_flags = "--http-port",
    .default_host = "0.0.0.0",
    .default_port = "8000",
    .follower_flag = "--metrics-address",
    .abbreviates = true,
    .ready_path = "/v2/health/live",
    .help_flags = "--help",
    .spans = {.words = "--trace-config mode=opentelemetry --trace-config level=TIMESTAMPS "
                       "--trace-config rate=1 --trace-config opentelemetry,url=%s",
              .help_has = "--trace-config,opentelemetry",
              .own = "--trace-config,--trace-file,--trace-level,--trace-rate,--trace-count",
              .variables = "OTEL_BSP_SCHEDULE_DELAY=500"},
    .span_shapes = span_shapes,
    /* Stopping is left to the model, which need not. */
    .works_after_cancel_ns = 300 * SECOND_NS,
};
