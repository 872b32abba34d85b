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
        int64_t extra_tokens; /* that it is known to have beyond its `min_tokens` */
        bool ends_with_tool_result;
    } items[REMEMBERED_CONVERSATIONS];
};

/* `context_tokens` may be UNKNOWN. */
enum tristate truncation_judge(const struct conversation_sizes *sizes, const struct engine *engine,
                               const struct record *record, int64_t context_tokens);
/* Once the record has its verdict: notes what it shows for the next turn of its conversation. */
void truncation_remember(struct conversation_sizes *sizes, const struct record *record);
