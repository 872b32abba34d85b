/* llama.cpp's server. It reports its timings and counts without being asked. */
#include <sys/param.h>

#include "engines/command.h"

static const char *find_immovable(const struct command *command)
{
    const char *host = command_value(command, "--host", "LLAMA_ARG_HOST");
    if (host && strchr(host, ','))
        return "several addresses in --host";
    if (text_ends_with(text_of(host), TEXT(".sock")))
        return "a Unix socket in --host";
    return text_is(text_of(command_value(command, NULL, "AIP_MODE")), "PREDICTION") ? "AIP_MODE"
                                                                                    : NULL;
}

/* Finds a line such as "--port PORT  port to listen (default: 9931)". Absent if there is none. */
static struct text default_port_in(struct text help)
{
    const struct text mark = TEXT("(default: ");
    while (help.data) {
        struct text line = text_trim(text_split(&help, '\n'));
        const char *found = memmem(line.data, line.len, mark.data, mark.len);
        if (found && text_starts_with(line, TEXT("--port "))) {
            line = text_after(line, (size_t)(found - line.data) + mark.len);
            return text_split(&line, ')');
        }
    }
    return NO_TEXT;
}

static void read_help(struct command *command, struct text help)
{
    struct text port = default_port_in(help);
    if (port.data)
        string_list_set(&command->defaults, TEXT("port"), port);
}

/* A version that reads the file prints its path as it starts. Every version whose default port is
 * no longer 8080 reads it. */
static bool reads_ini(struct text help, const char *path)
{
    struct text port = default_port_in(help);
    return text_contains(help, text_of(path)) || (port.data && !text_is(port, "8080"));
}

/* `wanted` is the section's line, or absent for the lines before any. */
static void read_section(struct command *command, struct text file, struct text wanted)
{
    const struct engine *engine = command->engine;
    struct text section = NO_TEXT;
    while (file.data) {
        struct text rest = text_split(&file, '\n'), line = text_split(&rest, ';');
        struct text value = text_trim(text_split(&line, '#'));
        if (text_starts_with(value, TEXT("["))) {
            section = text_is(value, "[default]") ? NO_TEXT : value;
            continue;
        }
        struct text name = text_trim(text_split(&value, '='));
        /* A key is a flag's name, or its variable's. */
        if (text_is(name, engine->host_variable))
            name = TEXT("host");
        if (text_is(name, engine->port_variable))
            name = TEXT("port");
        if (value.data && text_equals(section, wanted))
            string_list_set(&command->defaults, name, text_trim(value));
    }
}

/* The section [*] counts, and the lines before any section override it. */
static void read_ini(struct command *command, struct text file)
{
    read_section(command, file, TEXT("[*]"));
    read_section(command, file, NO_TEXT);
}

static bool has_sign(enum reply_sign sign, struct text value)
{
    return sign == SIGN_SERVER && text_is(value, "llama.cpp");
}

/* No route says whether the slots share the cache or divide it, so its size is taken from here. */
static void read_command(const struct command *command, struct engine_limits *limits)
{
    limits->kv_tokens =
        facts_size(text_of(command_value(command, "--ctx-size,-c", "LLAMA_ARG_CTX_SIZE")));
    const char *caches = command_value(command, NULL, "LLAMA_ARG_CACHE_PROMPT");
    if (!caches)
        limits->prefix_caching = tristate_of(!command_find(command, "--no-cache-prompt").data);
}

/* A router has no slots of its own, and would load a model to answer /slots. */
static void read_props(struct text body, struct engine_facts *facts)
{
    struct text default_generation_settings, total_slots, build_info, endpoint_slots, is_sleeping;
    SKIM_FIELDS(body, SKIM(default_generation_settings), SKIM(total_slots), SKIM(build_info),
                SKIM(endpoint_slots), SKIM(is_sleeping));
    struct engine_limits *limits = &facts->limits;
    facts_set_version(facts, build_info);
    limits->slots = facts_size(total_slots);
    limits->context_tokens = facts_size(skim_member(default_generation_settings, "n_ctx"));
    if (limits->slots == 1)
        limits->kv_tokens = limits->context_tokens;
    facts->is_asleep = skim_is_true(is_sleeping);
    facts->offers_load[0] = limits->slots != UNKNOWN && skim_is_true(endpoint_slots);
}

