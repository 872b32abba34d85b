#include "known_engine.h"

#include <math.h>

#include "io/clock.h"
#include "io/random.h"

enum {
    MAX_QUICK_REPLACEMENTS = 4
};

static const int64_t quick_ns = 60 * SECOND_NS;

static void begin_run(struct known_engine *known)
{
    const struct monitor_config *config = known->config;
    known->engine = &engine_unknown;
    known->run = (struct engine_run){
        .instance = config->instance,
        .address = text_of(config->address),
        .limits = engine_limits_unknown,
        .start_unix_ns = clock_unix_ns(),
        .exit_status = UNKNOWN,
        .oom_kills = UNKNOWN,
    };
    random_fill(&known->run.id, sizeof(known->run.id));
    known->is_stored = false;
    known->start_time = NAN;
    known->doubted_since_ns = known->sampled_unix_ns = 0;
    known->load = engine_load_unknown;
    known->models.is_known = false;
    schedule_init(&known->schedule, &engine_unknown.routes, false);
    *config->measures_prompts = !config->engine || config->engine->find_cut;
}

void known_engine_store(struct known_engine *known)
{
    engine_history_put_run(known->history, &known->run);
    known->is_stored = true;
}

static void set_engine(struct known_engine *known, const struct engine *engine)
{
    known->engine = engine;
    known->run.kind = engine->name;
    *known->config->measures_prompts = engine->find_cut != NULL;
}

static void begin_asking(struct known_engine *known, bool is_quiet, int64_t at_ns)
{
    if (known->config->asks)
        schedule_init(&known->schedule, &known->engine->routes, is_quiet);
    known->doubted_since_ns = schedule_is_unsure(&known->schedule) ? at_ns : 0;
}

void known_engine_init(struct known_engine *known, const struct monitor_config *config,
                       struct engine_history *history)
{
    *known = (struct known_engine){
        .config = config, .history = history, .is_starting = config->starts_engine};
    begin_run(known);
    if (config->engine)
        set_engine(known, config->engine);
}

void known_engine_note_start(struct known_engine *known, const struct engine_start *start)
{
    known->run.start_unix_ns = clock_unix_ns();
    known->run.limits = start->limits;
    known->run.settings = start->settings;
    known_engine_store(known);
}

void known_engine_note_ready(struct known_engine *known, bool is_quiet)
{
    known->is_starting = false;
    begin_asking(known, is_quiet, clock_now_ns());
}

void known_engine_end_run(struct known_engine *known, enum run_ending ending)
{
    if (known->run.ending)
        return;
    known->run.ending = ending;
    known->run.end_unix_ns = clock_unix_ns();
    if (known->is_stored)
        known_engine_store(known);
}

/* The run of an engine that tracecar started ends when its process does. */
void known_engine_note_refusal(struct known_engine *known, int64_t at_ns)
{
    known->down_since_ns = at_ns;
    if (!known->config->starts_engine)
        known_engine_end_run(known, RUN_UNREACHABLE);
}

void known_engine_note_contact(struct known_engine *known, int64_t at_ns)
{
    if (!known->down_since_ns || at_ns < known->down_since_ns)
        return;
    if (known->config->starts_engine && known->run.ending)
        return;
    known->down_since_ns = 0;
    known->quick_replacements = 0;
    if (known->run.ending)
        begin_run(known);
}

/* False for a router to several engines. */
static bool is_one_engine(const struct known_engine *known)
{
    return known->quick_replacements < MAX_QUICK_REPLACEMENTS;
}

static void identify(struct known_engine *known, const struct engine *engine, int64_t at_ns)
{
    set_engine(known, engine);
    begin_asking(known, false, at_ns);
    known_engine_store(known);
}

static void replace(struct known_engine *known, const struct engine *engine, int64_t at_ns)
{
    bool is_quick = known->replaced_ns && at_ns - known->replaced_ns < quick_ns;
    known->quick_replacements = is_quick ? known->quick_replacements + 1 : 1;
    known->replaced_ns = at_ns;
    known_engine_end_run(known, RUN_REPLACED);
    begin_run(known);
    if (is_one_engine(known))
        identify(known, engine, at_ns);
}

