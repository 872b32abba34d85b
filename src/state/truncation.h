/* Finds prompts that an engine has cut without saying so. No I/O.
 *
 * The engine reports only the tokens that it kept. A prompt is truncated if it must have had more.
 */
#pragma once

#include "engines/engine.h"

enum {
    REMEMBERED_CONVERSATIONS = 1024
};

/* A zeroed one knows none. */
struct conversation_sizes {
    struct conversation_size {
        uint64_t digest;
        /* The tokens that a later turn is known to have beyond its `min_tokens`. Some templates
         * show the tools only if a user's message comes last, so such a turn may have more. */
        int64_t extra_tokens;
        int64_t extra_tokens_after_user;
    } items[REMEMBERED_CONVERSATIONS];
};

/* Sets the record's `prompt_truncated`, given its `context_tokens`, and notes what it shows for the
 * next turn of its conversation. `version` is the engine's, or empty. */
void truncation_judge(struct conversation_sizes *sizes, const struct engine *engine,
                      const char *version, struct record *record);
