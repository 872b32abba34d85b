/* Steps through the parts of a request's prompt in the order of the body, stopping before each.
 * A caller that has seen a part before can then pass it without its being read again. */
#pragma once

#include "base/skim.h"
#include "cache/fingerprint.h"
#include "cache/prompt_settings.h"

struct section_place {
    const char *key; /* NULL if the request has no such section */
    bool is_list;
};

struct prompt_walk {
    struct fingerprinter *fingerprinter;
    struct skim_cursor members, items;
    struct skim_cursor *cursor; /* the one of those two that is at the next part */
    enum prompt_section section;
    size_t member_count;
    struct section_place places[PROMPT_SECTION_COUNT];
    struct prompt_settings settings;
    bool failed; /* the body does not hold one whole prompt */
};

void prompt_walk_open(struct prompt_walk *walk, struct fingerprinter *fingerprinter,
                      struct text body);
/* Moves to the next part. After true, the caller must take it or pass it. */
bool prompt_walk_next(struct prompt_walk *walk);
/* The next `len` bytes, or absent if they could be the start of a longer part, as digits can. */
struct text prompt_walk_peek(const struct prompt_walk *walk, size_t len);
/* Skips the part. Its length must be known to be `len`. */
void prompt_walk_pass(struct prompt_walk *walk, size_t len);
/* Reads the part, and returns its bytes. Absent if it is malformed. */
struct text prompt_walk_take(struct prompt_walk *walk);
