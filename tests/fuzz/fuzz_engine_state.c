/* Any bytes as the answer to each route that an engine is asked, and as a prompt to measure. */
#include <math.h>

#include "engines/engine.h"
#include "observe/prompt_measure.h"
#include "record/prompt_size.h"
#include "target.h"

static void check_route(const struct engine_route *route, struct text body)
{
    struct engine_facts facts = facts_unknown();
    if (route->read)
        route->read(body, &facts);
    const struct engine_limits *limits = &facts.limits;
    const int64_t sizes[] = {limits->slots, limits->context_tokens, limits->kv_tokens,
                             limits->block_tokens};
    for (size_t i = 0; i < ARRAY_COUNT(sizes); i++)
        REQUIRE(sizes[i] == UNKNOWN || sizes[i] > 0);
    REQUIRE(facts.load.running >= UNKNOWN && facts.load.waiting >= UNKNOWN &&
            facts.load.preemptions >= UNKNOWN);
    REQUIRE(isnan(facts.load.kv_usage) || (facts.load.kv_usage >= 0 && facts.load.kv_usage <= 1));
    REQUIRE(memchr(facts.version, '\0', sizeof(facts.version)));
    REQUIRE(facts.models.count <= MAX_LOADED_MODELS);
    for (size_t i = 0; i < facts.models.count; i++)
        REQUIRE(memchr(facts.models.items[i].name, '\0', MAX_MODEL_NAME_BYTES));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text body = input_of(data, size);
    for (const struct engine *const *engine = engine_list; *engine; engine++) {
        const struct engine_routes *routes = &(*engine)->routes;
        for (size_t i = 0; i < MAX_LIMIT_ROUTES; i++)
            check_route(&routes->limits[i], body);
        for (size_t i = 0; i < MAX_LOAD_ROUTES; i++)
            check_route(&routes->load[i], body);
        check_route(&routes->models, body);
        check_route(&routes->probe, body);
    }

    struct record *record = record_new();
    record->type = REQUEST_CHAT;
    prompt_measure(record, body);
    REQUIRE(!record->prompt_size || record->prompt_size->min_tokens <= (int64_t)size);
    record_release(record);
    return 0;
}
