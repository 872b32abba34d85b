#include "observe/restorer.h"

#include "base/json_edit.h"

enum {
    MAX_HELD_BYTES = 16 * KIB /* far more than either member */
};

void restorer_init(struct restorer *restorer, const struct undo_list *undo,
                   const struct record *record)
{
    /* The ceiling is never reached: the buffer holds one read, and what was held back. */
    *restorer = (struct restorer){.undo = undo, .record = record, .bytes = BUF(GIB)};
}

void restorer_fini(struct restorer *restorer)
{
    buf_fini(&restorer->bytes);
}

static void hold_from(struct restorer *restorer, size_t at)
{
    restorer->is_holding = true;
    restorer->held_at = at;
}

static void stop_holding(struct restorer *restorer)
{
    restorer->is_holding = false;
    restorer->member_name = NULL;
}

static struct text held_until(const struct restorer *restorer, size_t at)
{
    return (struct text){restorer->bytes.data + restorer->held_at, at - restorer->held_at};
}

static void read_name(struct restorer *restorer, size_t colon_at)
{
    struct text held = held_until(restorer, colon_at);
    struct text name = text_trim(text_after(held, held.len && held.data[0] == ','));
    restorer->is_in_wrapper =
        text_is(name, "\"message\"") || text_is(name, "\"delta\"") || text_is(name, "\"response\"");
    restorer->value_offset = held.len + 1;
    if (text_is(name, "\"usage\""))
        restorer->member_name = "usage";
    else if (text_is(name, "\"metrics\""))
        restorer->member_name = "metrics";
    else
        stop_holding(restorer);
}

/* Applies the undo functions to the held member, which ends at `end`. Returns its new end. */
static size_t edit_member(struct restorer *restorer, size_t end, bool is_streamed)
{
    struct text whole = held_until(restorer, end);
    struct text value = text_trim(text_after(whole, restorer->value_offset));
    struct reply_member member = {restorer->member_name, BUF(MIB), is_streamed, restorer->record};
    stop_holding(restorer);
    if (whole.len > MAX_HELD_BYTES || !value.len)
        return end;

    buf_add(&member.value, value);
    for (size_t i = 0; i < restorer->undo->count; i++)
        restorer->undo->functions[i](&member);
    size_t bytes_after = restorer->bytes.len - end;
    if (member.value.len)
        buf_replace(&restorer->bytes, value, buf_text(&member.value));
    else if (whole.data[0] == ',')
        buf_replace(&restorer->bytes, whole, TEXT(""));
    else /* no engine puts it first, where the comma after it would have to go too */
        buf_replace(&restorer->bytes, value, TEXT("null"));
    buf_fail(&restorer->bytes, member.value.error);
    buf_fini(&member.value);
    return restorer->bytes.len - bytes_after;
}

static void enter(struct restorer *restorer, size_t at)
{
    bool is_wanted =
        restorer->depth == 0 ||
        (restorer->depth == 1 && restorer->watched_depth == 1 && restorer->is_in_wrapper);
    restorer->depth++;
    if (is_wanted && restorer->bytes.data[at] == '{') {
        restorer->watched_depth = restorer->depth;
        hold_from(restorer, at + 1);
    }
}

/* Handles the comma or closing bracket at `at`. Returns its position after any edit. */
static size_t end_value(struct restorer *restorer, size_t at, bool is_streamed)
{
    bool is_comma = restorer->bytes.data[at] == ',';
    if (restorer->depth == restorer->watched_depth) {
        if (restorer->member_name)
            at = edit_member(restorer, at, is_streamed);
        if (is_comma) {
            hold_from(restorer, at);
        } else {
            stop_holding(restorer);
            restorer->watched_depth--;
        }
    }
    if (!is_comma)
        restorer->depth--;
    return at;
}

static const bool is_syntax[UINT8_MAX + 1] = {
    ['\n'] = true, ['"'] = true, ['\\'] = true, [','] = true, [':'] = true,
    ['['] = true,  [']'] = true, ['{'] = true,  ['}'] = true,
};

static void scan(struct restorer *restorer, size_t at, bool is_streamed)
{
    for (; at < restorer->bytes.len; at++) {
        char c = restorer->bytes.data[at];
        if (!is_syntax[(uint8_t)c] && !restorer->is_escaped)
            continue;
        if (c == '\n' && is_streamed) { /* an event's JSON is on one line */
            restorer->depth = restorer->watched_depth = 0;
            restorer->is_in_string = restorer->is_escaped = false;
            stop_holding(restorer);
        } else if (restorer->is_in_string) {
            restorer->is_in_string = c != '"' || restorer->is_escaped;
            restorer->is_escaped = c == '\\' && !restorer->is_escaped;
        } else if (c == '{' || c == '[') {
            enter(restorer, at);
        } else if (!restorer->depth) {
            continue;
        } else if (c == '"') {
            restorer->is_in_string = true;
        } else if (c == ':' && restorer->is_holding && !restorer->member_name) {
            read_name(restorer, at);
        } else if (c == ',' || c == '}' || c == ']') {
            at = end_value(restorer, at, is_streamed);
        }
    }
}

/* Most reads of a stream are whole events with nothing to edit, and need no copy and no scan. */
static bool can_pass_as_it_is(const struct restorer *restorer, struct text bytes)
{
    if (restorer->depth || restorer->is_holding || !text_ends_with(bytes, TEXT("\n")))
        return false;
    return !restorer->bytes.error && !text_contains(bytes, TEXT("\"usage\"")) &&
           !text_contains(bytes, TEXT("\"metrics\""));
}

struct text restorer_pass(struct restorer *restorer, struct text bytes, bool is_streamed,
                          bool is_last)
{
    if (is_streamed && can_pass_as_it_is(restorer, bytes))
        return bytes;
    buf_consume(&restorer->bytes, restorer->held_at);
    restorer->held_at = 0;
    size_t scanned = restorer->bytes.len;
    buf_add(&restorer->bytes, bytes);
    scan(restorer, scanned, is_streamed);

    if (is_last || restorer->bytes.len - restorer->held_at > MAX_HELD_BYTES)
        stop_holding(restorer);
    if (!restorer->is_holding)
        restorer->held_at = restorer->bytes.len;
    if (!bytes.data || restorer->bytes.error)
        return NO_TEXT;
    return (struct text){buf_text(&restorer->bytes).data, restorer->held_at};
}
