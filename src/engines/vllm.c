/* vLLM, with its Python or its Rust front end. */
#include "base/json_edit.h"
#include "engines/command.h"

static const char *find_immovable(const struct command *command)
{
    return command_number(command, "--api-server-count,-asc", 1) < 1 ? "no API server" : NULL;
}

static void undo_timings(struct reply_member *member)
{
    struct text queue_time;
    if (strcmp(member->name, "metrics") != 0 ||
        !json_edit_find(buf_text(&member->value), "queue_time_ms", &queue_time) || !queue_time.data)
        return;
    buf_clear(&member->value);
    if (!member->is_streamed && !undo_is_responses(member))
        buf_puts(&member->value, "null");
}

static void undo_cache_report(struct reply_member *member)
{
    struct buf *usage = &member->value;
    if (strcmp(member->name, "usage") != 0)
        return;
    undo_merge_messages_counts(usage);
    json_edit_remove(usage, "cached_tokens"); /* Cohere's */
    if (skim_member(buf_text(usage), "prompt_tokens_details").data)
        json_edit_remove(usage, "prompt_tokens_details");
}

/* One span has all three phases, as attributes. */
static const struct span_shape span_shapes[] = {
    {"llm_request", PART_QUEUE, .attribute = "gen_ai.latency.time_in_queue", .is_last = true,
     .is_of_finished_only = true},
    {"llm_request", PART_PREFILL, .attribute = "gen_ai.latency.time_in_model_prefill"},
    {"llm_request", PART_DECODE, .attribute = "gen_ai.latency.time_in_model_decode"},
    {0},
};

const struct engine vllm_engine = {
    .name = "vLLM",
    .spellings = "vllm serve,-m vllm.entrypoints.cli.main serve,"
                 "-m vllm.entrypoints.openai.api_server,"
                 "-m vllm.entrypoints.launchers.api_server.entry",
    .host_flags = "--host",
    .port_flags = "--port",
    .default_host = "0.0.0.0",
    .default_port = "8000",
    .config_flag = "--config",
    .tls = "--ssl-certfile,--ssl-keyfile",
    .immovable = "--uds,--grpc,--grpc-port,--headless,--data-parallel-multi-port-external-lb,"
                 "-dpm",
    .find_immovable = find_immovable,
    .abbreviates = true,
    .is_on_uvicorn = true,
    .ready_path = "/health",
    .help_flags = "--help=all,--help",
    .reporting =
        {
            /* With either of the last two settings, the timings would also appear in places from
               which they cannot be removed. */
            {.flag = "--enable-per-request-metrics",
             .unless = "--no-enable-per-request-metrics,--disable-log-stats,"
                       "--per-request-spec-decode-metrics,VLLM_ENABLE_RESPONSES_API_STORE",
             .spans_give_the_same = true,
             .undo = undo_timings},
            {.flag = "--enable-prompt-tokens-details",
             .unless = "--no-enable-prompt-tokens-details",
             .undo = undo_cache_report},
        },
    .spans = {.words = "--otlp-traces-endpoint %s",
              .help_has = "--otlp-traces-endpoint",
              .own = "--otlp-traces-endpoint",
              .unless = "--disable-log-stats,VLLM_USE_RUST_FRONTEND",
              .variables = "OTEL_SERVICE_NAME=vllm,OTEL_BSP_SCHEDULE_DELAY=500",
              .uses_python_sdk = true},
    .streams_need_usage = true,
    .moves_fingerprint = true,
    .forces_usage = "--enable-force-include-usage",
    .span_shapes = span_shapes,
    .hints = {.cached_flag = "--enable-prompt-tokens-details",
              .timings_flag = "--enable-per-request-metrics"},
};
