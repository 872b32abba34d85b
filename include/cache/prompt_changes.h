/* Lists the places at which reuse of an earlier prompt may end: where the current prompt differs
 * from it, and where an engine or its template may rewrite what did not change. */
#pragma once

#include "cache/prompt_diff.h"
#include "record/cache_miss.h"

enum {
    MAX_PROMPT_CHANGES = 6,
    MAX_REWRITES = 3,
};

/* Templates put the tools before the system prompt or after it, so a place is known only as a range
 * of the bytes before it. */
struct prompt_place {
    const char *key;
    int64_t index; /* UNKNOWN where the section is no list */
    size_t min_bytes, max_bytes;
};

struct prompt_change {
    enum miss_reason reason;
    bool is_billing_line;
    struct prompt_place place;
    size_t offset;      /* into its part */
    size_t later_bytes; /* what both prompts have after it */
};

struct prompt_rewrite {
    enum miss_subject subject;
    struct prompt_place place;
};

struct prompt_changes {
    struct prompt_change changes[MAX_PROMPT_CHANGES]; /* the first ones, in order */
    size_t count;
    struct prompt_rewrite rewrites[MAX_REWRITES];
    size_t rewrite_count;
    bool is_compaction; /* something new stands in for most of the earlier dialogue */
};

void prompt_changes_find(struct prompt_changes *found, struct prompt_comparer *comparer,
                         const struct prompt_fingerprint *earlier,
                         const struct prompt_overlap *overlap);
/* The start of a part of the dialogue. */
struct prompt_place prompt_place_of(const struct prompt_fingerprint *prompt, uint32_t position);
/* A path such as "messages[2]". */
void prompt_place_write(const struct prompt_place *place, char path[MAX_MISS_PATH_BYTES]);
