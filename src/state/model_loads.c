#include "model_loads.h"

#include "model_contexts.h"

/* The list of models is asked for up to a second late, and has its times in whole seconds. */
static const int64_t expiry_error_ns = 2 * SECOND_NS;

/* The newest has an age of 0. NULL beyond the oldest. */
static const struct model_use *use_at(const struct model_uses *uses, size_t age)
{
    if (age >= uses->added || age >= REMEMBERED_USES)
        return NULL;
    return &uses->items[(uses->added - 1 - age) % REMEMBERED_USES];
}

static const struct model_use *last_served(const struct model_uses *uses, uint64_t model)
{
    const struct model_use *use;
    for (size_t age = 0; (use = use_at(uses, age)); age++) {
        if (use->model == model && use->was_served)
            return use;
    }
    return NULL;
}

static enum tristate fit_together(const struct loaded_models *models, uint64_t a, uint64_t b)
{
    if (!models)
        return TRISTATE_UNKNOWN;
    return tristate_of(loaded_models_find(models, a) && loaded_models_find(models, b));
}

/* `earlier` was served with the same model before this request came. */
static enum tristate stayed_loaded(const struct model_use *earlier, const struct record *record)
{
    if (earlier->context_tokens != UNKNOWN && record->context_tokens != UNKNOWN) {
        if (earlier->context_tokens != record->context_tokens)
            return TRISTATE_FALSE;
    } else if (earlier->asked_context_tokens != record->demand.context_tokens) {
        return TRISTATE_UNKNOWN;
    }
    int64_t idle_ns = record->dispatch_ns - earlier->end_ns;
    if (idle_ns <= 0)
        return TRISTATE_TRUE;
    if (earlier->keep_alive_ns == UNKNOWN)
        return TRISTATE_UNKNOWN;
    if (idle_ns < earlier->keep_alive_ns - expiry_error_ns)
        return TRISTATE_TRUE;
    bool has_expired = idle_ns > earlier->keep_alive_ns + expiry_error_ns;
    return has_expired && record->concurrency == 1 ? TRISTATE_FALSE : TRISTATE_UNKNOWN;
}

/* Whether `other`, for another model, pushed this request's out. If the two are not listed together
 * that is so, unless `other`'s may have left by itself. */
static enum tristate pushed_out(const struct model_use *other, const struct record *record,
                                uint64_t model, const struct loaded_models *models)
{
    enum tristate fits = fit_together(models, model, other->model);
    if (fits == TRISTATE_TRUE)
        return TRISTATE_FALSE;
    int64_t keep_alive_ns = other->keep_alive_ns;
    bool may_have_left = keep_alive_ns == UNKNOWN
                             ? other->sets_keep_alive
                             : record->end_ns - other->end_ns > keep_alive_ns - expiry_error_ns;
    bool was_before = other->was_served && other->head_ns <= record->head_ns;
    return fits == TRISTATE_FALSE && was_before && !may_have_left ? TRISTATE_TRUE
                                                                  : TRISTATE_UNKNOWN;
}

static enum tristate was_loaded(const struct model_uses *uses, const struct record *record,
                                uint64_t model, const struct loaded_models *models)
{
    if (record->engine_status / 100 == 2 && !model_may_have_loaded(record))
        return TRISTATE_TRUE;
    bool is_in_doubt = false;
    const struct model_use *use;
    for (size_t age = 0; (use = use_at(uses, age)); age++) {
        if (use->model != model) {
            enum tristate pushed = pushed_out(use, record, model, models);
            if (pushed == TRISTATE_TRUE && record->engine_status / 100 == 2)
                return TRISTATE_FALSE;
            is_in_doubt |= pushed != TRISTATE_FALSE;
        } else if (use->may_unload) {
            break;
        } else if (use->was_served && use->head_ns <= record->dispatch_ns) {
            enum tristate stayed = stayed_loaded(use, record);
            return is_in_doubt && stayed == TRISTATE_TRUE ? TRISTATE_UNKNOWN : stayed;
        } else {
            is_in_doubt |= use->asked_context_tokens != record->demand.context_tokens;
        }
    }
    return TRISTATE_UNKNOWN;
}

