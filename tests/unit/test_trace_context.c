#include "record/baggage.h"
#include "record/trace_context.h"
#include "unit.h"

#define TRACE "0af7651916cd43dd8448eb211c80319c"
#define SPAN "b7ad6b7169203331"
#define IDS "-" TRACE "-" SPAN "-"

TEST(valid_traceparent_goes_on_as_version_00_with_known_flags)
{
    static const char *const cases[][2] = {
        {"00" IDS "00", "00" IDS "00"},
        {"00" IDS "01", "00" IDS "01"},
        {"00" IDS "02", "00" IDS "02"},
        {"00" IDS "ff", "00" IDS "03"},
        {" \t00" IDS "01\t ", "00" IDS "01"},
        {"cc" IDS "01", "00" IDS "01"},
        {"fe" IDS "09-What-Comes", "00" IDS "01"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct trace_context context;
        char formatted[TRACEPARENT_BYTES + 1] = {0};
        assert_true(traceparent_parse(&context, text_of(cases[i][0])));
        traceparent_format(&context, formatted);
        assert_string_equal(formatted, cases[i][1]);
    }
}

TEST(invalid_traceparent_is_refused)
{
    static const char *const invalid[] = {
        "ff" IDS "01",
        "000" IDS "01",
        "00" IDS "001",
        "00" IDS "01-",
        "00" IDS "01-later",
        "cc" IDS "01.later",
        "00-00000000000000000000000000000000-" SPAN "-01",
        "00-" TRACE "-0000000000000000-01",
        "00-" TRACE "0-" SPAN "-01",
        "00-" TRACE "-" SPAN "0-01",
        "00" IDS "01,00" IDS "01",
    };
    struct trace_context context;
    for (size_t i = 0; i < ARRAY_COUNT(invalid); i++)
        assert_false(traceparent_parse(&context, text_of(invalid[i])));
}

TEST(traceparent_cut_or_spoiled_at_any_place_is_refused)
{
    struct trace_context context;
    for (size_t at = 0; at < TRACEPARENT_BYTES; at++) {
        char header[] = "00" IDS "01";
        assert_false(traceparent_parse(&context, (struct text){header, at}));
        for (const char *wrong = "AFg. \xff"; *wrong; wrong++) {
            header[at] = *wrong;
            assert_false(traceparent_parse(&context, text_of(header)));
        }
    }
}

static void assert_cleaned(const char *list, const char *expected)
{
    struct buf out = BUF(GIB);
    tracestate_clean(&out, text_of(list));
    assert_text(buf_text(&out), expected);
    buf_fini(&out);
}

TEST(tracestate_keeps_order_and_loses_padding)
{
    assert_cleaned("", "");
    assert_cleaned(" b=1 \t,, ,a= x y,", "b=1,a= x y");
    assert_cleaned("0a_-*/@z@=!~", "0a_-*/@z@=!~");
}

TEST(one_malformed_member_drops_tracestate)
{
    static const char *const lists[] = {"a=1,B=2",    "a=1,b",    "a=1,b=",     "a=1,=2",
                                        "a=1,b=2=3",  "a=1,@b=2", "a=1,b =2",   "a=1,b.c=2",
                                        "a=1,b=\x7f", "a=1,b=é",  "a=1,b=2\t3", "a=1,b=2\r\nc: d"};
    for (size_t i = 0; i < ARRAY_COUNT(lists); i++)
        assert_cleaned(lists[i], "");
}

TEST(tracestate_limits_are_exact)
{
    for (size_t excess = 0; excess <= 1; excess++) {
        struct buf members = BUF(GIB), key = BUF(GIB), value = BUF(GIB);
        for (size_t i = 0; i < 32 + excess; i++)
            buf_printf(&members, "%sk%zu=v", i ? "," : "", i);
        add_repeated(&key, "k", 256 + excess);
        buf_puts(&key, "=v");
        buf_puts(&value, "k=");
        add_repeated(&value, "v", 256 + excess);
        char *lists[] = {buf_take(&members), buf_take(&key), buf_take(&value)};
        for (size_t i = 0; i < ARRAY_COUNT(lists); i++) {
            assert_cleaned(lists[i], excess ? "" : lists[i]);
            free(lists[i]);
        }
    }
}

TEST(baggage_entry_is_found_by_its_whole_key)
{
    struct buf out = BUF(GIB);
    assert_false(baggage_find(&out, TEXT("my.id=1,ID=2,a=3;id=4,id"), TEXT("id")));
    assert_true(baggage_find(&out, TEXT("a=1, id = x%20%C3%a9+=%zz%4 ;p=1,id=2"), TEXT("id")));
    assert_text(buf_text(&out), "x é+=%zz%4");
    buf_fini(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(valid_traceparent_goes_on_as_version_00_with_known_flags),
        cmocka_unit_test(invalid_traceparent_is_refused),
        cmocka_unit_test(traceparent_cut_or_spoiled_at_any_place_is_refused),
        cmocka_unit_test(tracestate_keeps_order_and_loses_padding),
        cmocka_unit_test(one_malformed_member_drops_tracestate),
        cmocka_unit_test(tracestate_limits_are_exact),
        cmocka_unit_test(baggage_entry_is_found_by_its_whole_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
