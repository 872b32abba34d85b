/* Each turn is aligned with the earlier turn that it continues. A message that both have is shown
 * once, in the turn where it first appeared, with any edits that the client made later. */
#include "analysis/conversation/conversation.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "alignment.h"
#include "turn_order.h"

enum {
    MAX_CANDIDATES = 8,
    KEY_BYTES = 2 * sizeof(uint64_t) + 1,
};

/* Turns that resend their history add little. Thousands of unrelated ones in one trace would take
 * many times their size as JSON values, so the conversation is cut off at this much. */
#define MAX_HELD_BYTES (64 * MIB)

struct merged_turn {
    const struct span_group *group;
    struct thread thread;       /* without the instructions; shares messages with earlier turns */
    json_t *new_messages;       /* those that no earlier turn had */
    json_t *unused_reply;       /* a failed turn's reply, hidden until a later turn sends it back */
    uint64_t instructions_hash; /* 0 if it has none */
    size_t edit_bytes;          /* the memory of its edits to earlier turns' messages */
};

struct conversation {
    struct merged_turn *turns;
    size_t count;            /* of the turns added so far */
    json_t *turn_by_message; /* maps a message's hash to the index of the latest turn that had it */
    size_t held_bytes;
};

/* About how much memory jansson takes for it. */
static size_t bytes_of(json_t *value)
{
    size_t bytes = 64 + json_string_length(value), index;
    const char *key;
    json_t *member;
    json_array_foreach(value, index, member) {
        bytes += 8 + bytes_of(member);
    }
    json_object_foreach(value, key, member) {
        bytes += 96 + strlen(key) + bytes_of(member);
    }
    return bytes + (json_is_object(value) ? 192 : 0);
}

static const char *key_of(char key[KEY_BYTES], uint64_t hash)
{
    snprintf(key, KEY_BYTES, "%" PRIx64, hash);
    return key;
}

static struct merged_turn *latest_turn_with(const struct conversation *conversation, uint64_t hash)
{
    char key[KEY_BYTES];
    json_t *index = json_object_get(conversation->turn_by_message, key_of(key, hash));
    return index ? &conversation->turns[json_integer_value(index)] : NULL;
}

static void index_message(struct conversation *conversation, uint64_t hash)
{
    char key[KEY_BYTES];
    json_object_set_new(conversation->turn_by_message, key_of(key, hash),
                        json_integer((json_int_t)conversation->count));
}

static bool is_listed(struct merged_turn *const *turns, size_t count,
                      const struct merged_turn *turn)
{
    for (size_t i = 0; i < count; i++) {
        if (turns[i] == turn)
            return true;
    }
    return false;
}

/* Returns the earlier turn that `thread` continues, or NULL, and sets `matches` against it. Several
 * agents can interleave in one trace, so the previous turn is only one of the candidates. */
static struct merged_turn *find_continued(const struct conversation *conversation,
                                          struct thread thread, size_t *matches)
{
    struct merged_turn *candidates[MAX_CANDIDATES + 1];
    size_t count = 0;
    for (size_t i = thread.count; i > 0 && count < MAX_CANDIDATES; i--) {
        struct merged_turn *turn = latest_turn_with(conversation, thread.messages[i - 1].hash);
        if (turn && !is_listed(candidates, count, turn))
            candidates[count++] = turn;
    }
    if (conversation->count)
        candidates[count++] = &conversation->turns[conversation->count - 1];

    struct merged_turn *best = NULL;
    size_t best_similarity = 0;
    for (size_t i = 0; i < count; i++) {
        size_t similarity = alignment_match(candidates[i]->thread, thread, matches);
        if (similarity > best_similarity) {
            best_similarity = similarity;
            best = candidates[i];
        }
    }
    alignment_match(best ? best->thread : (struct thread){0}, thread, matches);
    return best;
}

static json_t *request_id_of(const struct merged_turn *turn)
{
    struct text id = turn->group->record->request_id;
    json_t *string = json_stringn(id.data, id.len);
    return string ? string : json_null();
}

static bool has_version(const json_t *versions, uint64_t hash)
{
    json_t *version;
    size_t i;
    json_array_foreach(versions, i, version) {
        if (message_hash(version) == hash)
            return true;
    }
    return false;
}

