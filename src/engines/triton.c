/* Triton Inference Server. */
#include "base/json_edit.h"
#include "engines/engine.h"

static int refuse(int status, const char *reason, struct buf *out)
{
    buf_clear(out);
    buf_printf(out, "{\"error\":\"%s\"}", reason);
    return status;
}

/* A server that was started without tracing has no file to write to, and none can be named later.
 * So it refuses to turn tracing on, and its other settings have no effect. */
static int answer_trace_settings(struct text posted, struct buf *out)
{
    buf_puts(out, "{\"trace_level\":[\"OFF\"],\"trace_rate\":\"1000\",\"trace_count\":\"-1\","
                  "\"log_frequency\":\"0\",\"trace_file\":\"\",\"trace_mode\":\"triton\"}");
    struct text file, level;
    if (!posted.data)
        return 200;
    if (!json_edit_find(posted, "trace_file", &file))
        return refuse(500, "failed to parse the request JSON buffer", out);
    if (file.data)
        return refuse(501, "trace file location can not be updated through network protocol", out);

    struct skim_cursor levels = skim_array(skim_member(posted, "trace_level"));
    while (skim_next_element(&levels, &level)) {
        if (skim_string_is(level, "TIMESTAMPS") || skim_string_is(level, "TENSORS"))
            return refuse(
                400, "Attempting to set invalid trace setting :trace file name is not given", out);
    }
    const char *const numbers[] = {"trace_rate", "trace_count", "log_frequency"};
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++) {
        struct text value = skim_member(posted, numbers[i]);
        if (!value.data)
            continue;
        char digits[24];
        int64_t number;
        if (!text_to_int((struct text){digits, skim_decode(value, digits, sizeof(digits))},
                         &number))
            return refuse(400, "Unable to parse a trace setting", out);
        json_edit_replace(out, numbers[i], value);
    }
    return 200;
}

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
    .harmless_settings = "--trace-config",
    .ready_path = "/v2/health/live",
    .help_flags = "--help",
    .spans = {.words = "--trace-config mode=opentelemetry --trace-config level=TIMESTAMPS "
                       "--trace-config rate=1 --trace-config opentelemetry,url=%s",
              .help_has = "--trace-config,opentelemetry",
              .own = "--trace-config,--trace-file,--trace-level,--trace-rate,--trace-count",
              .variables = "OTEL_BSP_SCHEDULE_DELAY=500",
              .settings_route = {"/trace/setting", answer_trace_settings}},
    .span_shapes = span_shapes,
    .shares_its_format = true,
    .routes = {.limits = {{"/v2", facts_read_version}}},
    /* Stopping is left to the model, which need not. */
    .works_after_cancel_ns = 300 * SECOND_NS,
};
