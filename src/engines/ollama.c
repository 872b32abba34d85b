/* Ollama, which takes its address from a variable and has no flags. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "engines/command.h"

/* OLLAMA_HOST is [SCHEME://]HOST[:PORT][/PATH]. Leaves alone a host or a port that the URL does not
 * state. */
static void parse_address(struct text url, struct text *host, struct text *port)
{
    while (url.len && strchr("\"' ", url.data[0]))
        url = text_after(url, 1);
    while (url.len && strchr("\"' ", url.data[url.len - 1]))
        url.len--;
    const char *scheme_end = memmem(url.data, url.len, "://", strlen("://"));
    if (text_starts_with(url, TEXT("http://")))
        *port = TEXT("80");
    if (text_starts_with(url, TEXT("https://")))
        *port = TEXT("443");
    if (scheme_end)
        url = text_after(url, (size_t)(scheme_end - url.data) + strlen("://"));

    struct text authority = text_split(&url, '/');
    const char *colon = memrchr(authority.data, ':', authority.len);
    if (colon && (colon == memchr(authority.data, ':', authority.len) || colon[-1] == ']')) {
        *host = (struct text){authority.data, (size_t)(colon - authority.data)};
        *port = text_after(authority, host->len + 1);
    } else if (authority.len) {
        *host = authority;
    }
}

static bool is_id(struct text id, struct text prefix, const char *digits, size_t fewest,
                  size_t most)
{
    if (!text_starts_with(id, prefix) || id.len < prefix.len + fewest || id.len > prefix.len + most)
        return false;
    for (size_t i = prefix.len; i < id.len; i++) {
        if (!id.data[i] || !strchr(digits, id.data[i]))
            return false;
    }
    return true;
}

/* Its Responses and Messages have no fingerprint, but no other engine makes ids like theirs. */
static bool has_sign(enum reply_sign sign, struct text value)
{
    if (sign == SIGN_ID)
        return is_id(value, TEXT("resp_"), "0123456789", 4, 6) ||
               is_id(value, TEXT("msg_"), "0123456789abcdef", 24, 24);
    return sign == SIGN_FINGERPRINT && text_is(value, "fp_ollama");
}

static void read_command(const struct command *command, struct engine_limits *limits)
{
    const char *parallel = command_value(command, NULL, "OLLAMA_NUM_PARALLEL");
    limits->slots = parallel ? facts_size(text_of(parallel)) : 1;
    limits->context_tokens =
        facts_size(text_of(command_value(command, NULL, "OLLAMA_CONTEXT_LENGTH")));
}

static void read_version(struct text body, struct engine_facts *facts)
{
    facts_read_version(body, facts);
    if (facts->version[0])
        facts->limits.prefix_caching = TRISTATE_TRUE; /* it has no setting for that */
}

/* RFC 3339, to the second. A model that is kept for ever expires centuries from now. */
static int64_t read_expiry_ns(struct text value)
{
    const int64_t latest_s = INT64_MAX / SECOND_NS;
    char spelled[48] = "";
    struct tm fields = {0}, zone = {0};
    skim_decode(value, spelled, sizeof(spelled) - 1);
    const char *rest = strptime(spelled, "%Y-%m-%dT%H:%M:%S", &fields);
    if (!rest || !strptime(rest + strspn(rest, ".0123456789"), "%z", &zone))
        return 0;
    int64_t unix_s = timegm(&fields) - zone.tm_gmtoff;
    if (unix_s < 0)
        return 0;
    return (unix_s < latest_s ? unix_s : latest_s) * SECOND_NS;
}

static void read_loaded_models(struct text body, struct engine_facts *facts)
{
    struct loaded_models *loaded = &facts->models;
    struct skim_cursor models = skim_array(skim_member(body, "models"));
    for (struct text entry;
         loaded->count < MAX_LOADED_MODELS && skim_next_element(&models, &entry);) {
        struct text name, context_length, size, size_vram, expires_at;
        SKIM_FIELDS(entry, SKIM(name), SKIM(context_length), SKIM(size), SKIM(size_vram),
                    SKIM(expires_at));
        struct loaded_model *model = &loaded->items[loaded->count];
        *model = (struct loaded_model){.context_tokens = facts_size(context_length),
                                       .bytes = facts_size(size),
                                       .gpu_bytes = skim_count(size_vram),
                                       .expires_unix_ns = read_expiry_ns(expires_at)};
        loaded->count += skim_decode(name, model->name, sizeof(model->name) - 1) > 0;
    }
    loaded->is_known = !models.failed;
}

