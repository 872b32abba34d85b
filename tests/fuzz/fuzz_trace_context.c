/* traceparent, tracestate and baggage, each read from the same bytes. */
#include "record/baggage.h"
#include "record/sampler.h"
#include "target.h"

#define LOWER_HEX "0123456789abcdef"
#define KEY_START "abcdefghijklmnopqrstuvwxyz0123456789"

static bool consists_of(const char *bytes, size_t count, const char *alphabet)
{
    for (size_t i = 0; i < count; i++) {
        if (!bytes[i] || !strchr(alphabet, bytes[i]))
            return false;
    }
    return true;
}

/* By position, as the specification describes it. */
static bool is_traceparent(struct text header)
{
    const char *at = header.data;
    if (header.len < TRACEPARENT_BYTES || at[2] != '-' || at[35] != '-' || at[52] != '-')
        return false;
    if (header.len > TRACEPARENT_BYTES && (consists_of(at, 2, "0") || at[55] != '-'))
        return false;
    return consists_of(at, 2, LOWER_HEX) && !consists_of(at, 2, "f") &&
           consists_of(at + 3, 32, LOWER_HEX) && !consists_of(at + 3, 32, "0") &&
           consists_of(at + 36, 16, LOWER_HEX) && !consists_of(at + 36, 16, "0") &&
           consists_of(at + 53, 2, LOWER_HEX);
}

static void check_traceparent(struct text input)
{
    struct trace_context context;
    struct text header = text_trim(input);
    REQUIRE(traceparent_parse(&context, input) == is_traceparent(header));
    if (!is_traceparent(header))
        return;
    char formatted[TRACEPARENT_BYTES];
    traceparent_format(&context, formatted);
    REQUIRE(memcmp(formatted, "00", 2) == 0 && memcmp(formatted + 2, header.data + 2, 51) == 0);
    REQUIRE(formatted[53] == '0' && formatted[54] == '0' + hex_digit_value(header.data[54]) % 4);
}

static bool is_tracestate_member(struct text value)
{
    struct text key = text_split(&value, '=');
    for (size_t i = 0; i < value.len; i++) {
        if ((uint8_t)value.data[i] < 0x20 || (uint8_t)value.data[i] > 0x7e || value.data[i] == '=')
            return false;
    }
    return key.len >= 1 && key.len <= 256 && value.len >= 1 && value.len <= 256 &&
           consists_of(key.data, 1, KEY_START) && consists_of(key.data, key.len, KEY_START "_-*/@");
}

static void check_tracestate(struct text input)
{
    struct buf cleaned = BUF(GIB), expected = BUF(GIB);
    size_t count = 0;
    bool valid = true;
    for (struct text rest = input; rest.len;) {
        struct text member = text_trim(text_split(&rest, ','));
        if (member.len) {
            valid &= is_tracestate_member(member);
            buf_puts(&expected, count++ ? "," : "");
            buf_add(&expected, member);
        }
    }
    tracestate_clean(&cleaned, input);
    REQUIRE(text_equals(buf_text(&cleaned), valid && count <= 32 ? buf_text(&expected) : NO_TEXT));
    buf_fini(&cleaned);
    buf_fini(&expected);
}

/* Whatever the caller sent, what goes on is well formed, and states our threshold or none. */
static void check_threshold(struct text input)
{
    struct buf cleaned = BUF(MIB), stamped = BUF(MIB), again = BUF(MIB);
    struct trace_context parent = {.flags = TRACE_FLAG_SAMPLED};
    memset(&parent.trace_id, 0xff, sizeof(parent.trace_id));
    tracestate_clean(&cleaned, input);
    struct sampling_decision ours = sampler_decide(&(struct sampler){false, 0.25}, &parent.trace_id,
                                                   &parent, buf_text(&cleaned));
    tracestate_set_threshold(&stamped, buf_text(&cleaned), ours.threshold);
    tracestate_clean(&again, buf_text(&stamped));
    REQUIRE(!stamped.error && text_equals(buf_text(&again), buf_text(&stamped)));
    struct sampling_decision next =
        sampler_decide(&(struct sampler){true, 0}, &parent.trace_id, &parent, buf_text(&stamped));
    REQUIRE(next.threshold == ours.threshold || next.threshold == NO_THRESHOLD);
    buf_fini(&cleaned);
    buf_fini(&stamped);
    buf_fini(&again);
}

static void check_baggage(struct text input)
{
    struct buf baggage = BUF(GIB), found = BUF(GIB);
    if (baggage_find(&found, input, TEXT("session.id")))
        REQUIRE(memmem(input.data, input.len, "session.id", 10) && found.len < input.len);
    else
        REQUIRE(found.len == 0);

    /* Any bytes come back from being encoded into an entry. */
    buf_puts(&baggage, "session=1;session.id=2, session.id = ");
    for (size_t i = 0; i < input.len; i++) {
        buf_putc(&baggage, '%');
        buf_add_hex(&baggage, (const uint8_t *)input.data + i, 1);
    }
    buf_puts(&baggage, " ;property,other=3");
    buf_clear(&found);
    REQUIRE(baggage_find(&found, buf_text(&baggage), TEXT("session.id")));
    REQUIRE(text_equals(buf_text(&found), input));
    buf_fini(&baggage);
    buf_fini(&found);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_traceparent(input_of(data, size));
    check_tracestate(input_of(data, size));
    check_threshold(input_of(data, size));
    check_baggage(input_of(data, size));
    return 0;
}
