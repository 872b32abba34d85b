/* SGLang. */
#include <sys/param.h>

#include "base/json_edit.h"
#include "engines/command.h"

/* Each of the Rust server's ranks listens on the port after the one before. */
static const char *find_immovable(const struct command *command)
{
    bool has_ranks =
        command_number(command, "--dp-size,--data-parallel-size", 1) > 1 ||
        command_number(command, "--attn-dp-size,--attention-data-parallel-size", 1) > 1;
    return has_ranks && command_find(command, "SGLANG_RUST_SERVER").data
               ? "SGLANG_RUST_SERVER and several data-parallel ranks"
               : NULL;
}

static void undo_cache_report(struct reply_member *member)
{
    struct buf *usage = &member->value;
    /* Responses has its cached count with or without the flag. */
    if (strcmp(member->name, "usage") != 0 || undo_is_responses(member))
        return;
    undo_merge_messages_counts(usage);
    struct text given = skim_member(buf_text(usage), "prompt_tokens_details");
    if (!given.data)
        return;
    /* The counts of images and the like come unasked, and then with a cached count of 0. */
    struct buf details = BUF(MIB);
    buf_add(&details, given);
    json_edit_remove(&details, "cached_tokens");
    bool has_more = skim_has_content(buf_text(&details));
    buf_clear(&details);
    buf_add(&details, has_more ? given : TEXT("null"));
    json_edit_replace(&details, "cached_tokens", TEXT("0"));
    /* Images, and streamed completions, leave out a member that other replies set to null. */
    bool omits_null = member->record->type == REQUEST_GENERATE_CONTENT ||
                      (member->record->type == REQUEST_TEXT_COMPLETION && member->is_streamed);
    if (omits_null && !has_more)
        json_edit_remove(usage, "prompt_tokens_details");
    else
        json_edit_replace(usage, "prompt_tokens_details", buf_text(&details));
    buf_fail(usage, details.error);
    buf_fini(&details);
}

/* The root span has latency attributes too, but its prefill includes the queue, so they are not
 * used. */
static const struct span_shape span_shapes[] = {
    {"prefill_waiting", PART_QUEUE, .may_repeat = true},
    {"prefill_forward", PART_PREFILL, .may_repeat = true},
    {"decode_waiting", PART_DECODE_WAIT, .may_repeat = true},
    {"decode_forward", PART_DECODE, .may_repeat = true},
    {0},
};

/* There is an entry for each data-parallel rank. It is read from shared memory, so the scheduler is
 * not disturbed. */
static void read_loads(struct text body, struct engine_facts *facts)
{
    struct text version, process_start_time, loads, rank;
    SKIM_FIELDS(body, SKIM(version), SKIM(process_start_time), SKIM(loads));
    facts_set_version(facts, version);
    skim_number(process_start_time, &facts->start_time);
    int64_t tokens = UNKNOWN;
    for (struct skim_cursor ranks = skim_array(loads); skim_next_element(&ranks, &rank);) {
        struct text num_running_reqs, num_waiting_reqs, token_usage, max_running_requests,
            max_total_num_tokens, num_used_tokens, total_prefill_uncached_tokens;
        SKIM_FIELDS(rank, SKIM(num_running_reqs), SKIM(num_waiting_reqs), SKIM(token_usage),
                    SKIM(max_running_requests), SKIM(max_total_num_tokens), SKIM(num_used_tokens),
                    SKIM(total_prefill_uncached_tokens));
        facts_add(&facts->load.running, skim_count(num_running_reqs));
        facts_add(&facts->load.waiting, skim_count(num_waiting_reqs));
        facts_add(&facts->limits.slots, facts_size(max_running_requests));
        facts_add(&facts->limits.kv_tokens, facts_size(max_total_num_tokens));
        facts_add(&tokens, skim_count(num_used_tokens));
        facts_add(&tokens, skim_count(total_prefill_uncached_tokens));
        double fraction;
        if (skim_number(token_usage, &fraction))
            facts_note_usage(&facts->load.kv_usage, fraction);
    }
    if (tokens != UNKNOWN)
        facts->progress = (double)tokens;
    facts->offers_load[0] = loads.data != NULL;
}

static void read_server_info(struct text body, struct engine_facts *facts)
{
    struct text version, context_length, page_size, disable_radix_cache, enable_metrics;
    SKIM_FIELDS(body, SKIM(version), SKIM(context_length), SKIM(page_size),
                SKIM(disable_radix_cache), SKIM(enable_metrics));
    facts_set_version(facts, version);
    facts->limits.context_tokens = facts_size(context_length);
    facts->limits.block_tokens = facts_size(page_size);
    if (disable_radix_cache.data)
        facts->limits.prefix_caching = tristate_of(!skim_is_true(disable_radix_cache));
    facts->offers_load[1] = skim_is_true(enable_metrics);
}

/* Only the metrics count retractions, and that series does not appear before the first one. */
static void read_retractions(struct text body, struct engine_facts *facts)
{
    struct metric_line line;
    while (facts_next_metric(&body, "sglang:", &line)) {
        bool is_count = text_is(line.name, "num_retracted_requests_total");
        facts_add(&facts->load.preemptions, is_count ? skim_count(line.value) : 0);
    }
}

static const struct error_sign error_signs[] = {
    {"maximum context length", CAUSE_CONTEXT_OVERFLOW},
    {"exceeds the maximum allowed length", CAUSE_CONTEXT_OVERFLOW},
    {"longer than the model's context length", CAUSE_CONTEXT_OVERFLOW},
    {0},
};

