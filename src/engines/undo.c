#include "engines/undo.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/json_edit.h"

bool undo_is_responses(const struct reply_member *member)
{
    return text_ends_with(text_of(member->record->route), TEXT("/responses"));
}

void undo_merge_messages_counts(struct buf *usage)
{
    const char *const parts[] = {"cache_read_input_tokens", "cache_creation_input_tokens"};
    int64_t total = skim_count(skim_member(buf_text(usage), "input_tokens"));
    for (size_t i = 0; i < ARRAY_COUNT(parts) && total != UNKNOWN; i++) {
        int64_t count = skim_count(skim_member(buf_text(usage), parts[i]));
        if (count == UNKNOWN)
            continue;
        char digits[sizeof("9223372036854775807")];
        total += count;
        snprintf(digits, sizeof(digits), "%" PRId64, total);
        json_edit_replace(usage, "input_tokens", text_of(digits));
        json_edit_remove(usage, parts[i]);
    }
}