void known_engine_note_sign(struct known_engine *known, const struct engine *engine, int64_t at_ns)
{
    if (engine == known->engine || known->config->engine || known->down_since_ns ||
        !is_one_engine(known))
        return;
    if (known->engine == &engine_unknown)
        identify(known, engine, at_ns);
    else if (!known->config->starts_engine)
        replace(known, engine, at_ns);
}

/* An engine that loads models on demand is asked about them after any request that may have loaded
 * one. That leaves only an upgrade to be noticed, so it is asked less often. */
void known_engine_doubt(struct known_engine *known, int64_t at_ns)
{
    const struct engine_routes *routes = known->schedule.routes;
    if (known->config->starts_engine || !routes->limits[0].path)
        return;
    if (known->schedule.lacks_recheck)
        return;
    if (routes->models.path && known->last_doubt_ns && at_ns - known->last_doubt_ns < quick_ns)
        return;
    known->last_doubt_ns = at_ns;
    if (!schedule_is_unsure(&known->schedule))
        known->schedule.wants_recheck = true;
    known->doubted_since_ns = at_ns;
}

static bool differs(int64_t known, int64_t found)
{
    return known != UNKNOWN && found != UNKNOWN && known != found;
}

static bool is_of_another_run(const struct known_engine *known, const struct engine_facts *facts)
{
    const struct engine_limits *limits = &known->run.limits;
    if (known->config->starts_engine || known->schedule.next_limit == 0)
        return false;
    if (!isnan(known->start_time) && !isnan(facts->start_time))
        return fabs(known->start_time - facts->start_time) > 1;
    if (known->run.version[0] && facts->version[0] &&
        strcmp(known->run.version, facts->version) != 0)
        return true;
    return differs(limits->slots, facts->limits.slots) ||
           differs(limits->context_tokens, facts->limits.context_tokens) ||
           differs(limits->kv_tokens, facts->limits.kv_tokens);
}

/* Returns whether the value is new. */
static bool update(int64_t *known, int64_t found)
{
    if (found == UNKNOWN || found == *known)
        return false;
    *known = found;
    return true;
}

static bool update_run(struct engine_run *run, const struct engine_facts *facts)
{
    struct engine_limits *limits = &run->limits;
    bool is_new = update(&limits->slots, facts->limits.slots);
    is_new |= update(&limits->context_tokens, facts->limits.context_tokens);
    is_new |= update(&limits->kv_tokens, facts->limits.kv_tokens);
    is_new |= update(&limits->block_tokens, facts->limits.block_tokens);
    if (facts->limits.prefix_caching && facts->limits.prefix_caching != limits->prefix_caching) {
        limits->prefix_caching = facts->limits.prefix_caching;
        is_new = true;
    }
    if (facts->version[0] && !run->version[0]) {
        memcpy(run->version, facts->version, sizeof(run->version));
        is_new = true;
    }
    return is_new;
}

static void update_load(struct known_engine *known, const struct engine_load *load)
{
    update(&known->load.preemptions, load->preemptions);
    if (load->running == UNKNOWN)
        return;
    known->load.running = load->running;
    known->load.waiting = load->waiting;
    known->load.kv_usage = load->kv_usage;
    known->sampled_unix_ns = clock_unix_ns();
}

static void update_models(struct known_engine *known, const struct loaded_models *models)
{
    if (!models->is_known)
        return;
    bool are_same =
        known->models.is_known && known->models.count == models->count &&
        memcmp(known->models.items, models->items, models->count * sizeof(*models->items)) == 0;
    known->models = *models;
    known->sampled_unix_ns = clock_unix_ns();
    if (!are_same)
        engine_history_add_models(known->history, known->run.id, known->sampled_unix_ns, models);
}

bool known_engine_note_facts(struct known_engine *known, const struct engine_facts *facts,
                             int64_t at_ns)
{
    if (is_of_another_run(known, facts)) {
        replace(known, known->engine, at_ns);
        return false;
    }
    if (!isnan(facts->start_time))
        known->start_time = facts->start_time;
    if (update_run(&known->run, facts))
        known_engine_store(known);
    update_load(known, &facts->load);
    update_models(known, &facts->models);
    return true;
}
