/* Equal messages are anchors, and between two anchors those of one role are taken for edits. After
 * the last anchor an edit needs evidence, since that is also where new messages stand. */
#include "alignment.h"

enum {
    /* A longer run of changed messages is taken for new ones. It bounds the time. */
    MAX_CHANGED_RUN = 64,
    MIN_QUOTED_BYTES = 8,
};

struct place {
    size_t earlier, later;
};

struct alignment {
    struct thread earlier, later;
    size_t *matches;
    size_t likeness;
};

/* The equal pair that skips the fewest messages; of two such, the one that skips as many on both
 * sides. */
static bool find_anchor(const struct alignment *alignment, struct place from, struct place *anchor)
{
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < MAX_CHANGED_RUN && from.later + i < alignment->later.count; i++) {
        uint64_t hash = alignment->later.messages[from.later + i].hash;
        for (size_t j = 0; from.earlier + j < alignment->earlier.count && i + j < least; j++) {
            size_t cost = i + j + (i != j);
            if (cost < least && alignment->earlier.messages[from.earlier + j].hash == hash) {
                least = cost;
                *anchor = (struct place){from.earlier + j, from.later + i};
            }
        }
    }
    return least != SIZE_MAX;
}

static bool quotes(struct text whole, struct text part)
{
    return part.len >= MIN_QUOTED_BYTES && whole.len >= part.len &&
           memmem(whole.data, whole.len, part.data, part.len);
}

static bool have_same(const struct alignment *alignment, struct place at, const char *key)
{
    struct text old = message_text(alignment->earlier.messages[at.earlier].message, key);
    return old.len &&
           text_equals(old, message_text(alignment->later.messages[at.later].message, key));
}

static bool resemble(const struct alignment *alignment, struct place at)
{
    struct text old = message_text(alignment->earlier.messages[at.earlier].message, "content");
    struct text new = message_text(alignment->later.messages[at.later].message, "content");
    return have_same(alignment, at, "tool_call_id") || quotes(old, new) || quotes(new, old);
}

/* From the anchor backwards, since what is dropped is usually the oldest. Once the roles
 * fall out of step, position is no evidence. */
static void pair_before(struct alignment *alignment, struct place from, struct place anchor)
{
    bool in_step = true;
    while (anchor.earlier > from.earlier && anchor.later > from.later) {
        struct place last = {anchor.earlier - 1, anchor.later - 1};
        in_step = have_same(alignment, last, "role") && (in_step || resemble(alignment, last));
        if (in_step) {
            alignment->matches[last.later] = last.earlier;
            anchor = last;
        } else if (anchor.earlier - from.earlier > anchor.later - from.later) {
            anchor.earlier--;
        } else {
            anchor.later--;
        }
    }
}

/* The last message is what the turn asks, and so is never an edit. */
static void pair_after(struct alignment *alignment, struct place at)
{
    for (; at.earlier < alignment->earlier.count && at.later + 1 < alignment->later.count;
         at.earlier++, at.later++) {
        bool answers_the_same =
            at.later && message_is_reply(alignment->later.messages[at.later].message);
        if (!have_same(alignment, at, "role") || !(answers_the_same || resemble(alignment, at)))
            return;
        alignment->matches[at.later] = at.earlier;
        alignment->likeness++;
    }
}

size_t threads_align(struct thread earlier, struct thread later, size_t *matches)
{
    struct alignment alignment = {earlier, later, matches, 0};
    struct place from = {0}, anchor = {0};
    for (size_t i = 0; i < later.count; i++)
        matches[i] = NO_MATCH;
    while (find_anchor(&alignment, from, &anchor)) {
        pair_before(&alignment, from, anchor);
        matches[anchor.later] = anchor.earlier;
        alignment.likeness += 2;
        from = (struct place){anchor.earlier + 1, anchor.later + 1};
    }
    pair_after(&alignment, from);
    return alignment.likeness;
}
