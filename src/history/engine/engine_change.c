#include "engine_change.h"

#include <stdlib.h>

/* A run with more than this has to do without, so that it fits in the smallest database. */
#define MAX_SETTINGS_BYTES (16 * KIB)

static struct engine_change *allocate(enum engine_change_type type, struct span_id run,
                                      size_t text_bytes)
{
    size_t bytes = sizeof(struct engine_change) + text_bytes;
    struct engine_change *change = malloc(bytes);
    if (change)
        *change = (struct engine_change){.type = type, .run_id = run, .bytes = bytes};
    return change;
}

/* It takes one more byte than the text has, for a NUL. */
static struct text copy_text(char **room, struct text text)
{
    if (!text.data)
        return NO_TEXT;
    char *copy = memcpy(*room, text.data, text.len);
    copy[text.len] = '\0';
    *room += text.len + 1;
    return (struct text){copy, text.len};
}

struct engine_change *engine_change_of_run(const struct engine_run *run)
{
    struct text kind = text_of(run->kind);
    struct text settings = run->settings.len <= MAX_SETTINGS_BYTES ? run->settings : NO_TEXT;
    size_t text_bytes = kind.len + run->instance.len + run->address.len + settings.len + 4;
    struct engine_change *change = allocate(ENGINE_CHANGE_RUN, run->id, text_bytes);
    if (!change)
        return NULL;
    char *room = change->texts;
    change->run = *run;
    change->run.kind = copy_text(&room, kind).data;
    change->run.instance = copy_text(&room, run->instance);
    change->run.address = copy_text(&room, run->address);
    change->run.settings = copy_text(&room, settings);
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
        change = allocate(ENGINE_CHANGE_MODELS, run, json.len + 1);
    if (change) {
        char *room = change->texts;
        change->models.unix_ns = unix_ns;
        change->models.json = copy_text(&room, buf_text(&json));
    }
    buf_fini(&json);
    return change;
}
