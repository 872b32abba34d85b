#include "json_checks.h"

#include <math.h>

#include "base/emit.h"
#include "observe/condenser.h"
#include "observe/request.h"
#include "require.h"

enum {
    MAX_SKIMMED_NAME_BYTES = 63,
    MAX_SKIMMED_NUMBER_BYTES = 399,
    MAX_COMPARED_DEPTH = 16, /* skimming every level of a deep value is quadratic */
};

json_t *parse_json(struct text text)
{
    /* jansson overlooks a NUL byte that follows a number or a word. */
    if (!text.len || memchr(text.data, '\0', text.len))
        return NULL;
    return json_loadb(text.data, text.len,
                      JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
}

struct text text_of_json(const json_t *string)
{
    return (struct text){json_string_value(string), json_string_length(string)};
}

static bool spells(struct text spelling, const json_t *expected)
{
    json_t *parsed = parse_json(spelling);
    bool equal = json_equal(parsed, expected);
    json_decref(parsed);
    return equal;
}

static void compare_string(struct text value, struct text expected)
{
    struct buf decoded = BUF(GIB);
    REQUIRE(skim_append(&decoded, value, expected.len));
    REQUIRE(text_equals(buf_text(&decoded), expected));
    REQUIRE(skim_has_content(value) == (expected.len > 0));
    if (expected.len <= MAX_SKIMMED_NAME_BYTES && strlen(expected.data) == expected.len)
        REQUIRE(skim_string_is(value, expected.data));

    buf_clear(&decoded);
    REQUIRE(skim_append(&decoded, value, expected.len / 2) == !expected.len);
    REQUIRE(text_equals(buf_text(&decoded), text_clip(expected, expected.len / 2)));
    buf_fini(&decoded);
}

static void compare_number(struct text value, double expected)
{
    double number;
    if (value.len > MAX_SKIMMED_NUMBER_BYTES)
        return;
    REQUIRE(skim_number(value, &number) && number == expected);
    bool is_count = expected >= 0 && expected == floor(expected);
    /* At 2^53 itself, the double may have been rounded. */
    if (expected != 0x1p53)
        REQUIRE(skim_count(value) == (is_count && expected < 0x1p53 ? (int64_t)expected : -1));
}

static void compare_value(struct text value, json_t *expected, int depth);

static void compare_array(struct text array, json_t *expected, int depth)
{
    struct skim_cursor cursor = skim_array(array);
    struct text element;
    size_t count = 0;
    while (skim_next_element(&cursor, &element))
        compare_value(element, json_array_get(expected, count++), depth + 1);
    REQUIRE(!cursor.failed && count == json_array_size(expected) && count == skim_length(array));
    REQUIRE(skim_has_content(array) == (count > 0));
}

static void compare_object(struct text object, json_t *expected, int depth)
{
    json_t *members = json_object();
    struct skim_cursor cursor = skim_object(object);
    struct text key, value;
    while (skim_next_member(&cursor, &key, &value)) {
        json_t *name = parse_json(key);
        REQUIRE(json_object_set_new(members, json_string_value(name), parse_json(value)) == 0);
        json_decref(name);
    }
    REQUIRE(!cursor.failed && json_equal(members, expected));
    REQUIRE(skim_has_content(object) == (json_object_size(expected) > 0));
    json_decref(members);

    const char *name;
    json_t *member;
    json_object_foreach(expected, name, member) {
        if (json_is_null(member) && strlen(name) <= MAX_SKIMMED_NAME_BYTES)
            REQUIRE(!skim_member(object, name).data);
        else if (strlen(name) <= MAX_SKIMMED_NAME_BYTES)
            compare_value(skim_member(object, name), member, depth + 1);
    }
}

static void compare_value(struct text value, json_t *expected, int depth)
{
    REQUIRE(expected && value.data);
    REQUIRE(skim_is_true(value) == json_is_true(expected));
    REQUIRE(skim_is_string(value) == json_is_string(expected));
    if (json_is_string(expected))
        compare_string(value, text_of_json(expected));
    else if (json_is_real(expected))
        compare_number(value, json_real_value(expected));
    else if (json_is_array(expected) && depth < MAX_COMPARED_DEPTH)
        compare_array(value, expected, depth);
    else if (json_is_object(expected) && depth < MAX_COMPARED_DEPTH)
        compare_object(value, expected, depth);
    else
        REQUIRE(spells(value, expected));
}

/* Whatever the bytes, values lie inside them, in order, and decoding keeps to its limit. */
static void walk_any(struct text input, int depth)
{
    struct skim_cursor members = skim_object(input), elements = skim_array(input);
    struct text key, value;
    const char *reached = input.data;
    while (skim_next_member(&members, &key, &value) || skim_next_element(&elements, &value)) {
        REQUIRE(value.len && value.data > reached);
        reached = value.data + value.len - 1;
        REQUIRE(reached < input.data + input.len);
        char decoded[7];
        REQUIRE(skim_decode(value, decoded, sizeof(decoded)) <= sizeof(decoded));
        REQUIRE(skim_count(value) >= -1);
        if (depth < MAX_COMPARED_DEPTH)
            walk_any(value, depth + 1);
    }
}

void check_skimmer(struct text input)
{
    walk_any(input, 0);
    json_t *expected = parse_json(input);
    if (expected)
        compare_value(text_trim(input), expected, 0);
    json_decref(expected);
}

void check_writer(struct text input)
{
    struct buf out = BUF(GIB);
    emit_string(&out, input);
    json_t *written = parse_json(buf_text(&out));
    json_t *if_utf8 = json_stringn(input.data, input.len);
    REQUIRE(json_is_string(written));
    if (if_utf8)
        REQUIRE(json_equal(written, if_utf8));
    else
        REQUIRE(memmem(out.data, out.len, "\xef\xbf\xbd", 3));
    json_decref(if_utf8);
    json_decref(written);

    double number = 0;
    memcpy(&number, input.data, input.len < sizeof(number) ? input.len : sizeof(number));
    buf_clear(&out);
    emit_double(&out, number);
    json_t *expected = isfinite(number) ? json_real(number) : json_null();
    REQUIRE(spells(buf_text(&out), expected));
    json_decref(expected);
    buf_fini(&out);
}

/* Strings and arrays may have lost their ends, and containers past the depth their contents. */
static void require_abridged(json_t *kept, json_t *whole, size_t max_string_bytes, int depth)
{
    const size_t max_escape_bytes = 6;
    const char *name;
    json_t *member;
    size_t index;
    REQUIRE(kept && whole && json_typeof(kept) == json_typeof(whole));
    if (json_is_string(kept)) {
        REQUIRE(text_starts_with(text_of_json(whole), text_of_json(kept)));
        REQUIRE(json_equal(kept, whole) ||
                json_string_length(kept) >= max_string_bytes / max_escape_bytes);
    } else if (json_is_array(kept)) {
        REQUIRE(depth > CONDENSED_DEPTH || json_array_size(kept) >= 16 ||
                json_array_size(kept) == json_array_size(whole));
        json_array_foreach(kept, index, member)
            require_abridged(member, json_array_get(whole, index), max_string_bytes, depth + 1);
    } else if (json_is_object(kept)) {
        json_object_foreach(whole, name, member) {
            /* A longer key may have been cut, and so become another. */
            if (depth <= CONDENSED_DEPTH && strlen(name) < max_string_bytes / max_escape_bytes)
                require_abridged(json_object_get(kept, name), member, max_string_bytes, depth + 1);
        }
    } else {
        REQUIRE(json_equal(kept, whole));
    }
}

static struct condenser condense(struct text input, size_t max_string_bytes, struct splits splits)
{
    struct condenser condenser;
    struct text read;
    condenser_init(&condenser, max_string_bytes);
    condenser.condensing = true; /* spares 128 KiB of padding */
    for (struct reads reads = {.rest = input, .splits = splits}; reads_next(&reads, &read);)
        condenser_add(&condenser, read);
    return condenser;
}

void check_condenser(struct text input, size_t max_string_bytes, struct splits splits)
{
    struct condenser at_once = condense(input, max_string_bytes, (struct splits){0});
    struct condenser in_pieces = condense(input, max_string_bytes, splits);
    REQUIRE(text_equals(condenser_text(&at_once), condenser_text(&in_pieces)));
    REQUIRE(at_once.kept.len <= input.len);

    json_t *whole = parse_json(input), *kept = parse_json(condenser_text(&at_once));
    if (whole)
        require_abridged(kept, whole, max_string_bytes, 1);
    json_decref(whole);
    json_decref(kept);
    condenser_fini(&at_once);
    condenser_fini(&in_pieces);
}

enum {
    MAX_FALSE_BYTES = 64 /* a long spelling of zero */
};

static bool is_off(const json_t *flag)
{
    return !flag || json_is_null(flag) || json_is_false(flag);
}

static bool has_lookalike(json_t *object, const char *name)
{
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        bool is_ascii = true;
        for (const char *c = key; *c; c++)
            is_ascii &= (unsigned char)*c < 0x80;
        if (!is_ascii || (strcasecmp(key, name) == 0 && strcmp(key, name) != 0))
            return true;
    }
    return false;
}

