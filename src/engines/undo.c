#include "undo.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/json_edit.h"

static bool is_responses(const struct reply_member *member)
{
    return text_ends_with(text_of(member->record->route), TEXT("/responses"));
}

/* Messages counts what came from the cache, or went to it, apart from its input_tokens. */
static void merge_messages_counts(struct buf *usage)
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

void undo_vllm_timings(struct reply_member *member)
{
    struct text queue_time;
    if (strcmp(member->name, "metrics") != 0 ||
        !json_edit_find(buf_text(&member->value), "queue_time_ms", &queue_time) || !queue_time.data)
        return;
    buf_clear(&member->value);
    if (!member->is_streamed && !is_responses(member))
        buf_puts(&member->value, "null");
}

void undo_vllm_cache_report(struct reply_member *member)
{
    struct buf *usage = &member->value;
    if (strcmp(member->name, "usage") != 0)
        return;
    merge_messages_counts(usage);
    json_edit_remove(usage, "cached_tokens"); /* Cohere's */
    if (skim_member(buf_text(usage), "prompt_tokens_details").data)
        json_edit_remove(usage, "prompt_tokens_details");
}

void undo_sglang_cache_report(struct reply_member *member)
{
    struct buf *usage = &member->value;
    /* Responses has its cached count with or without the flag. */
    if (strcmp(member->name, "usage") != 0 || is_responses(member))
        return;
    merge_messages_counts(usage);
    struct text given = skim_member(buf_text(usage), "prompt_tokens_details");
    if (!given.data)
        return;
    /* The counts of images and the like come unasked, and then with a cached count of 0. */
    struct buf details = BUF(MIB);
    buf_add(&details, given);
    json_edit_remove(&details, "cached_tokens");
    bool has_more = skim_has_content(buf_text(&details));
    buf_clear(&details);
    buf_add(&details, has_more ? given : TEXT("null"));
    json_edit_replace(&details, "cached_tokens", TEXT("0"));
    /* Images, and streamed completions, leave out a member that other replies set to null. */
    bool omits_null = member->record->type == REQUEST_GENERATE_CONTENT ||
                      (member->record->type == REQUEST_TEXT_COMPLETION && member->is_streamed);
    if (omits_null && !has_more)
        json_edit_remove(usage, "prompt_tokens_details");
    else
        json_edit_replace(usage, "prompt_tokens_details", buf_text(&details));
    buf_fail(usage, details.error);
    buf_fini(&details);
}
