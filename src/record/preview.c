#include "preview.h"

#include "base/skim.h"

/* How well a part tells one request from another. */
enum rank {
    RANK_NONE,
    RANK_REASONING,
    RANK_OTHER,
    RANK_TEXT,
    RANK_USER_TEXT,
};

/* As JSON strings. */
struct pick {
    enum rank rank;
    struct text name, value;
};

static struct pick read_part(struct text part, bool is_users)
{
    struct text type, content, name, arguments, response;
    SKIM_FIELDS(part, SKIM(type), SKIM(content), SKIM(name), SKIM(arguments), SKIM(response));
    if (name.data || response.data)
        return (struct pick){RANK_OTHER, name, name.data ? arguments : response};
    if (!content.data)
        return (struct pick){RANK_NONE, NO_TEXT, NO_TEXT};
    if (!skim_string_is(type, "text"))
        return (struct pick){RANK_REASONING, NO_TEXT, content};
    return (struct pick){is_users ? RANK_USER_TEXT : RANK_TEXT, NO_TEXT, content};
}

static void pick_from(struct pick *best, struct text message)
{
    struct text role, parts, part;
    SKIM_FIELDS(message, SKIM(role), SKIM(parts));
    for (struct skim_cursor cursor = skim_array(parts); skim_next_element(&cursor, &part);) {
        struct pick pick = read_part(part, skim_string_is(role, "user"));
        if (pick.rank >= best->rank)
            *best = pick;
    }
}

static struct text show(char room[PREVIEW_BYTES], const struct pick *pick)
{
    size_t len = skim_decode(pick->name, room, PREVIEW_BYTES / 2);
    if (len)
        room[len++] = ' ';
    len += skim_decode(pick->value, room + len, PREVIEW_BYTES - len);
    return len ? (struct text){room, len} : NO_TEXT;
}

struct text preview_input(char room[PREVIEW_BYTES], const char *messages)
{
    struct pick best = {0};
    struct skim_cursor cursor = skim_array(text_of(messages));
    for (struct text message; skim_next_element(&cursor, &message);)
        pick_from(&best, message);
    return show(room, &best);
}

struct text preview_output(char room[PREVIEW_BYTES], const char *messages)
{
    struct pick best = {0};
    pick_from(&best, skim_first(text_of(messages)));
    return show(room, &best);
}
