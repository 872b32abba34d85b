/* The skimmer, the writer, the condenser and the usage splice. */
#include "base/emit.h"
#include "json_checks.h"
#include "observe/request.h"
#include "unit.h"

enum {
    ROUNDS = 2000
};

static void add_space(struct buf *out, struct dice *dice)
{
    static const char *const spaces[] = {"", "", "", " ", "\n", "\r\t "};
    buf_puts(out, DICE_PICK(dice, spaces));
}

static void add_string(struct buf *out, struct dice *dice)
{
    static const char *const pieces[] = {
        "a",  "longer than a word", "\\\"",    "\\\\",    "\\/", "\\b\\f\\n\\r\\t", "é", "😀",
        "]}", "\\ud83d\\uDE00",     "\\u0000", "\\u20ac", "[{,:"};
    buf_putc(out, '"');
    for (size_t count = dice_below(dice, 7); count; count--)
        buf_puts(out, DICE_PICK(dice, pieces));
    buf_putc(out, '"');
}

static void add_value(struct buf *out, struct dice *dice, int depth_left);

static void add_container(struct buf *out, struct dice *dice, bool is_object, int depth_left)
{
    static const char *const keys[] = {"a",
                                       "",
                                       "\\u0061",
                                       "\\\"",
                                       "stream_options",
                                       "stream\\u005foptions",
                                       "include_usage",
                                       "continuous_usage_stats"};
    buf_putc(out, is_object ? '{' : '[');
    for (size_t count = dice_below(dice, 5); count; count--) {
        add_space(out, dice);
        if (is_object) {
            buf_printf(out, "\"%s\"", DICE_PICK(dice, keys));
            add_space(out, dice);
            buf_putc(out, ':');
        }
        add_value(out, dice, depth_left - 1);
        buf_puts(out, count > 1 ? "," : "");
    }
    add_space(out, dice);
    buf_putc(out, is_object ? '}' : ']');
}

static void add_value(struct buf *out, struct dice *dice, int depth_left)
{
    static const char *const scalars[] = {
        "null", "true", "false", "0",    "-0",     "17",
        "-3",   "2.5",  "1E3",   "1e-2", "4.0e+1", "123456789012345678901234567890"};
    add_space(out, dice);
    size_t kind = dice_below(dice, depth_left ? 6 : 3);
    if (kind == 0)
        add_string(out, dice);
    else if (kind < 3)
        buf_puts(out, DICE_PICK(dice, scalars));
    else
        add_container(out, dice, kind > 3, depth_left);
    add_space(out, dice);
}

static void check_all(struct text document, struct dice *dice)
{
    check_skimmer(document);
    check_writer(document);
    check_usage_splice(document);
    check_condenser(document, dice_below(dice, 32), (struct splits){.max_bytes = 5, .dice = *dice});
}

TEST(generated_documents_agree_with_jansson)
{
    struct dice dice = {1};
    struct buf document = BUF(GIB);
    for (int round = 0; round < ROUNDS; round++) {
        buf_clear(&document);
        add_value(&document, &dice, round % 10);
        json_t *valid = parse_json(buf_text(&document));
        assert_non_null(valid);
        json_decref(valid);
        check_all(buf_text(&document), &dice);

        document.data[dice_below(&dice, document.len)] = (char)dice_bits(&dice);
        check_all(buf_text(&document), &dice);
    }
    buf_fini(&document);
}

TEST(malformed_object_has_no_fields)
{
    static const char *const malformed[] = {
        "",           "[1]",        "{\"a\":1",    "{\"a\":1,}",    "{\"a\":1 \"b\":2}",
        "{\"a\":1}x", "{\"a\" 1}",  "{\"a\":1.}",  "{\"a\":1,2:3}", "{\"a\":\"x\\\"}",
        "{\"a\":-}",  "{\"a\":[1}", "{\"a\":tru}",
    };
    for (size_t i = 0; i < ARRAY_COUNT(malformed); i++) {
        struct text a;
        assert_false(SKIM_FIELDS(text_of(malformed[i]), SKIM(a)));
        assert_null(a.data);
    }
}