static void read_slots(struct text body, struct engine_facts *facts)
{
    int64_t steps = UNKNOWN;
    struct text slot;
    for (struct skim_cursor slots = skim_array(body); skim_next_element(&slots, &slot);) {
        struct text is_processing, id_task, next_token;
        SKIM_FIELDS(slot, SKIM(is_processing), SKIM(id_task), SKIM(next_token));
        if (is_processing.data)
            facts_add(&facts->load.running, skim_is_true(is_processing));
        if (skim_is_array(next_token))
            next_token = skim_first(next_token);
        facts_add(&steps, skim_count(id_task));
        facts_add(&steps, skim_count(skim_member(next_token, "n_decoded")));
    }
    if (steps != UNKNOWN)
        facts->progress = (double)steps;
}

static const struct error_sign error_signs[] = {
    {"exceeds the available context size", CAUSE_CONTEXT_OVERFLOW},
    {"Context size has been exceeded", CAUSE_KV_FULL},
    {0},
};

/* The slots divide --ctx-size among them. By default they share it instead, until --parallel is
 * given; then it has to hold a context for each only if they have filled it together. */
static void set_context(const struct cure_need *need, struct cure *cure)
{
    const struct engine_limits *limits = &need->limits;
    const struct cure_plan *plan = &need->plan;
    bool is_shared = limits->kv_tokens != UNKNOWN && limits->kv_tokens == limits->context_tokens;
    bool holds_one = is_shared && plan->slots == UNKNOWN && plan->kv_tokens == UNKNOWN;
    int64_t tokens = MAX(plan->context_tokens, limits->context_tokens);
    int64_t slots = holds_one ? 1 : MAX(plan->slots, limits->slots);
    if (tokens > 0 && slots > 0 && tokens <= INT64_MAX / slots)
        cure_set_number(cure, "--ctx-size", tokens * slots, limits->kv_tokens);
}

/* A request goes to the slot whose prompt is most like its own, and overwrites it without saving it
 * if they share over half. More slots do not stop that. Nor does a stricter likeness, with which a
 * turn that adds much goes to an empty slot. A single slot, with no search, is always saved. */
static void cure_overwriting(const struct cure_need *need, struct cure *cure)
{
    cure_begin(cure, CURE_IN_ENGINE,
               "Have one slot, and swap conversations between it and the host's memory.",
               "Requests run one at a time, and each begins with a copy of the KV cache.");
    if (need->limits.slots != 1)
        cure_set_number(cure, "--parallel", 1, need->limits.slots);
    cure_set_text(cure, "--slot-prompt-similarity", "0",
                  cure_setting(need->settings, "--slot-prompt-similarity,-sps"));
}

static void cure_eviction(const struct cure_need *need, struct cure *cure)
{
    struct text host_mib = cure_setting(need->settings, "--cache-ram,-cram,LLAMA_ARG_CACHE_RAM");
    bool saves_none = skim_string_is(host_mib, "0");
    if (need->miss_subject == SUBJECT_SHARED_START) {
        if (!need->plan.has_queue)
            cure_overwriting(need, cure);
    } else if (saves_none) {
        cure_begin(cure, CURE_IN_ENGINE,
                   "Keep a conversation in the host's memory when another takes its slot.",
                   "It takes memory, and a copy at each switch.");
    } else if (need->wanted != UNKNOWN && need->lacked_slots) {
        cure_begin(cure, CURE_IN_ENGINE, "Give each conversation a slot of its own.",
                   "It takes more memory.");
        cure_set_number(cure, "--parallel", need->wanted, need->limits.slots);
        set_context(need, cure);
    } else if (need->wanted != UNKNOWN) {
        cure_enlarge_kv(cure, NULL, UNKNOWN, UNKNOWN);
        set_context(need, cure);
    }
    if (cure->place && saves_none)
        cure_set_number(cure, "--cache-ram", 8192, 0);
}

static void cure_window(const struct cure_need *need, struct cure *cure)
{
    if (cure_setting(need->settings, "--swa-full,LLAMA_ARG_SWA_FULL").data)
        return;
    cure_begin(cure, CURE_IN_ENGINE, "Keep the whole KV cache of a sliding-window model.",
               "It takes more memory, and does not help a recurrent or hybrid model.");
    cure_set_text(cure, "--swa-full", NULL, NO_TEXT);
}

