#include "record/engine_state.h"

#include <math.h>

#include "base/emit.h"

const struct engine_limits engine_limits_unknown = {UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN,
                                                    TRISTATE_UNKNOWN};
const struct engine_load engine_load_unknown = {UNKNOWN, UNKNOWN, NAN, UNKNOWN};
const struct process_usage process_usage_unknown = {UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN,
                                                    UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN};

const char *const engine_state_names[ENGINE_STATE_COUNT] = {
    [ENGINE_STARTING] = "starting", [ENGINE_SERVING] = "serving", [ENGINE_SILENT] = "silent",
    [ENGINE_HUNG] = "hung",         [ENGINE_DOWN] = "down",
};

const char *const run_ending_names[RUN_ENDING_COUNT] = {
    [RUN_EXITED] = "exited",     [RUN_STOPPED] = "stopped",     [RUN_UNREACHABLE] = "unreachable",
    [RUN_REPLACED] = "replaced", [RUN_UNWATCHED] = "unwatched",
};

void tristate_write(struct buf *out, enum tristate value)
{
    if (value == TRISTATE_UNKNOWN)
        buf_puts(out, "null");
    else
        emit_bool(out, value == TRISTATE_TRUE);
}

void engine_limits_write(struct buf *out, const struct engine_limits *limits)
{
    buf_putc(out, '{');
    emit_count(emit_key(out, "slots"), limits->slots);
    emit_count(emit_key(out, "context_tokens"), limits->context_tokens);
    emit_count(emit_key(out, "kv_tokens"), limits->kv_tokens);
    emit_count(emit_key(out, "block_tokens"), limits->block_tokens);
    tristate_write(emit_key(out, "prefix_caching"), limits->prefix_caching);
    buf_putc(out, '}');
}

void loaded_models_write(struct buf *out, const struct loaded_models *models)
{
    if (!models->is_known) {
        buf_puts(out, "null");
        return;
    }
    buf_putc(out, '[');
    for (size_t i = 0; i < models->count; i++) {
        const struct loaded_model *model = &models->items[i];
        buf_putc(emit_item(out), '{');
        emit_string(emit_key(out, "name"), text_of(model->name));
        emit_count(emit_key(out, "context_tokens"), model->context_tokens);
        emit_count(emit_key(out, "bytes"), model->bytes);
        emit_count(emit_key(out, "gpu_bytes"), model->gpu_bytes);
        buf_putc(out, '}');
    }
    buf_putc(out, ']');
}
