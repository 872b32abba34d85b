#include "model_contexts.h"

#include <ctype.h>
#include <math.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "usual_wait.h"

/* No model loads faster. */
static const int64_t shortest_load_ns = 100 * MILLISECOND_NS;

const struct model_context *model_contexts_find(const struct model_contexts *contexts,
                                                const struct record *record)
{
    uint64_t key = wait_shape_of(record).model;
    for (size_t i = 0; i < contexts->added && i < REMEMBERED_MODELS; i++) {
        if (contexts->items[i].key == key)
            return &contexts->items[i];
    }
    return NULL;
}

bool model_may_have_loaded(const struct record *record)
{
    int64_t load_ns = record->reported.load_ns;
    if (load_ns == UNKNOWN)
        load_ns = record->head_ns - record->dispatch_ns;
    return load_ns >= shortest_load_ns;
}

bool model_contexts_need_asking(const struct model_contexts *contexts, const struct record *record)
{
    if (record->engine_status / 100 != 2 || record->generated_nothing)
        return false;
    const struct model_context *known = model_contexts_find(contexts, record);
    if (!known)
        return true;
    if (known->asked_ns >= record->head_ns)
        return false;
    /* Another client has had it loaded again, with a larger context. */
    if (record->type != REQUEST_EMBEDDINGS && known->context_tokens != UNKNOWN &&
        record->tokens.input > known->context_tokens)
        return true;
    return model_may_have_loaded(record);
}

uint64_t model_name_hash(struct text name)
{
    char folded[MAX_MODEL_NAME_BYTES];
    if (text_ends_with(name, TEXT(":latest")))
        name.len -= strlen(":latest");
    name = text_clip(name, sizeof(folded));
    for (size_t i = 0; i < name.len; i++)
        folded[i] = (char)tolower((unsigned char)name.data[i]);
    return XXH3_64bits(folded, name.len);
}

const struct loaded_model *loaded_models_find(const struct loaded_models *models,
                                              uint64_t name_hash)
{
    for (size_t i = 0; i < models->count; i++) {
        if (model_name_hash(text_of(models->items[i].name)) == name_hash)
            return &models->items[i];
    }
    return NULL;
}

void model_contexts_learn(struct model_contexts *contexts, const struct record *record,
                          const struct loaded_models *models, int64_t asked_ns, bool was_displaced)
{
    struct model_context *known = (struct model_context *)model_contexts_find(contexts, record);
    if (!known) {
        known = &contexts->items[contexts->added++ % REMEMBERED_MODELS];
        *known = (struct model_context){wait_shape_of(record).model, UNKNOWN, NAN, 0};
    }
    known->asked_ns = asked_ns;
    const struct loaded_model *model = loaded_models_find(models, model_name_hash(record->model));
    if (!model || (was_displaced && model->context_tokens != record->demand.context_tokens))
        return;
    known->context_tokens = model->context_tokens;
    bool has_sizes = model->bytes != UNKNOWN && model->gpu_bytes != UNKNOWN;
    known->gpu_share = has_sizes ? fmin((double)model->gpu_bytes / (double)model->bytes, 1) : NAN;
}