TEST(remembering_the_order_of_keys_changes_no_result)
{
    static const char *const members[] = {
        "\"a\":1",       "\"a\": null",
        "\"b\":[2]",     "\"ab\":3",
        "\"\\u0061\":4", "\"a\":",
        "\"b\"",         "",
        " \"b\" :5 ",    "\"a_key_that_is_too_long_to_remember\":6"};
    struct skim_order order = {0};
    struct dice dice = {3};
    for (int trial = 0; trial < 20000; trial++) {
        struct buf line = BUF(MIB);
        buf_putc(&line, '{');
        add_repeated(&line, "\"c\":0,", trial % 100 < 5 ? 78 : 0);
        for (size_t left = dice_below(&dice, 4); left; left--)
            buf_printf(&line, "%s%s", DICE_PICK(&dice, members), left > 1 ? "," : "");
        buf_putc(&line, '}');
        line.len -= dice_below(&dice, 8) ? 0 : dice_below(&dice, line.len);
        struct text a, b, found[2];
        const struct skim_field fields[] = {SKIM_AS("a", found[0]), SKIM_AS("b", found[1])};
        assert_int_equal(skim_fields_in_order(buf_text(&line), fields, 2, &order),
                         SKIM_FIELDS(buf_text(&line), SKIM(a), SKIM(b)));
        assert_true(found[0].data == a.data && found[0].len == a.len);
        assert_true(found[1].data == b.data && found[1].len == b.len);
        buf_fini(&line);
    }
}

TEST(decimals_are_read_as_strtod_reads_them_and_written_to_read_back)
{
    struct dice dice = {4};
    for (int trial = 0; trial < 20000; trial++) {
        struct buf in = BUF(KIB), out = BUF(KIB);
        for (size_t left = 1 + dice_below(&dice, 22), point = dice_below(&dice, 22); left--;)
            buf_printf(&in, left && left == point ? "%zu." : "%zu", dice_below(&dice, 10));
        double number, expected = strtod(buf_string(&in), NULL);
        assert_true(skim_number(buf_text(&in), &number) && number == expected);
        emit_double(&out, number);
        assert_true(strtod(buf_string(&out), NULL) == expected);
        buf_fini(&in);
        buf_fini(&out);
    }
    assert_true(skim_nanoseconds(TEXT("1767225600.000000001")) == INT64_C(1767225600000000001));
    assert_true(skim_nanoseconds(TEXT("1767225600000")) == -1);
}

TEST(skimmer_accepts_what_engines_send_and_jansson_refuses)
{
    struct text nan, low, lone, huge;
    assert_true(SKIM_FIELDS(
        TEXT("{\"nan\":NaN,\"low\":-Infinity,\"lone\":\"\\ud83dx\",\"huge\":1e999,\"c\":\"\xe2\"}"),
        SKIM(nan), SKIM(low), SKIM(lone), SKIM(huge)));
    double number;
    assert_false(skim_number(nan, &number) || skim_number(low, &number) ||
                 skim_number(huge, &number));
    assert_true(skim_string_is(lone, "\xef\xbf\xbdx"));
}

TEST(depth_of_a_million_is_stepped_over)
{
    struct buf deep = BUF(GIB);
    buf_puts(&deep, "{\"deep\":");
    add_repeated(&deep, "[", 1000000);
    add_repeated(&deep, "]", 1000000);
    buf_puts(&deep, ",\"after\":3}");
    assert_int_equal(skim_count(skim_member(buf_text(&deep), "after")), 3);
    buf_fini(&deep);
}

TEST(writer_replaces_each_byte_that_is_not_utf8)
{
    struct buf out = BUF(GIB);
    emit_string(&out, TEXT("\xc0\x80|\xed\xa0\x80|\xf5|é\0\xe2\x82"));
    emit_string(&out, NO_TEXT);
    assert_text(buf_text(&out),
                "\"\ufffd\ufffd|\ufffd\ufffd\ufffd|\ufffd|é\\u0000\ufffd\ufffd\"null");
    buf_fini(&out);
}

TEST(integers_and_seconds_are_exact)
{
    static const int64_t values[] = {0, 1, -1500000000, 100000000, INT64_MIN};
    struct buf out = BUF(GIB);
    for (size_t i = 0; i < ARRAY_COUNT(values); i++) {
        buf_add_int(&out, values[i]);
        buf_putc(&out, '=');
        buf_add_seconds(&out, values[i]);
        buf_putc(&out, ' ');
    }
    assert_text(buf_text(&out), "0=0.0 1=0.000000001 -1500000000=-1.5 100000000=0.1 "
                                "-9223372036854775808=-9223372036.854775808 ");
    buf_fini(&out);
}

