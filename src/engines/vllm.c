/* vLLM, with its Python or its Rust front end. */
#include <math.h>
#include <sys/param.h>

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

static bool has_sign(enum reply_sign sign, struct text value)
{
    return sign == SIGN_FINGERPRINT && text_starts_with(value, TEXT("vllm"));
}

/* No route gives the limit on sequences, and its default depends on the device. */
static void read_command(const struct command *command, struct engine_limits *limits)
{
    int64_t sequences = command_number(command, "--max-num-seqs", 0);
    if (sequences > 0 && command_number(command, "--data-parallel-size,-dp", 1) == 1)
        limits->slots = sequences;
}

static void read_cache_config(const struct metric_line *line, struct engine_limits *limits)
{
    struct text caching = facts_metric_label(line, "enable_prefix_caching");
    if (caching.data)
        limits->prefix_caching = tristate_of(text_is_nocase(caching, "true"));
    /* Hits come in steps of a block, unless a hybrid model is set to match in other steps. */
    limits->block_tokens = facts_size(facts_metric_label(line, "cache_hit_alignment_tokens"));
    if (limits->block_tokens == UNKNOWN)
        limits->block_tokens = facts_size(facts_metric_label(line, "block_size"));
    facts_add(&limits->kv_tokens, facts_size(facts_metric_label(line, "kv_cache_size_tokens")));
}

/* Each data-parallel rank has series of its own. */
static void read_metrics(struct text body, struct engine_facts *facts)
{
    struct engine_load *load = &facts->load;
    struct metric_line line;
    int64_t tokens = UNKNOWN;
    for (struct text rest = body; facts_next_metric(&rest, "vllm:", &line);) {
        double fraction;
        if (text_is(line.name, "num_requests_running"))
            facts_add(&load->running, skim_count(line.value));
        else if (text_is(line.name, "num_requests_waiting"))
            facts_add(&load->waiting, skim_count(line.value));
        else if (text_is(line.name, "num_preemptions_total"))
            facts_add(&load->preemptions, skim_count(line.value));
        else if (text_is(line.name, "generation_tokens_total") ||
                 text_is(line.name, "prompt_tokens_total"))
            facts_add(&tokens, skim_count(line.value));
        else if (text_is(line.name, "kv_cache_usage_perc") && skim_number(line.value, &fraction))
            facts_note_usage(&load->kv_usage, fraction);
        else if (text_is(line.name, "cache_config_info"))
            read_cache_config(&line, &facts->limits);
    }
    if (facts_next_metric(&body, "process_start_time_seconds", &line))
        skim_number(line.value, &facts->start_time);
    /* The cache fills during a long prefill, while the counts wait for its first token. */
    if (tokens != UNKNOWN)
        facts->progress = (double)tokens + fmax(load->kv_usage, 0);
    facts->offers_load[0] = load->running != UNKNOWN;
}

/* /pause and /sleep, as for an update of the weights, make the probe fail too. */
static void read_failed_probe(struct text body, struct engine_facts *facts)
{
    facts->is_paused = text_is(skim_member(body, "reason"), "\"sleeping\"");
}

static const struct error_sign error_signs[] = {
    {"maximum context length is", CAUSE_CONTEXT_OVERFLOW},
    {0},
};

/* Where a setting fixes the cache's size, it grows by the share that was lacking, with some to
 * spare for the block that vLLM reserves. */
static void enlarge_fixed_cache(const struct cure_need *need, struct cure *cure)
{
    static const char *const sizes[] = {"--num-gpu-blocks-override", "--kv-cache-memory-bytes",
                                        "VLLM_CPU_KVCACHE_SPACE"};
    int64_t tokens = MAX(need->plan.kv_tokens, need->plan.context_tokens);
    int64_t factor = need->limits.kv_tokens > 0 ? tokens / need->limits.kv_tokens + 1 : 0;
    for (size_t i = 0; i < ARRAY_COUNT(sizes); i++) {
        int64_t size = cure_setting_number(need->settings, sizes[i]);
        if (size != UNKNOWN) {
            cure_set_number(cure, sizes[i], size * MIN(MAX(factor, 2), 1024), size);
            return;
        }
    }
}

static void cure_kv(const struct cure_need *need, struct cure *cure)
{
    struct cure enlarged;
    cure_enlarge_kv(&enlarged, NULL, UNKNOWN, UNKNOWN);
    enlarge_fixed_cache(need, &enlarged);
    if (enlarged.change_count)
        *cure = enlarged;
    else
        cure_quantize_kv(cure, need, "fp8");
}

static void find_cure(const struct cure_need *need, struct cure *cure)
{
    const char *threshold = "--long-prefill-token-threshold";
    switch (need->cause) {
    case CAUSE_CONTEXT_OVERFLOW:
    case CAUSE_CONTEXT_FULL:
        if (!cure_raise_context_limit(cure, need, "--max-model-len"))
            break;
        /* It does not start unless the KV cache holds a whole context. */
        if (need->limits.kv_tokens > 0 && need->limits.kv_tokens <= need->wanted)
            enlarge_fixed_cache(need, cure);
        break;
    case CAUSE_SLOTS_FULL:
        cure_raise_slots(cure, "--max-num-seqs", need->wanted, need->limits.slots);
        break;
    case CAUSE_KV_FULL:
        cure_kv(need, cure);
        break;
    case CAUSE_LONG_PREFILL:
        cure_split_prefill(cure, threshold, need->wanted,
                           cure_setting_number(need->settings, threshold));
        break;
    case CAUSE_CACHE_MISS:
        if (need->limits.prefix_caching == TRISTATE_FALSE)
            cure_turn_on_caching(cure, "--enable-prefix-caching");
        else if (need->miss_detail == DETAIL_EVICTED)
            cure_kv(need, cure);
        break;
    default:
        break;
    }
}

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
    .synonyms = "--tensor-parallel-size,-tp "
                "--pipeline-parallel-size,-pp "
                "--data-parallel-size,-dp "
                "--api-server-count,-asc "
                "--quantization,-q "
                "--compilation-config,-cc",
    .ready_path = "/health",
    .help_flags = "--help=all,--help",
    .python_package = "vllm",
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
    .has_sign = has_sign,
    .read_command = read_command,
    .hidden_abort_reason = "completed",
    .error_signs = error_signs,
    .find_cure = find_cure,
    .cache = {CACHE_BY_BLOCK},
    .variable_prefix = "VLLM_",
    .routes = {.limits = {{"/metrics", read_metrics},
                          {"/version", facts_read_version},
                          {"/v1/models", facts_read_max_model_len, .needs_key = true}},
               .load = {{"/metrics", read_metrics}},
               /* /health stays 200 while the engine's core is frozen. */
               .probe = {"/health_generate?timeout_s=3", read_failed_probe},
               .key_flags = "--api-key",
               .key_variable = "VLLM_API_KEY",
               .logs_requests = true,
               .quiet_flag = "--disable-access-log-for-endpoints",
               .quiet_words = "/metrics,/health_generate"},
};
