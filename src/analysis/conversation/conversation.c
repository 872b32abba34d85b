/* Each turn is aligned with the earlier turn that it continues. A message that both have is shown
 * once, where it first came, and holds what the client later made of it. */
#include "analysis/conversation/conversation.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "alignment.h"

enum {
    MAX_CANDIDATES = 8,
    KEY_BYTES = 2 * sizeof(uint64_t) + 1,
};

struct turn {
    const struct span_group *group;
    struct thread thread; /* without the instructions; it holds the messages as they are shown */
    json_t *brought;      /* the messages that no earlier turn had */
    json_t *unused_reply; /* of a failed turn, until a later one resends it */
};

struct conversation {
    struct turn *turns;
    size_t count;    /* of those added */
    json_t *holders; /* from a message's hash to the latest turn that had it */
};

static const char *key_of(char key[KEY_BYTES], uint64_t hash)
{
    snprintf(key, KEY_BYTES, "%" PRIx64, hash);
    return key;
}

static struct turn *holder_of(const struct conversation *conversation, uint64_t hash)
{
    char key[KEY_BYTES];
    json_t *index = json_object_get(conversation->holders, key_of(key, hash));
    return index ? &conversation->turns[json_integer_value(index)] : NULL;
}

static void hold(struct conversation *conversation, uint64_t hash)
{
    char key[KEY_BYTES];
    json_object_set_new(conversation->holders, key_of(key, hash),
                        json_integer((json_int_t)conversation->count));
}

/* Agents interleave in one trace, so the last turn is only one of the candidates. NULL if none is
 * related. `matches` are then those of the result. */
static struct turn *find_continued(const struct conversation *conversation, struct thread thread,
                                   size_t *matches)
{
    struct turn *candidates[MAX_CANDIDATES + 1], *best = NULL;
    size_t count = 0, most = 0;
    for (size_t i = thread.count; i-- && count < MAX_CANDIDATES;) {
        struct turn *holder = holder_of(conversation, thread.messages[i].hash);
        for (size_t j = 0; j < count; j++)
            holder = holder == candidates[j] ? NULL : holder;
        if (holder)
            candidates[count++] = holder;
    }
    if (conversation->count)
        candidates[count++] = &conversation->turns[conversation->count - 1];
    for (size_t i = 0; i < count; i++) {
        size_t likeness = threads_align(candidates[i]->thread, thread, matches);
        if (likeness > most) {
            most = likeness;
            best = candidates[i];
        }
    }
    threads_align(best ? best->thread : (struct thread){0}, thread, matches);
    return best;
}

static json_t *request_id_of(const struct turn *turn)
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

static void note_edit(const struct turn *turn, json_t *shown, struct sent_message edit)
{
    if (message_hash(shown) == edit.hash ||
        has_version(json_object_get(shown, "other_choices"), edit.hash))
        return;
    if (!json_object_get(shown, "edits"))
        json_object_set_new(shown, "edits", json_array());
    json_object_set_new(edit.message, "request_id", request_id_of(turn));
    json_array_append(json_object_get(shown, "edits"), edit.message);
}

static void bring(struct turn *turn, json_t *message, const char *change)
{
    if (change)
        json_object_set_new(message, "change", json_string(change));
    json_array_append(turn->brought, message);
}

/* A request that is sent again after an answer shows its question again, with the new answer. */
static bool was_answered(const struct turn *earlier, size_t index)
{
    return index + 1 < earlier->thread.count &&
           earlier->thread.messages[index + 1].message != earlier->unused_reply;
}

static void merge(struct turn *turn, struct turn *earlier, const size_t *matches, bool has_reply)
{
    size_t known = turn->thread.count;
    while (known && matches[known - 1] == NO_MATCH)
        known--;
    for (size_t i = 0; i < turn->thread.count; i++) {
        struct sent_message *sent = &turn->thread.messages[i];
        if (!earlier || matches[i] == NO_MATCH) {
            bring(turn, sent->message, i < known ? "inserted" : NULL);
        } else if (has_reply && i + 1 == turn->thread.count && was_answered(earlier, matches[i])) {
            bring(turn, sent->message, "repeated");
        } else {
            struct sent_message old = earlier->thread.messages[matches[i]];
            if (old.hash != sent->hash)
                note_edit(turn, old.message, *sent);
            if (old.message == earlier->unused_reply) {
                bring(earlier, old.message, NULL);
                earlier->unused_reply = NULL;
            }
            json_decref(sent->message);
            sent->message = json_incref(old.message);
        }
    }
}

static size_t count_instructions(const json_t *input)
{
    size_t count = 0;
    while (
        count < json_array_size(input) &&
        text_list_has(TEXT("system,developer"), message_text(json_array_get(input, count), "role")))
        count++;
    return count;
}