/* A build from source calls itself 0.0.0, which says nothing. */
static bool is_before(const char *version, const char *release)
{
    return strverscmp(version, "0.1") > 0 && strverscmp(version, release) < 0;
}

/* An input is cut to fit the context, or from 0.30 on the batch, with room for two special tokens.
 * What is left is turned into text and tokenized again, which can change the count a little. */
static enum cut_evidence find_embedding_cut(const struct kept_prompt *prompt)
{
    const int64_t smallest_usual_batch = 512, leeway = 8;
    int64_t limit = prompt->context_tokens;
    if (!is_before(prompt->version, "0.30") && limit > smallest_usual_batch)
        limit = smallest_usual_batch;
    return prompt->tokens >= limit - leeway ? CUT_POSSIBLE : CUT_IMPOSSIBLE;
}

/* What a cut leaves fills the context up to 0.29, and all but one token of it up to 0.30.10. Later
 * versions keep the first `num_keep` tokens, and half of the room after them. A prompt that fills
 * the context without a cut loses half of its tokens as soon as the reply needs room. */
static enum cut_evidence find_cut(const struct kept_prompt *prompt)
{
    const int64_t default_num_keep = 4;
    int64_t room = prompt->context_tokens - prompt->tokens;
    if (prompt->is_embedded)
        return find_embedding_cut(prompt);
    if (room <= 0)
        return CUT_EVIDENT;
    if (is_before(prompt->version, "0.30"))
        return CUT_IMPOSSIBLE;
    if (is_before(prompt->version, "0.30.11"))
        return room == 1 ? CUT_EVIDENT : CUT_IMPOSSIBLE;
    /* A model's start token is kept as well. */
    int64_t halved = prompt->context_tokens - default_num_keep;
    if (room == halved / 2 || room == (halved - 1) / 2)
        return CUT_TYPICAL;
    return room <= prompt->context_tokens / 2 ? CUT_POSSIBLE : CUT_IMPOSSIBLE;
}

/* Later versions run llama.cpp's server, which saves a slot to the host's memory. */
static bool overwrites_slots(const char *version)
{
    return is_before(version, "0.30");
}

static const struct error_sign error_signs[] = {
    {"exceeds the context length", CAUSE_CONTEXT_OVERFLOW},
    {"model runner has unexpectedly stopped", CAUSE_ENGINE_EXITED},
    {"process has terminated", CAUSE_ENGINE_EXITED},
    {"process no longer running", CAUSE_ENGINE_EXITED},
    {"running the model: unexpected EOF", CAUSE_ENGINE_EXITED},
    {0},
};

/* OLLAMA_KEEP_ALIVE is seconds, or a duration such as 1h30m. One that is negative never ends. */
static double idle_unload_s(struct text settings)
{
    char value[MAX_SETTING_VALUE_BYTES] = {0};
    if (!skim_decode(cure_setting(settings, "OLLAMA_KEEP_ALIVE"), value, sizeof(value) - 1))
        return 5 * 60;
    double total_s = 0;
    for (char *unit = value; *unit;) {
        double number = strtod(unit, &unit);
        if (strncmp(unit, "ms", 2) == 0)
            number /= 1000;
        else if (*unit == 'm' || *unit == 'h')
            number *= *unit == 'm' ? 60 : 3600;
        total_s += number;
        unit += *unit ? 1 + (unit[1] == 's') : 0;
    }
    return value[0] == '-' ? INFINITY : total_s;
}

/* The variable is only a default, which a request or the model's own parameters override. */
static void cure_context(const struct cure_need *need, struct cure *cure)
{
    int64_t applied = need->limits.context_tokens;
    int64_t by_default = cure_setting_number(need->settings, "OLLAMA_CONTEXT_LENGTH");
    bool is_overridden = need->is_set_by_client || (by_default != UNKNOWN && by_default != applied);
    cure_raise_context(cure, is_overridden ? "options.num_ctx" : "OLLAMA_CONTEXT_LENGTH",
                       need->wanted, applied);
    if (is_overridden)
        cure->place = CURE_IN_CLIENT;
}

