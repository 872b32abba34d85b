#include "engine_change.h"

#include <stdlib.h>

#include "io/clock.h"
#include "texts.h"

/* A run with more than this has to do without, so that it fits in the smallest database. */
#define MAX_SETTINGS_BYTES (16 * KIB)

static struct engine_change *allocate(enum engine_change_type type, struct span_id run,
                                      size_t text_bytes)
{
    size_t bytes = sizeof(struct engine_change) + text_bytes;
    struct engine_change *change = malloc(bytes);
    if (change)
        *change = (struct engine_change){
            .type = type, .run_id = run, .bytes = bytes, .made_uptime_ns = clock_uptime_ns()};
    return change;
}

struct engine_change *engine_change_of_run(const struct engine_run *run)
{
    struct engine_run copy = *run;
    struct text kind = text_of(run->kind);
    if (copy.settings.len > MAX_SETTINGS_BYTES)
        copy.settings = NO_TEXT;
    struct text *texts[] = {&kind, &copy.instance, &copy.address, &copy.settings};
    struct engine_change *change =
        allocate(ENGINE_CHANGE_RUN, run->id, texts_copy_bytes(texts, ARRAY_COUNT(texts)));
    if (!change)
        return NULL;
    texts_move_to_copy(texts, ARRAY_COUNT(texts), change->texts);
    copy.kind = kind.data;
    change->run = copy;
    return change;
}

struct engine_change *engine_change_of_sample(struct span_id run,
                                              const struct engine_sample *sample)
{
    struct engine_change *change = allocate(ENGINE_CHANGE_SAMPLE, run, 0);
    if (!change)
        return NULL;
    change->sample = *sample;
    change->new_preemptions = UNKNOWN;
    return change;
}

struct engine_change *engine_change_of_models(struct span_id run, int64_t unix_ns,
                                              const struct loaded_models *models)
{
    struct buf json = BUF(64 * KIB);
    struct engine_change *change = NULL;
    loaded_models_write(&json, models);
    if (!json.error)
        change = allocate(ENGINE_CHANGE_MODELS, run, json.len);
    if (change) {
        change->models.unix_ns = unix_ns;
        change->models.json = (struct text){memcpy(change->texts, json.data, json.len), json.len};
    }
    buf_fini(&json);
    return change;
}