static void note_edit(struct merged_turn *turn, json_t *shown, struct sent_message edit)
{
    if (message_hash(shown) == edit.hash || message_may_differ_only_by_cut(shown, edit.message) ||
        has_version(json_object_get(shown, "other_choices"), edit.hash))
        return;
    if (!json_object_get(shown, "edits"))
        json_object_set_new(shown, "edits", json_array());
    json_object_set_new(edit.message, "request_id", request_id_of(turn));
    json_array_append(json_object_get(shown, "edits"), edit.message);
    turn->edit_bytes += bytes_of(edit.message);
}

static void show_message(struct merged_turn *turn, json_t *message, const char *change)
{
    if (change)
        json_object_set_new(message, "change", json_string(change));
    json_array_append(turn->new_messages, message);
}

/* Whether the message at `index` got a reply that is shown. If so, a turn that asks it again shows
 * it again, before the new reply. */
static bool was_answered(const struct merged_turn *earlier, size_t index)
{
    return index + 1 < earlier->thread.count &&
           earlier->thread.messages[index + 1].message != earlier->unused_reply;
}

static void merge(struct merged_turn *turn, struct merged_turn *earlier, const size_t *matches,
                  bool has_reply)
{
    size_t matched_end = turn->thread.count;
    while (matched_end && matches[matched_end - 1] == NO_MATCH)
        matched_end--;
    for (size_t i = 0; i < turn->thread.count; i++) {
        struct sent_message *sent = &turn->thread.messages[i];
        if (!earlier || matches[i] == NO_MATCH) {
            show_message(turn, sent->message, i < matched_end ? "inserted" : NULL);
        } else if (has_reply && i + 1 == turn->thread.count && was_answered(earlier, matches[i])) {
            show_message(turn, sent->message, "repeated");
        } else {
            struct sent_message old = earlier->thread.messages[matches[i]];
            if (old.hash != sent->hash)
                note_edit(turn, old.message, *sent);
            if (old.message == earlier->unused_reply) {
                show_message(earlier, old.message, NULL);
                earlier->unused_reply = NULL;
            }
            json_decref(sent->message);
            sent->message = json_incref(old.message);
        }
    }
}

static uint64_t hash_instructions(const json_t *input)
{
    uint64_t all = 0;
    for (size_t i = 0, count = message_count_instructions(input); i < count; i++) {
        uint64_t hash = message_hash(json_array_get(input, i));
        all = XXH3_64bits_withSeed(&hash, sizeof(hash), all);
    }
    return all;
}

/* Instructions often carry the time or an agent's state, so they are not used to find which turn is
 * continued. A reader takes the last ones shown to apply, so they are shown at every change. */
static void show_instructions(struct conversation *conversation, const json_t *input,
                              const struct merged_turn *continued)
{
    struct merged_turn *turn = &conversation->turns[conversation->count];
    const struct merged_turn *previous = conversation->count ? turn - 1 : NULL;
    uint64_t hash = turn->instructions_hash = hash_instructions(input);
    bool replaces = continued && continued->instructions_hash != hash;
    if (!replaces && previous && previous->instructions_hash == hash)
        return;
    const char *change = NULL;
    if (replaces)
        change = "replaced";
    else if (latest_turn_with(conversation, hash))
        change = "resumed";
    for (size_t i = 0, count = message_count_instructions(input); i < count; i++)
        show_message(turn, json_array_get(input, i), change);
    index_message(conversation, hash);
}

/* Takes the message. */
static void append_message(struct thread *thread, json_t *message)
{
    thread->messages[thread->count++] = (struct sent_message){message, message_hash(message)};
}

/* Takes the reply. */
static void add_reply(struct merged_turn *turn, json_t *reply, bool is_shown)
{
    append_message(&turn->thread, reply);
    if (is_shown)
        show_message(turn, reply, NULL);
    else
        turn->unused_reply = reply;
}