static void cure_reload(const struct cure_need *need, struct cure *cure)
{
    const int64_t hour_s = 3600;
    char hours[MAX_SETTING_VALUE_BYTES];
    int64_t most_models = cure_setting_number(need->settings, "OLLAMA_MAX_LOADED_MODELS");
    if (need->reload_reason == RELOAD_IDLE) {
        snprintf(hours, sizeof(hours), "%dh", (int)(need->wanted / hour_s + 1));
        cure_begin(cure, CURE_IN_ENGINE, "Keep the model loaded for longer.",
                   "It holds its memory meanwhile. A request's own keep_alive overrides this.");
        cure_set_text(cure, "OLLAMA_KEEP_ALIVE", hours,
                      cure_setting(need->settings, "OLLAMA_KEEP_ALIVE"));
    } else if (need->reload_reason == RELOAD_OTHER_OPTION) {
        cure_begin(cure, CURE_IN_CLIENT, "Send the same num_ctx from every client.", NULL);
    } else if (most_models != UNKNOWN && most_models < need->wanted) {
        cure_begin(cure, CURE_IN_ENGINE, "Keep the models loaded together.",
                   "They must all fit in memory.");
        cure_set_number(cure, "OLLAMA_MAX_LOADED_MODELS", need->wanted, most_models);
    } else {
        cure_begin(cure, CURE_IN_CLIENT,
                   "Use one model, or smaller models or contexts that fit in memory together.",
                   NULL);
    }
}

/* No setting is safe: OLLAMA_MULTIUSER_CACHE, which would spare the slot, crashes the runner of
 * 0.24.0 when it copies one. */
static void cure_eviction(struct cure *cure)
{
    cure_begin(cure, CURE_IN_ENGINE,
               "Give each conversation an engine of its own. Up to Ollama 0.29 more slots do not "
               "help, since a request overwrites the one that it shares most with.",
               "Each engine holds a copy of the model.");
}

static void find_cure(const struct cure_need *need, struct cure *cure)
{
    switch (need->cause) {
    case CAUSE_CONTEXT_TRUNCATED:
    case CAUSE_CONTEXT_OVERFLOW:
    case CAUSE_CONTEXT_FULL:
        cure_context(need, cure);
        break;
    case CAUSE_SLOTS_FULL:
        cure_raise_slots(cure, "OLLAMA_NUM_PARALLEL", need->wanted, need->limits.slots);
        break;
    case CAUSE_CACHE_MISS:
        if (need->miss_detail == DETAIL_EVICTED)
            cure_eviction(cure);
        break;
    case CAUSE_MODEL_LOAD:
        cure_reload(need, cure);
        break;
    case CAUSE_RUNAWAY: /* its own routes have one name for the limit, and /v1 the other */
        cure_limit_answers(cure, CURE_IN_CLIENT);
        cure_set_number(cure, "options.num_predict", need->wanted, UNKNOWN);
        cure_set_number(cure, "max_tokens", need->wanted, UNKNOWN);
        break;
    default:
        break;
    }
}

const struct engine ollama_engine = {
    .name = "Ollama",
    .spellings = "ollama serve,ollama start",
    .host_variable = "OLLAMA_HOST",
    .default_host = "127.0.0.1",
    .default_port = "11434",
    .parse_address = parse_address,
    .is_dual_stack = true,
    .checks_host_on_loopback = true,
    .harmless_settings = "OLLAMA_KV_CACHE_TYPE",
    .ready_path = "/",
    .streams_need_usage = true,
    .has_sign = has_sign,
    .read_command = read_command,
    .error_signs = error_signs,
    .idle_unload_s = idle_unload_s,
    .find_cure = find_cure,
    .cache = {CACHE_BY_SLOT, overwrites_slots},
    .variable_prefix = "OLLAMA_",
    .routes = {.limits = {{"/api/version", read_version}},
               .models = {"/api/ps", read_loaded_models},
               .logs_requests = true},
    .find_cut = find_cut,
};
