/* Some flags that tracecar adds to an engine's command also change its replies. Each such flag has
 * an undo function, which edits a reply back to what it would have been. */
#pragma once

#include "base/buf.h"
#include "record/record.h"

/* A reply's `usage` or `metrics`, for an undo function to edit. */
struct reply_member {
    const char *name;
    struct buf value; /* JSON; emptied, the member is removed */
    bool is_streamed;
    const struct record *record;
};

typedef void undo_function(struct reply_member *member);

enum {
    MAX_UNDO_FUNCTIONS = 2
};

struct undo_list {
    undo_function *functions[MAX_UNDO_FUNCTIONS];
    size_t count;
};

bool undo_is_responses(const struct reply_member *member);
/* With a cache report, the Messages format counts the tokens that came from the cache, or went to
 * it, apart from `input_tokens`. This adds them back to that count. */
void undo_merge_messages_counts(struct buf *usage);