TEST(condenser_never_cuts_inside_a_character)
{
    for (size_t limit = 0; limit < 40; limit++)
        check_condenser(TEXT("[\"a\\ud83d\\ude00é\\ud83d\\ude00😀\\n\"]"), limit,
                        (struct splits){0});
}

TEST(splice_leaves_every_other_byte_alone)
{
    static const char *const cases[][2] = {
        {" { } ", " {\"stream_options\":{\"include_usage\":true} } "},
        {"{\"t\": 1.10}", "{\"stream_options\":{\"include_usage\":true},\"t\": 1.10}"},
        {"{\"stream_options\": null}", "{\"stream_options\": {\"include_usage\":true}}"},
        {"{\"stream_options\":{}}", "{\"stream_options\":{\"include_usage\":true}}"},
        {"{\"stream_options\":{\"x\":1}}", "{\"stream_options\":{\"include_usage\":true,\"x\":1}}"},
        {"{\"stream_options\":{\"include_usage\":false}}",
         "{\"stream_options\":{\"include_usage\":true}}"},
        {"{\"stream_options\":{\"include_usage\":true}}", NULL},
        {"{\"stream_options\":{\"continuous_usage_stats\":true}}", NULL},
        {"{\"stream_options\":7}", NULL},
        {"{\"stream_options\":{\"include_usage\":0}}", NULL},
        {"{\"stream_options\":{\"Include_Usage\":true}}", NULL},
        {"{\"Stream_Options\":{\"include_usage\":true}}", NULL},
        {"{\"\\u017ftream_options\":{\"include_usage\":true}}", NULL},
        {"{\"stream_options\":{\"include_usage\":true},\"stream_options\":{}}", NULL},
        {"{\"stream\":true", NULL},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct buf body = BUF(GIB);
        buf_puts(&body, cases[i][0]);
        assert_int_equal(request_ask_for_usage(&body, NO_TEXT), cases[i][1] != NULL);
        assert_text(buf_text(&body), cases[i][cases[i][1] != NULL]);
        buf_fini(&body);
    }
}

/* Long enough for whole blocks to be stepped over, with the end at every offset in one. */
static void long_strings_of_escapes_agree_with_jansson(void **state)
{
    static const char *const pieces[] = {"\\\"", "\\\"", "\\\"", "a", "bcdefgh", "\\n"};
    struct dice dice = {7};
    (void)state;
    for (size_t round = 0; round < ROUNDS; round++) {
        struct buf document = BUF(GIB);
        buf_putc(&document, '[');
        for (int string = 0; string < 3; string++) {
            buf_putc(&document, '"');
            for (size_t count = dice_below(&dice, 150); count; count--)
                buf_puts(&document, dice_below(&dice, 40) ? DICE_PICK(&dice, pieces) : "\\\\");
            buf_puts(&document, dice_below(&dice, 2) ? "\"," : "\\\\\",");
        }
        document.data[document.len - 1] = ']';
        assert_int_equal(skim_length(buf_text(&document)), 3);
        check_skimmer(buf_text(&document));
        buf_fini(&document);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(generated_documents_agree_with_jansson),
        cmocka_unit_test(long_strings_of_escapes_agree_with_jansson),
        cmocka_unit_test(malformed_object_has_no_fields),
        cmocka_unit_test(remembering_the_order_of_keys_changes_no_result),
        cmocka_unit_test(decimals_are_read_as_strtod_reads_them_and_written_to_read_back),
        cmocka_unit_test(skimmer_accepts_what_engines_send_and_jansson_refuses),
        cmocka_unit_test(depth_of_a_million_is_stepped_over),
        cmocka_unit_test(writer_replaces_each_byte_that_is_not_utf8),
        cmocka_unit_test(integers_and_seconds_are_exact),
        cmocka_unit_test(condenser_never_cuts_inside_a_character),
        cmocka_unit_test(splice_leaves_every_other_byte_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
