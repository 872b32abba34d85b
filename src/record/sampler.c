#include "record/sampler.h"

enum {
    RANDOM_BYTES = 7,
    RANDOM_DIGITS = 2 * RANDOM_BYTES,
};

/* The value of `key` in a list such as a=1,b=2 or a:1;b:2; absent if there is none. */
static struct text find(struct text list, char separator, struct text key_and_mark)
{
    while (list.len) {
        struct text member = text_split(&list, separator);
        if (text_starts_with(member, key_and_mark))
            return text_after(member, key_and_mark.len);
    }
    return NO_TEXT;
}

static struct text find_ot(struct text tracestate)
{
    return find(tracestate, ',', TEXT("ot="));
}

/* The leading lowercase hex digits of a 56-bit number, or NO_THRESHOLD. */
static int64_t read_digits(struct text digits)
{
    int64_t number = 0;
    if (!digits.len || digits.len > RANDOM_DIGITS)
        return NO_THRESHOLD;
    for (size_t i = 0; i < RANDOM_DIGITS; i++) {
        int digit = i < digits.len ? digits.data[i] : '0';
        if ((digit < '0' || digit > '9') && (digit < 'a' || digit > 'f'))
            return NO_THRESHOLD;
        number = number << 4 | hex_digit_value((char)digit);
    }
    return number;
}

static int64_t randomness_of(const struct trace_id *id, struct text ot)
{
    struct text stated = find(ot, ';', TEXT("rv:"));
    int64_t randomness = stated.len == RANDOM_DIGITS ? read_digits(stated) : NO_THRESHOLD;
    if (randomness != NO_THRESHOLD)
        return randomness;
    randomness = 0;
    for (size_t i = sizeof(id->bytes) - RANDOM_BYTES; i < sizeof(id->bytes); i++)
        randomness = randomness << 8 | id->bytes[i];
    return randomness;
}

struct sampling_decision sampler_decide(const struct sampler *sampler, const struct trace_id *id,
                                        const struct trace_context *parent, struct text tracestate)
{
    struct text ot = find_ot(tracestate);
    int64_t randomness = randomness_of(id, ot);
    int64_t inherited = read_digits(find(ot, ';', TEXT("th:")));
    if (parent && sampler->follows_parent) {
        if (!(parent->flags & TRACE_FLAG_SAMPLED))
            return NOT_SAMPLED;
        /* A threshold that would have dropped this trace is not the one that kept it. */
        return (struct sampling_decision){true, randomness >= inherited ? inherited : NO_THRESHOLD};
    }
    int64_t threshold = (int64_t)((1 - sampler->ratio) * 0x1p56);
    if (randomness < threshold)
        return NOT_SAMPLED;
    /* A threshold of zero keeps every trace, and is stated only to replace the caller's. */
    return (struct sampling_decision){true, threshold || inherited != NO_THRESHOLD ? threshold
                                                                                   : NO_THRESHOLD};
}

/* The threshold in hex, without trailing zeros. */
static struct text spell(char digits[RANDOM_DIGITS], int64_t threshold)
{
    size_t len = 0;
    uint64_t rest = (uint64_t)threshold << 8;
    do {
        digits[len++] = "0123456789abcdef"[rest >> 60];
        rest <<= 4;
    } while (rest);
    return (struct text){digits, len};
}

/* The value of `ot` without its threshold, and then with the new one if that fits. */
static void write_ot(struct buf *value, struct text ot, int64_t threshold)
{
    char room[RANDOM_DIGITS];
    while (ot.len) {
        struct text field = text_split(&ot, ';');
        if (field.len && !text_starts_with(field, TEXT("th:"))) {
            buf_puts(value, value->len ? ";" : "");
            buf_add(value, field);
        }
    }
    struct text digits = threshold == NO_THRESHOLD ? NO_TEXT : spell(room, threshold);
    if (digits.len && value->len + strlen(";th:") + digits.len <= MAX_TRACESTATE_VALUE_BYTES) {
        buf_puts(value, value->len ? ";th:" : "th:");
        buf_add(value, digits);
    }
}

void tracestate_set_threshold(struct buf *out, struct text tracestate, int64_t threshold)
{
    struct text ot = find_ot(tracestate), stated = find(ot, ';', TEXT("th:"));
    if (threshold == NO_THRESHOLD ? !stated.data : read_digits(stated) == threshold) {
        buf_add(out, tracestate);
        return;
    }
    /* A changed member goes first, and a full list loses its last. */
    struct buf value = BUF(MAX_TRACESTATE_VALUE_BYTES);
    write_ot(&value, ot, threshold);
    while (value.len && value.data[value.len - 1] == ' ') /* a member may not end in one */
        value.len--;
    int members = value.len > 0;
    buf_puts(out, members ? "ot=" : "");
    buf_add(out, buf_text(&value));
    while (tracestate.len && members < MAX_TRACESTATE_MEMBERS) {
        struct text member = text_split(&tracestate, ',');
        if (!text_starts_with(member, TEXT("ot="))) {
            buf_puts(out, members++ ? "," : "");
            buf_add(out, member);
        }
    }
    buf_fail(out, value.error);
    buf_fini(&value);
}
