#include "record/engine_conditions.h"

#include <math.h>

#include "base/emit.h"
#include "record/member.h"

#define CONDITION(type, field) MEMBER_OF(engine_conditions, type, field)

static const struct member members[] = {
    {"version", CONDITION(STRING, version)},
    {"slots", CONDITION(COUNT, limits.slots)},
    {"kv_tokens", CONDITION(COUNT, limits.kv_tokens)},
    {"block_tokens", CONDITION(COUNT, limits.block_tokens)},
    {"prefix_caching", CONDITION(TRISTATE, limits.prefix_caching)},
    {"gpu_share", CONDITION(DOUBLE, gpu_share)},
    {"model_was_loaded", CONDITION(TRISTATE, model_was_loaded)},
    {"running", CONDITION(COUNT, running)},
    {"waiting", CONDITION(COUNT, waiting)},
    {"kv_usage", CONDITION(DOUBLE, kv_usage)},
    {"queued_kv_usage", CONDITION(DOUBLE, queued_kv_usage)},
    {"preemptions", CONDITION(COUNT, preemptions)},
    {"watched_s", CONDITION(SECONDS, watched_ns)},
    {"cpu_s", CONDITION(SECONDS, cpu_ns)},
    {"cpu_wait_s", CONDITION(SECONDS, cpu_wait_ns)},
    {"throttled_share", CONDITION(DOUBLE, throttled_share)},
    {"exits", CONDITION(COUNT, exits)},
    {"oom_kills", CONDITION(COUNT, oom_kills)},
    {"silent_s", CONDITION(SECONDS, silent_ns)},
    {"hung_s", CONDITION(SECONDS, hung_ns)},
};

struct engine_conditions engine_conditions_unknown(void)
{
    return (struct engine_conditions){
        .limits = engine_limits_unknown,
        .gpu_share = NAN,
        .running = UNKNOWN,
        .waiting = UNKNOWN,
        .kv_usage = NAN,
        .queued_kv_usage = NAN,
        .preemptions = UNKNOWN,
        .watched_ns = UNKNOWN,
        .cpu_ns = UNKNOWN,
        .cpu_wait_ns = UNKNOWN,
        .throttled_share = NAN,
        .exits = UNKNOWN,
        .oom_kills = UNKNOWN,
        .silent_ns = UNKNOWN,
        .hung_ns = UNKNOWN,
    };
}

void engine_conditions_write(struct buf *out, const char *key, const struct record *record)
{
    if (record->conditions)
        members_write(emit_key(out, key), members, ARRAY_COUNT(members), record->conditions,
                      record);
}

enum error engine_conditions_read(struct record *record, struct text value)
{
    struct engine_conditions *conditions = record_alloc(record, sizeof(*conditions));
    if (!conditions)
        return ERROR_NO_MEMORY;
    *conditions = engine_conditions_unknown();
    record->conditions = conditions;
    return members_read(value, members, ARRAY_COUNT(members), conditions, record);
}
