/* Reads a running sidecar's /api/runs. */
#include <stdio.h>
#include <stdlib.h>

#include "admin_client.h"
#include "base/skim.h"
#include "sidecar_source.h"

enum {
    MAX_RUNS = 1000, /* in one answer */
    MAX_TEXT_BYTES = 1024,
};

static const int64_t timeout_ns = 30 * SECOND_NS;

static struct text decode(struct text value, char room[MAX_TEXT_BYTES])
{
    if (!skim_is_string(value))
        return NO_TEXT;
    return (struct text){room, skim_decode(value, room, MAX_TEXT_BYTES)};
}

static struct engine_limits limits_of(struct text object)
{
    struct text caching = skim_member(object, "prefix_caching");
    return (struct engine_limits){
        .slots = skim_count(skim_member(object, "slots")),
        .context_tokens = skim_count(skim_member(object, "context_tokens")),
        .kv_tokens = skim_count(skim_member(object, "kv_tokens")),
        .block_tokens = skim_count(skim_member(object, "block_tokens")),
        .prefix_caching = caching.data ? tristate_of(skim_is_true(caching)) : TRISTATE_UNKNOWN,
    };
}

static enum run_ending ending_of(struct text value)
{
    for (enum run_ending ending = 0; ending < RUN_ENDING_COUNT; ending++) {
        if (run_ending_names[ending] && skim_string_is(value, run_ending_names[ending]))
            return ending;
    }
    return RUN_UNENDED;
}

/* NULL if memory ran out. */
static struct kept_run *read_run(struct text object)
{
    char kind[MAX_TEXT_BYTES], instance[MAX_TEXT_BYTES], address[MAX_TEXT_BYTES];
    struct text end_s = skim_member(object, "end_s");
    struct engine_run run = {
        .instance = decode(skim_member(object, "instance"), instance),
        .address = decode(skim_member(object, "address"), address),
        .limits = limits_of(skim_member(object, "limits")),
        .settings = skim_member(object, "settings"),
        .start_unix_ns = skim_nanoseconds(skim_member(object, "start_s")),
        .end_unix_ns = end_s.data ? skim_nanoseconds(end_s) : 0,
        .ending = ending_of(skim_member(object, "ending")),
        .exit_status = skim_count(skim_member(object, "exit_status")),
        .oom_kills = skim_count(skim_member(object, "oom_kills")),
    };
    if (!skim_hex(skim_member(object, "id"), &run.id, sizeof(run.id)))
        run.id = (struct span_id){0};
    skim_decode(skim_member(object, "version"), run.version, sizeof(run.version) - 1);
    return kept_run_new(run, decode(skim_member(object, "kind"), kind),
                        skim_member(object, "loaded_models"));
}

static bool passes(const struct filter *filter, const struct engine_run *run)
{
    struct text instance = filter->labels[LABEL_INSTANCE];
    return (!run->end_unix_ns || seconds_of(run->end_unix_ns) >= filter->since_s) &&
           seconds_of(run->start_unix_ns) < filter->until_s &&
           (!instance.data || text_equals(instance, run->instance));
}

static bool add_runs(struct text list, const struct filter *filter, struct queue *runs)
{
    struct skim_cursor cursor = skim_array(list);
    for (struct text object; skim_next_element(&cursor, &object);) {
        struct kept_run *kept = read_run(object);
        if (!kept)
            return false;
        if (!passes(filter, &kept->run)) {
            free(kept);
        } else if (!queue_push(runs, kept)) {
            free(kept);
            return false;
        }
    }
    return true;
}

static bool list_runs(struct engine_sources *sources, const char *url, const struct filter *filter,
                      struct queue *runs)
{
    char target[32];
    struct admin_reply reply;
    bool ok = true;
    snprintf(target, sizeof(target), "/api/runs?limit=%d", MAX_RUNS);
    if (admin_client_get(url, target, timeout_ns, &reply))
        ok = add_runs(skim_member(buf_text(&reply.body), "runs"), filter, runs);
    else
        snprintf(sources->gap, sizeof(sources->gap), "the engine's runs are missing: %.400s",
                 reply.problem);
    admin_reply_fini(&reply);
    return ok;
}

struct engine_source sidecar_source_engine(const char *url)
{
    return (struct engine_source){.dir = url, .list_runs = list_runs};
}