static void cure_kv(const struct cure_need *need, struct cure *cure, int64_t tokens, int64_t was)
{
    if (was != UNKNOWN)
        cure_enlarge_kv(cure, "--max-total-tokens", tokens, was);
    else
        cure_quantize_kv(cure, need, "fp8_e5m2");
}

static void find_cure(const struct cure_need *need, struct cure *cure)
{
    int64_t kv_tokens = cure_setting_number(need->settings, "--max-total-tokens");
    int64_t new_kv_tokens = need->plan.context_tokens;
    if (need->plan.kv_tokens != UNKNOWN)
        new_kv_tokens = MAX(new_kv_tokens, MAX(need->plan.kv_tokens, 2 * kv_tokens));
    switch (need->cause) {
    case CAUSE_CONTEXT_OVERFLOW:
    case CAUSE_CONTEXT_FULL:
        /* A request must also fit the KV cache. */
        if (cure_raise_context_limit(cure, need, "--context-length")) {
            if (kv_tokens != UNKNOWN && kv_tokens < need->wanted)
                cure_set_number(cure, "--max-total-tokens", new_kv_tokens, kv_tokens);
        } else if (kv_tokens != UNKNOWN && kv_tokens < need->limits.context_tokens) {
            cure_enlarge_kv(cure, "--max-total-tokens", new_kv_tokens, kv_tokens);
        }
        break;
    case CAUSE_SLOTS_FULL:
        cure_raise_slots(cure, "--max-running-requests", need->wanted, need->limits.slots);
        break;
    case CAUSE_KV_FULL:
        cure_kv(need, cure, new_kv_tokens, kv_tokens);
        break;
    case CAUSE_CACHE_MISS:
        if (need->limits.prefix_caching == TRISTATE_FALSE) /* the flag has no opposite */
            cure_begin(cure, CURE_IN_ENGINE, "Start the engine without --disable-radix-cache.",
                       NULL);
        else if (need->miss_detail == DETAIL_EVICTED)
            cure_kv(need, cure, MAX(new_kv_tokens, 2 * kv_tokens), kv_tokens);
        break;
    case CAUSE_LONG_PREFILL:
        cure_split_prefill(cure, "--chunked-prefill-size", need->wanted,
                           cure_setting_number(need->settings, "--chunked-prefill-size"));
        /* Without this, nothing is decoded between the chunks. */
        if (cure->place && !cure_setting(need->settings, "--enable-mixed-chunk").data)
            cure_set_text(cure, "--enable-mixed-chunk", NULL, NO_TEXT);
        break;
    default:
        break;
    }
}

const struct engine sglang_engine = {
    .name = "SGLang",
    .spellings = "sglang serve,-m sglang.launch_server",
    .host_flags = "--host",
    .port_flags = "--port",
    .default_host = "127.0.0.1",
    .default_port = "30000",
    .config_flag = "--config",
    .tls = "--ssl-certfile,--ssl-keyfile",
    .immovable = "--grpc-mode,--grpc-port,SGLANG_GRPC_PORT,--disaggregation-mode,"
                 "--encoder-only,--language-only,--gated-launch-port,--enable-http2,"
                 "--enable-http-worker-reuseport,--elastic-ep-join-mode,"
                 "--remote-instance-weight-loader-start-seed-via-transfer-engine",
    .find_immovable = find_immovable,
    .recipe = {.command = "sglang serve", .print_flag = "--dry-run"},
    .abbreviates = true,
    .is_on_uvicorn = true,
    .synonyms = "--model-path,--model "
                "--tp-size,--tensor-parallel-size,--tp "
                "--pp-size,--pipeline-parallel-size "
                "--dp-size,--data-parallel-size,--dp",
    .ready_path = "/health",
    .help_flags = "--help",
    .python_package = "sglang",
    /* --enable-metrics cannot be undone: it lets any caller add series that stay for good.
     * Kimi K3's replies have their cached count unasked, which must stay. */
    .reporting = {{.flag = "--enable-cache-report",
                   .unless_named = "kimi-k3,kimi_k3,kimik3",
                   .undo = undo_cache_report}},
    /* Level 1 has the phases. The default adds a span for every token. */
    .spans = {.words = "--enable-trace --otlp-traces-endpoint %s",
              .help_has = "--enable-trace,--otlp-traces-endpoint",
              .own = "--enable-trace,--otlp-traces-endpoint",
              .unless = "SGLANG_RUST_SERVER",
              .variables = "SGLANG_TRACE_LEVEL=1",
              .withheld = "SGLANG_OTLP_EXPORTER_",
              .level_path = "/set_trace_level",
              .level_name = "level",
              .level_variable = "SGLANG_TRACE_LEVEL",
              .uses_python_sdk = true},
    .streams_need_usage = true,
    .forces_usage = "--stream-response-default-include-usage",
    .span_shapes = span_shapes,
    .hints = {.cached_flag = "--enable-cache-report",
              .timings_flag = "--enable-metrics",
              .native_format = "sglang"},
    .hidden_abort_reason = "end_turn",
    .error_signs = error_signs,
    .find_cure = find_cure,
    .cache = {CACHE_BY_BLOCK},
    .variable_prefix = "SGLANG_",
    /* /health generates a token, and a GET of /flush_cache empties the cache. */
    .routes = {.limits = {{"/v1/loads", read_loads, .needs_key = true},
                          {"/server_info", read_server_info, .needs_key = true},
                          {"/v1/models", facts_read_max_model_len, .needs_key = true}},
               .load = {{"/v1/loads", read_loads, .needs_key = true},
                        {"/metrics", read_retractions}},
               .key_flags = "--api-key",
               .logs_requests = true,
               .quiet_flag = "--uvicorn-access-log-exclude-prefixes",
               .quiet_words = "/v1/loads /metrics"},
};
