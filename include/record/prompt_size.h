/* Bounds on a prompt's count of tokens that hold for any model's tokenizer. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct prompt_size {
    /* Of the text that every template shows. */
    int64_t min_tokens;
    int64_t min_tool_tokens; /* of the tools' definitions, which a template may ignore */
    int64_t part_count;      /* messages, or the prompts of a batch */
    int64_t max_part_tokens; /* no part has more */
    /* Nor has any message that may be dropped, which is all but the last and the system's. It is 0
     * if there is none. */
    int64_t max_old_message_tokens;
    int64_t max_media_tokens; /* that are set aside for all of its images */

    /* Of the whole conversation, and of what precedes the model's last turn, which is what the
     * previous request had. They are 0 if a longer conversation need not have more tokens. */
    uint64_t digest;
    uint64_t earlier_digest;
    bool ends_with_tool_result;
};
