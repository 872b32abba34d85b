#include "cache/prompt_walk.h"

#include "observe/prompt.h"

enum {
    MAX_MEMBERS = 256 /* far more than any request has; it bounds the work */
};

/* With one of these, the engine holds part of the prompt. */
static const char *const stored_keys[] = {"previous_response_id", "conversation", "context", NULL};

static bool is_one_of(struct text name, const char *const *names)
{
    while (*names && !text_is(name, *names))
        names++;
    return *names;
}

void prompt_walk_open(struct prompt_walk *walk, struct fingerprinter *fingerprinter,
                      struct text body)
{
    *walk = (struct prompt_walk){.fingerprinter = fingerprinter, .members = skim_object(body)};
    walk->cursor = &walk->members;
}

static void pass_other_member(struct prompt_walk *walk, struct text name)
{
    struct text value;
    if (!skim_take(&walk->members, &value) || text_is(value, "null"))
        return;
    if (is_one_of(name, stored_keys))
        walk->failed |= skim_has_content(value);
    else
        prompt_settings_add(&walk->settings, walk->fingerprinter, name, value);
}

/* True if the member is itself a part. If it is a list of parts, the cursor moves into the list. */
static bool open_member(struct prompt_walk *walk, struct text key)
{
    char decoded[32];
    struct text name = {decoded, skim_decode(key, decoded, sizeof(decoded))};
    struct text start = text_clip(skim_rest(&walk->members), 2);
    bool has_parts = (skim_is_string(start) && !text_is(start, "\"\"")) || skim_is_array(start);
    const char *known = has_parts ? prompt_find_section(name, &walk->section) : NULL;
    if (!known) {
        pass_other_member(walk, name);
        return false;
    }
    struct section_place *place = &walk->places[walk->section];
    walk->failed |= place->key != NULL;
    *place = (struct section_place){known, skim_is_array(start) && walk->section != PROMPT_SYSTEM};
    if (place->is_list) {
        walk->items = skim_array(skim_rest(&walk->members));
        walk->cursor = &walk->items;
    }
    return !place->is_list;
}

bool prompt_walk_next(struct prompt_walk *walk)
{
    struct text key;
    while (!walk->failed) {
        if (walk->cursor == &walk->items) {
            bool is_first = !walk->items.started;
            if (skim_reach_element(&walk->items)) {
                /* Several bare strings are a batch of prompts. */
                walk->failed = !is_first && skim_is_string(skim_rest(&walk->items));
                return !walk->failed;
            }
            skim_leave_array(&walk->members, &walk->items);
            walk->cursor = &walk->members;
        }
        if (!skim_reach_member(&walk->members, &key))
            break;
        walk->member_count++;
        walk->failed = walk->member_count > MAX_MEMBERS;
        if (open_member(walk, key))
            return !walk->failed;
    }
    walk->failed |= walk->members.failed;
    return false;
}

struct text prompt_walk_peek(const struct prompt_walk *walk, size_t len)
{
    struct text rest = skim_rest(walk->cursor);
    bool is_delimited = skim_is_string(rest) || skim_is_object(rest) || skim_is_array(rest);
    return is_delimited && len >= 2 && len <= rest.len ? (struct text){rest.data, len} : NO_TEXT;
}

void prompt_walk_pass(struct prompt_walk *walk, size_t len)
{
    walk->cursor->at += len;
}

struct text prompt_walk_take(struct prompt_walk *walk)
{
    struct text value = NO_TEXT;
    walk->failed |= !skim_take(walk->cursor, &value);
    return value;
}