static void find_cure(const struct cure_need *need, struct cure *cure)
{
    const struct engine_limits *limits = &need->limits;
    int64_t batch = cure_setting_number(need->settings, "--batch-size,-b,LLAMA_ARG_BATCH");
    switch (need->cause) {
    case CAUSE_CONTEXT_OVERFLOW:
    case CAUSE_CONTEXT_FULL:
        cure_raise_context(cure, NULL, UNKNOWN, UNKNOWN);
        set_context(need, cure);
        break;
    case CAUSE_SLOTS_FULL:
        cure_raise_slots(cure, "--parallel", need->wanted, limits->slots);
        set_context(need, cure);
        break;
    case CAUSE_KV_FULL:
        cure_enlarge_kv(cure, NULL, UNKNOWN, UNKNOWN);
        set_context(need, cure);
        break;
    case CAUSE_LONG_PREFILL:
        cure_split_prefill(cure, "--batch-size", need->wanted, batch);
        break;
    case CAUSE_RUNAWAY:
        if (need->is_set_by_client) /* a request's own limit overrides the flag */
            break;
        cure_limit_answers(cure, CURE_IN_ENGINE);
        cure_set_number(
            cure, "--predict", need->wanted,
            cure_setting_number(need->settings, "--predict,--n-predict,-n,LLAMA_ARG_N_PREDICT"));
        break;
    case CAUSE_CACHE_MISS:
        if (limits->prefix_caching == TRISTATE_FALSE)
            cure_turn_on_caching(cure, "--cache-prompt");
        else if (need->miss_detail == DETAIL_EVICTED)
            cure_eviction(need, cure);
        else if (need->miss_detail == DETAIL_NO_CHECKPOINT)
            cure_window(need, cure);
        break;
    default:
        break;
    }
}

const struct engine llama_cpp_engine = {
    .name = "llama.cpp",
    .spellings = "llama-server,llama serve",
    .host_flags = "--host",
    .port_flags = "--port",
    .host_variable = "LLAMA_ARG_HOST",
    .port_variable = "LLAMA_ARG_PORT",
    .default_host = "127.0.0.1",
    .defaults = {.read_help = read_help,
                 .ini_file = "llama.cpp/config.ini",
                 .reads_ini = reads_ini,
                 .read_ini = read_ini},
    .tls = "--ssl-cert-file,--ssl-key-file,LLAMA_ARG_SSL_CERT_FILE,LLAMA_ARG_SSL_KEY_FILE",
    .immovable = "--reuse-port,LLAMA_ARG_REUSE_PORT",
    .find_immovable = find_immovable,
    .harmless_settings = "-hf,-ctk,-ctv,--cache-type-k,--cache-type-v",
    .synonyms = "--model,-m,LLAMA_ARG_MODEL "
                "--hf-repo,-hf,-hfr,LLAMA_ARG_HF_REPO "
                "--parallel,-np,LLAMA_ARG_N_PARALLEL "
                "--ctx-size,-c,LLAMA_ARG_CTX_SIZE "
                "--predict,--n-predict,-n,LLAMA_ARG_N_PREDICT "
                "--batch-size,-b,LLAMA_ARG_BATCH "
                "--ubatch-size,-ub,LLAMA_ARG_UBATCH "
                "--threads,-t,LLAMA_ARG_THREADS "
                "--threads-batch,-tb "
                "--gpu-layers,--n-gpu-layers,-ngl,LLAMA_ARG_N_GPU_LAYERS "
                "--n-cpu-moe,-ncmoe,LLAMA_ARG_N_CPU_MOE "
                "--flash-attn,-fa,LLAMA_ARG_FLASH_ATTN "
                "--cache-type-k,-ctk,LLAMA_ARG_CACHE_TYPE_K "
                "--cache-type-v,-ctv,LLAMA_ARG_CACHE_TYPE_V "
                "--cache-ram,-cram,LLAMA_ARG_CACHE_RAM "
                "--ctx-checkpoints,--swa-checkpoints,-ctxcp,LLAMA_ARG_CTX_CHECKPOINTS "
                "--kv-unified,-kvu",
    .ready_path = "/health",
    .resume_header = "x-conversation-id",
    .help_flags = "--help",
    .has_sign = has_sign,
    .read_command = read_command,
    .error_signs = error_signs,
    .find_cure = find_cure,
    .cache = {CACHE_BY_SLOT, .similarity_settings = "--slot-prompt-similarity,-sps",
              .sleep_settings = "--sleep-idle-seconds"},
    .variable_prefix = "LLAMA_",
    /* /metrics resets gauges that the user's own scraper reads. /slots wakes a sleeping model,
     * which a request in flight has done already. */
    .routes = {.limits = {{"/props", read_props, .needs_key = true}},
               .load = {{"/slots", read_slots, .needs_key = true}},
               /* It notices that the client of a whole reply has left only after a second in which
                * no task, not even this one, has had a result. */
               .load_interval_ns = 2 * SECOND_NS,
               .quickest_restart_ns = 50 * MILLISECOND_NS,
               .key_flags = "--api-key",
               .key_variable = "LLAMA_API_KEY",
               .key_file_flag = "--api-key-file"},
};