/* With a repeated or a similar key, the splice may be declined. */
static bool may_go_either_way(struct text input, json_t *request)
{
    json_t *strict = json_loadb(input.data, input.len, JSON_REJECT_DUPLICATES, NULL);
    json_decref(strict);
    return !strict || has_lookalike(request, "stream_options") ||
           has_lookalike(json_object_get(request, "stream_options"), "include_usage");
}

/* Makes the change that the splice should; false if there is none to make. */
static bool set_include_usage(json_t *request)
{
    json_t *options = json_object_get(request, "stream_options");
    if (!options || json_is_null(options))
        return json_object_set_new(request, "stream_options",
                                   json_pack("{sb}", "include_usage", true)) == 0;
    json_t *flag = json_object_get(options, "include_usage");
    if (!is_off(flag) || !is_off(json_object_get(options, "continuous_usage_stats")))
        return false;
    return json_object_set_new(options, "include_usage", json_true()) == 0;
}

/* How many bytes of `before` are in neither the start nor the end that it shares with `after`. */
static size_t count_replaced(struct text before, struct text after)
{
    size_t start = 0, end = 0;
    while (start < before.len && before.data[start] == after.data[start])
        start++;
    while (start + end < before.len &&
           before.data[before.len - 1 - end] == after.data[after.len - 1 - end])
        end++;
    return before.len - start - end;
}

void check_usage_splice(struct text input)
{
    struct buf body = BUF(GIB);
    buf_add(&body, input);
    bool changed = request_ask_for_usage(&body, skim_member(buf_text(&body), "messages"));
    REQUIRE(changed != text_equals(buf_text(&body), input));
    /* "true" is a byte shorter than "false". */
    REQUIRE(body.len + 1 >= input.len && count_replaced(input, buf_text(&body)) <= MAX_FALSE_BYTES);

    json_t *expected = parse_json(input);
    if (expected && (changed || !may_go_either_way(input, expected))) {
        REQUIRE(changed == set_include_usage(expected));
        REQUIRE(spells(buf_text(&body), expected));
    }
    REQUIRE(!request_ask_for_usage(&body, NO_TEXT));
    json_decref(expected);
    buf_fini(&body);
}