/* A model is unloaded only once its requests have ended. So the reported load was a wait until the
 * last one ended that had to make room for it. */
static int64_t load_wait_ns(const struct model_uses *uses, const struct record *record,
                            uint64_t model, const struct loaded_models *models)
{
    int64_t loaded_ns = record->dispatch_ns + record->reported.load_ns;
    const struct model_use *use;
    for (size_t age = 0; (use = use_at(uses, age)); age++) {
        if (use->end_ns <= record->dispatch_ns)
            return 0;
        enum tristate fits =
            use->model == model ? TRISTATE_FALSE : fit_together(models, model, use->model);
        if (use->end_ns >= loaded_ns || fits == TRISTATE_TRUE)
            continue;
        bool held_memory = fits == TRISTATE_FALSE && use->was_served;
        return held_memory ? use->end_ns - record->dispatch_ns : UNKNOWN;
    }
    return uses->added > REMEMBERED_USES ? UNKNOWN : 0;
}

/* A list that comes just as a request ends may still have the expiry from before it, which is too
 * early. The keep-alive of a model that has stayed loaded changes only if a request sets it. */
static int64_t keep_alive_ns(const struct model_uses *uses, const struct record *record,
                             uint64_t model, const struct loaded_models *models, bool has_stayed)
{
    const struct model_use *earlier = last_served(uses, model);
    const struct loaded_model *listed = models ? loaded_models_find(models, model) : NULL;
    int64_t inherited_ns =
        earlier && !record->demand.sets_keep_alive ? earlier->keep_alive_ns : UNKNOWN;
    if (!listed || listed->expires_unix_ns < record->end_ns + record->unix_offset_ns)
        return inherited_ns;
    int64_t listed_ns = listed->expires_unix_ns - (record->end_ns + record->unix_offset_ns);
    return has_stayed && inherited_ns > listed_ns ? inherited_ns : listed_ns;
}

enum tristate model_loads_judge(struct model_uses *uses, struct record *record,
                                const struct loaded_models *models)
{
    if (record->engine_status / 100 == 4)
        return TRISTATE_UNKNOWN;
    uint64_t model = model_name_hash(record->model);
    enum tristate loaded = was_loaded(uses, record, model, models);
    if (record->reported.load_ns == UNKNOWN)
        record->load_is_unreported |= loaded != TRISTATE_TRUE;
    else if (model_may_have_loaded(record))
        record->load_wait_ns = load_wait_ns(uses, record, model, models);

    bool may_unload = record->outcome == OUTCOME_ERROR || record->generated_nothing;
    struct model_use use = {
        .model = model,
        .asked_context_tokens = record->demand.context_tokens,
        .context_tokens = record->context_tokens,
        .head_ns = record->head_ns,
        .end_ns = record->end_ns,
        .keep_alive_ns = keep_alive_ns(uses, record, model, models, loaded == TRISTATE_TRUE),
        .sets_keep_alive = record->demand.sets_keep_alive,
        .was_served = record->engine_status / 100 == 2 && !may_unload,
        .may_unload = may_unload,
    };
    uses->items[uses->added++ % REMEMBERED_USES] = use;
    return loaded;
}

int64_t model_loads_loaded_since_ns(const struct model_uses *uses, const struct record *record)
{
    uint64_t model = model_name_hash(record->model);
    int64_t since_ns = 0;
    const struct model_use *use;
    for (size_t age = 0; (use = use_at(uses, age)); age++) {
        if (use->model != model || !use->was_served ||
            use->asked_context_tokens != record->demand.context_tokens)
            break;
        int64_t idle_ns = record->dispatch_ns - use->end_ns;
        if (idle_ns > 0 && idle_ns >= use->keep_alive_ns - expiry_error_ns)
            break;
        since_ns = use->head_ns;
    }
    return since_ns;
}
