/* Messages that are equal in both threads are anchors. Between two anchors, messages with the same
 * role are taken to be edits of each other. After the last anchor an edit needs more evidence,
 * because new messages stand there too. */
#include "alignment.h"

enum {
    /* A longer run of changed messages is treated as new messages, which bounds the search. */
    MAX_CHANGED_RUN = 64,
    MIN_QUOTED_BYTES = 8,
};

struct index_pair {
    size_t earlier, later;
};

struct alignment {
    struct thread earlier, later;
    size_t *matches;
    size_t similarity;
};

/* Finds the pair of equal messages that skips the fewest others. In a tie, it prefers the pair that
 * skips the same number in both threads. */
static bool find_anchor(const struct alignment *alignment, struct index_pair from,
                        struct index_pair *anchor)
{
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < MAX_CHANGED_RUN && from.later + i < alignment->later.count; i++) {
        uint64_t hash = alignment->later.messages[from.later + i].hash;
        for (size_t j = 0; from.earlier + j < alignment->earlier.count && i + j < least; j++) {
            size_t cost = i + j + (i != j);
            if (cost < least && alignment->earlier.messages[from.earlier + j].hash == hash) {
                least = cost;
                *anchor = (struct index_pair){from.earlier + j, from.later + i};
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

static bool have_same(const struct alignment *alignment, struct index_pair at, const char *key)
{
    struct text old = message_text(alignment->earlier.messages[at.earlier].message, key);
    return old.len &&
           text_equals(old, message_text(alignment->later.messages[at.later].message, key));
}

static bool resemble(const struct alignment *alignment, struct index_pair at)
{
    struct text old = message_text(alignment->earlier.messages[at.earlier].message, "content");
    struct text new = message_text(alignment->later.messages[at.later].message, "content");
    return have_same(alignment, at, "tool_call_id") || quotes(old, new) || quotes(new, old);
}

/* Pairs the messages between two anchors. It works backwards, because clients usually drop the
 * oldest. Once the roles have differed, position proves nothing, so a pair must also be similar. */
static void pair_before(struct alignment *alignment, struct index_pair from,
                        struct index_pair anchor)
{
    bool in_step = true;
    while (anchor.earlier > from.earlier && anchor.later > from.later) {
        struct index_pair last = {anchor.earlier - 1, anchor.later - 1};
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

/* Pairs the messages after the last anchor. The final message is the turn's new question, so it is
 * never an edit. */
static void pair_after(struct alignment *alignment, struct index_pair at)
{
    for (; at.earlier < alignment->earlier.count && at.later + 1 < alignment->later.count;
         at.earlier++, at.later++) {
        bool answers_a_matched_message =
            at.later && message_is_reply(alignment->later.messages[at.later].message);
        if (!have_same(alignment, at, "role") ||
            !(answers_a_matched_message || resemble(alignment, at)))
            return;
        alignment->matches[at.later] = at.earlier;
        alignment->similarity++;
    }
}

size_t alignment_match(struct thread earlier, struct thread later, size_t *matches)
{
    struct alignment alignment = {earlier, later, matches, 0};
    struct index_pair from = {0}, anchor = {0};
    for (size_t i = 0; i < later.count; i++)
        matches[i] = NO_MATCH;
    while (find_anchor(&alignment, from, &anchor)) {
        pair_before(&alignment, from, anchor);
        matches[anchor.later] = anchor.earlier;
        alignment.similarity += 2;
        from = (struct index_pair){anchor.earlier + 1, anchor.later + 1};
    }
    pair_after(&alignment, from);
    return alignment.similarity;
}