static void fill_turn(struct conversation *conversation, struct merged_turn *turn,
                      const json_t *input, size_t *matches, bool is_last)
{
    enum outcome outcome = turn->group->record->outcome;
    json_t *reply = message_of_output(&turn->group->content, outcome);
    /* If another turn follows a failed one, the client retried or gave up on its partial reply. */
    bool shows_reply = reply && (is_last || outcome == OUTCOME_OK);
    for (size_t i = message_count_instructions(input); i < json_array_size(input); i++)
        append_message(&turn->thread, json_incref(json_array_get(input, i)));
    struct merged_turn *earlier = find_continued(conversation, turn->thread, matches);
    show_instructions(conversation, input, earlier);
    merge(turn, earlier, matches, shows_reply);
    if (reply)
        add_reply(turn, reply, shows_reply);
    for (size_t i = 0; i < turn->thread.count; i++)
        index_message(conversation, turn->thread.messages[i].hash);
}

/* False if memory ran out. */
static bool add_next_turn(struct conversation *conversation, struct turn_order *order)
{
    json_t *input;
    const struct span_group *group = turn_order_next(order, &input);
    size_t room = json_array_size(input) + 1;
    size_t *matches = calloc(room, sizeof(*matches));
    struct merged_turn *turn = &conversation->turns[conversation->count];
    *turn = (struct merged_turn){.group = group,
                                 .thread.messages = calloc(room, sizeof(struct sent_message)),
                                 .new_messages = json_array()};
    bool has_memory = input && matches && turn->thread.messages && turn->new_messages;
    if (has_memory)
        fill_turn(conversation, turn, input, matches, conversation->count + 1 == order->count);
    conversation->held_bytes += turn->edit_bytes + bytes_of(turn->new_messages) +
                                bytes_of(turn->unused_reply) + room * sizeof(struct sent_message);
    conversation->count++;
    free(matches);
    json_decref(input);
    return has_memory;
}

static json_t *to_json(const struct conversation *conversation, bool truncated)
{
    json_t *messages = json_array(), *turns = json_array();
    for (size_t i = 0; i < conversation->count; i++) {
        const struct merged_turn *turn = &conversation->turns[i];
        const struct span_id *id = &turn->group->record->engine_span_id;
        char digits[2 * sizeof(*id)];
        hex_encode(digits, id->bytes, sizeof(*id));
        json_array_append_new(turns, json_pack("{so ss% sI sb}", "request_id", request_id_of(turn),
                                               "span_id", digits, sizeof(digits), "first_message",
                                               (json_int_t)json_array_size(messages),
                                               "has_instructions", turn->instructions_hash != 0));
        json_array_extend(messages, turn->new_messages);
        truncated |= turn->group->content.truncated;
    }
    return json_pack("{so so sb}", "messages", messages, "turns", turns, "truncated", truncated);
}

static void conversation_fini(struct conversation *conversation)
{
    for (size_t i = 0; i < conversation->count; i++) {
        struct merged_turn *turn = &conversation->turns[i];
        for (size_t j = 0; j < turn->thread.count; j++)
            json_decref(turn->thread.messages[j].message);
        free(turn->thread.messages);
        json_decref(turn->new_messages);
    }
    free(conversation->turns);
    json_decref(conversation->turn_by_message);
}

static int append(const char *bytes, size_t len, void *out)
{
    buf_add(out, (struct text){bytes, len});
    return 0;
}

bool conversation_write(struct buf *out, const struct queue *groups, bool lost_turns)
{
    struct turn_order order;
    if (!turn_order_init(&order, groups))
        return false;
    struct conversation conversation = {.turns =
                                            calloc(order.count + 1, sizeof(struct merged_turn)),
                                        .turn_by_message = json_object()};
    bool has_memory = conversation.turns != NULL;
    while (has_memory && conversation.count < order.count &&
           conversation.held_bytes < MAX_HELD_BYTES)
        has_memory = add_next_turn(&conversation, &order);
    lost_turns |= conversation.count < order.count;
    json_t *root = has_memory ? to_json(&conversation, lost_turns) : NULL;
    bool written = root && json_dump_callback(root, append, out, JSON_COMPACT) == 0;
    buf_putc(out, '\n');
    json_decref(root);
    conversation_fini(&conversation);
    turn_order_fini(&order);
    return written;
}
