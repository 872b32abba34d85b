/* The context size of each model, for an engine that loads them on demand. No I/O.
 *
 * The size depends on the model and on what the request asked for, and it can change whenever the
 * model is loaded again. */
#pragma once

#include "record/record.h"

enum {
    REMEMBERED_MODELS = 64
};

/* A zeroed one knows none. */
struct model_contexts {
    struct model_context {
        uint64_t key;
        int64_t context_tokens; /* UNKNOWN if the engine did not list the model */
        double gpu_share;
        int64_t asked_ns;
    } items[REMEMBERED_MODELS];
    size_t added;
};

/* The same for every spelling of a model's name. */
uint64_t model_name_hash(struct text name);
const struct loaded_model *loaded_models_find(const struct loaded_models *models,
                                              uint64_t name_hash);
/* Whether a request that was answered waited long enough for a load. */
bool model_may_have_loaded(const struct record *record);

/* NULL if the model has not been seen with the size that this request asked for. */
const struct model_context *model_contexts_find(const struct model_contexts *contexts,
                                                const struct record *record);
/* Whether what is known may be out of date for this request, which has ended. */
bool model_contexts_need_asking(const struct model_contexts *contexts, const struct record *record);
/* `models` is the answer to a question that was asked at `asked_ns`, after the request had ended.
 * With `was_displaced`, a later request may have had the model loaded with another size. */
void model_contexts_learn(struct model_contexts *contexts, const struct record *record,
                          const struct loaded_models *models, int64_t asked_ns, bool was_displaced);
