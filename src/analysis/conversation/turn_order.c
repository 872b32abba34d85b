#include "turn_order.h"

#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* Identifies a list of messages. Leading instructions are left out, since they often vary. */
struct history_key {
    uint64_t hash;
    size_t count;
};

struct ordered_turn {
    const struct span_group *group;
    size_t position; /* in the queue, which breaks ties */
    bool has_reply;
    uint64_t reply_hash;
    bool has_input_key; /* it is computed only when needed */
    struct history_key input_key;
};

static int by_arrival(const void *left, const void *right)
{
    const struct ordered_turn *a = left, *b = right;
    int64_t a_ns = a->group->record->arrival_ns + a->group->record->unix_offset_ns;
    int64_t b_ns = b->group->record->arrival_ns + b->group->record->unix_offset_ns;
    if (a_ns != b_ns)
        return a_ns < b_ns ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

bool turn_order_init(struct turn_order *order, const struct queue *groups)
{
    *order = (struct turn_order){.turns = calloc(groups->count + 1, sizeof(struct ordered_turn))};
    if (!order->turns)
        return false;
    for (size_t i = 0; i < groups->count; i++) {
        const struct span_group *group = queue_at(groups, i);
        const struct record *record = group->record;
        if (!record || (record->type != REQUEST_CHAT && record->type != REQUEST_TEXT_COMPLETION))
            continue;
        json_t *reply = message_of_output(&group->content, record->outcome);
        order->turns[order->count++] = (struct ordered_turn){.group = group,
                                                             .position = i,
                                                             .has_reply = reply != NULL,
                                                             .reply_hash = message_hash(reply)};
        json_decref(reply);
    }
    qsort(order->turns, order->count, sizeof(*order->turns), by_arrival);
    return true;
}

void turn_order_fini(struct turn_order *order)
{
    free(order->turns);
}

/* The last reply in a turn's input, and the messages that it answered. */
struct resent_reply {
    bool exists;
    uint64_t hash;
    struct history_key question;
};

/* Sets the turn's input key. */
static struct resent_reply read_input(struct ordered_turn *turn, const json_t *input)
{
    struct resent_reply resent = {0};
    struct history_key key = {0};
    for (size_t i = message_count_instructions(input); i < json_array_size(input); i++) {
        const json_t *message = json_array_get(input, i);
        uint64_t hash = message_hash(message);
        if (message_is_reply(message))
            resent = (struct resent_reply){true, hash, key};
        key.hash = XXH3_64bits_withSeed(&hash, sizeof(hash), key.hash);
        key.count++;
    }
    turn->input_key = key;
    turn->has_input_key = true;
    return resent;
}

static bool gave_reply(struct ordered_turn *turn, const struct resent_reply *resent)
{
    if (!resent->exists || !turn->has_reply || turn->reply_hash != resent->hash)
        return false;
    if (!turn->has_input_key) {
        json_t *input = message_list_of_input(&turn->group->content);
        read_input(turn, input);
        json_decref(input);
    }
    return turn->input_key.hash == resent->question.hash &&
           turn->input_key.count == resent->question.count;
}

/* If only a turn that is still to come gave this reply, makes that turn the next one. */
static bool move_source_forward(struct turn_order *order, const struct resent_reply *resent)
{
    size_t at = 0;
    while (at < order->count && !gave_reply(&order->turns[at], resent))
        at++;
    if (at <= order->next || at == order->count)
        return false;
    struct ordered_turn source = order->turns[at];
    struct ordered_turn *next = &order->turns[order->next];
    memmove(next + 1, next, (at - order->next) * sizeof(*next));
    *next = source;
    return true;
}

const struct span_group *turn_order_next(struct turn_order *order, json_t **input)
{
    struct ordered_turn *next = &order->turns[order->next];
    /* This ends, because each turn that is moved forward has fewer messages than the last. */
    for (;;) {
        *input = message_list_of_input(&next->group->content);
        struct resent_reply resent = read_input(next, *input);
        if (!*input || !move_source_forward(order, &resent))
            break;
        json_decref(*input);
    }
    order->next++;
    return next->group;
}