/* They often carry the time or an agent's state, so they say nothing of what a turn continues. */
static void bring_instructions(struct conversation *conversation, const json_t *input,
                               bool continues)
{
    for (size_t i = 0, count = count_instructions(input); i < count; i++) {
        json_t *message = json_array_get(input, i);
        uint64_t hash = message_hash(message);
        if (!holder_of(conversation, hash))
            bring(&conversation->turns[conversation->count], message,
                  continues ? "replaced" : NULL);
        hold(conversation, hash);
    }
}

/* Takes the message. */
static void extend(struct thread *thread, json_t *message)
{
    thread->messages[thread->count++] = (struct sent_message){message, message_hash(message)};
}

/* Takes the reply. What a failed turn produced was retried or given up on, unless nothing came
 * after it. */
static void add_reply(struct turn *turn, json_t *reply, bool is_shown)
{
    extend(&turn->thread, reply);
    if (is_shown)
        bring(turn, reply, NULL);
    else
        turn->unused_reply = reply;
}

static bool add_turn(struct conversation *conversation, const struct span_group *group,
                     bool is_last)
{
    struct turn *turn = &conversation->turns[conversation->count];
    json_t *input = messages_of_input(&group->content);
    size_t room = json_array_size(input) + 1, *matches = calloc(room, sizeof(*matches));
    *turn = (struct turn){.group = group,
                          .thread.messages = calloc(room, sizeof(struct sent_message)),
                          .brought = json_array()};
    bool has_memory = input && matches && turn->thread.messages && turn->brought;
    if (has_memory) {
        json_t *reply = message_of_output(&group->content, group->record->outcome);
        bool shows_reply = reply && (is_last || group->record->outcome == OUTCOME_OK);
        for (size_t i = count_instructions(input); i < json_array_size(input); i++)
            extend(&turn->thread, json_incref(json_array_get(input, i)));
        struct turn *earlier = find_continued(conversation, turn->thread, matches);
        bring_instructions(conversation, input, earlier != NULL);
        merge(turn, earlier, matches, shows_reply);
        if (reply)
            add_reply(turn, reply, shows_reply);
        for (size_t i = 0; i < turn->thread.count; i++)
            hold(conversation, turn->thread.messages[i].hash);
    }
    conversation->count++;
    free(matches);
    json_decref(input);
    return has_memory;
}

static json_t *to_json(const struct conversation *conversation, bool truncated)
{
    json_t *messages = json_array(), *turns = json_array();
    for (size_t i = 0; i < conversation->count; i++) {
        const struct turn *turn = &conversation->turns[i];
        const struct span_id *id = &turn->group->record->engine_span_id;
        char digits[2 * sizeof(*id)];
        hex_encode(digits, id->bytes, sizeof(*id));
        json_array_append_new(turns, json_pack("{so ss% sI}", "request_id", request_id_of(turn),
                                               "span_id", digits, sizeof(digits), "first_message",
                                               (json_int_t)json_array_size(messages)));
        json_array_extend(messages, turn->brought);
        truncated |= turn->group->content.truncated;
    }
    return json_pack("{so so sb}", "messages", messages, "turns", turns, "truncated", truncated);
}

static void conversation_fini(struct conversation *conversation)
{
    for (size_t i = 0; i < conversation->count; i++) {
        struct turn *turn = &conversation->turns[i];
        for (size_t j = 0; j < turn->thread.count; j++)
            json_decref(turn->thread.messages[j].message);
        free(turn->thread.messages);
        json_decref(turn->brought);
    }
    free(conversation->turns);
    json_decref(conversation->holders);
}

static int by_arrival(const void *a, const void *b)
{
    int64_t first_ns = (*(const struct span_group *const *)a)->record->arrival_ns;
    int64_t second_ns = (*(const struct span_group *const *)b)->record->arrival_ns;
    return (first_ns > second_ns) - (first_ns < second_ns);
}

static int append(const char *bytes, size_t len, void *out)
{
    buf_add(out, (struct text){bytes, len});
    return 0;
}

bool conversation_write(struct buf *out, const struct queue *groups, bool lost_turns)
{
    const struct span_group **sorted = reallocarray(NULL, groups->count + 1, sizeof(void *));
    if (!sorted)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < groups->count; i++) {
        const struct span_group *group = queue_at(groups, i);
        if (group->record &&
            (group->record->type == REQUEST_CHAT || group->record->type == REQUEST_TEXT_COMPLETION))
            sorted[count++] = group;
    }
    qsort(sorted, count, sizeof(void *), by_arrival);

    struct conversation conversation = {.turns = calloc(count + 1, sizeof(struct turn)),
                                        .holders = json_object()};
    bool has_memory = conversation.turns != NULL;
    for (size_t i = 0; i < count && has_memory; i++)
        has_memory = add_turn(&conversation, sorted[i], i + 1 == count);
    json_t *root = has_memory ? to_json(&conversation, lost_turns) : NULL;
    bool written = root && json_dump_callback(root, append, out, JSON_COMPACT) == 0;
    buf_putc(out, '\n');
    json_decref(root);
    conversation_fini(&conversation);
    free(sorted);
    return written;
}
