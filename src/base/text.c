#include "base/text.h"

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

struct text text_trim(struct text text)
{
    while (text.len && is_blank(text.data[0]))
        text = text_after(text, 1);
    while (text.len && is_blank(text.data[text.len - 1]))
        text.len--;
    return text;
}

struct text text_split(struct text *rest, char separator)
{
    struct text first = *rest;
    const char *found = first.len ? memchr(first.data, separator, first.len) : NULL;
    if (!found) {
        *rest = NO_TEXT;
        return first;
    }
    first.len = (size_t)(found - first.data);
    *rest = text_after(*rest, first.len + 1);
    return first;
}

static bool is_continuation(char c)
{
    return ((unsigned char)c & 0xc0) == 0x80;
}

struct text text_last_word(struct text text)
{
    const char *space = text.len ? memrchr(text.data, ' ', text.len) : NULL;
    return space ? text_after(text, (size_t)(space + 1 - text.data)) : text;
}

struct text text_clip(struct text text, size_t max_bytes)
{
    if (text.len <= max_bytes)
        return text;
    text.len = max_bytes;
    for (int step = 0; step < 3 && text.len && is_continuation(text.data[text.len]); step++)
        text.len--;
    return text;
}

bool text_list_has(struct text list, struct text token)
{
    while (list.data) {
        if (text_equals_nocase(text_trim(text_split(&list, ',')), token))
            return true;
    }
    return false;
}

bool text_to_int(struct text text, int64_t *value)
{
    bool negative = text.len && text.data[0] == '-';
    text = text_after(text, negative);
    int64_t sum = 0;
    for (size_t i = 0; i < text.len; i++) {
        int digit = text.data[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, digit, &sum))
            return false;
    }
    if (text.len)
        *value = negative ? -sum : sum;
    return text.len > 0;
}

size_t text_char_len(struct text text)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    if (!text.len)
        return 0;
    unsigned lead = bytes[0];
    if (lead < 0x80)
        return 1;
    size_t len = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc2 || lead > 0xf4 || text.len < len)
        return 0;
    /* The second byte's range excludes overlong forms, surrogates and values past U+10FFFF. */
    unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (bytes[1] < low || bytes[1] > high)
        return 0;
    for (size_t i = 2; i < len; i++) {
        if (!is_continuation(text.data[i]))
            return 0;
    }
    return len;
}

size_t text_utf8_len(struct text text)
{
    size_t at = 0;
    while (at < text.len) {
        uint64_t word = UINT64_MAX;
        if (text.len - at >= sizeof(word))
            memcpy(&word, text.data + at, sizeof(word));
        if (!(word & UINT64_C(0x8080808080808080))) {
            at += sizeof(word);
            continue;
        }
        size_t len = (signed char)text.data[at] >= 0 ? 1 : text_char_len(text_after(text, at));
        if (!len)
            break;
        at += len;
    }
    return at;
}

int hex_digit_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    int lower = digit | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

void hex_encode(char *digits, const uint8_t *bytes, size_t count)
{
#define ROW(high)                                                                                  \
    high "0" high "1" high "2" high "3" high "4" high "5" high "6" high "7" high "8" high "9" high \
         "a" high "b" high "c" high "d" high "e" high "f"
    static const char pairs[] = ROW("0") ROW("1") ROW("2") ROW("3") ROW("4") ROW("5") ROW("6")
        ROW("7") ROW("8") ROW("9") ROW("a") ROW("b") ROW("c") ROW("d") ROW("e") ROW("f");
    for (size_t i = 0; i < count; i++)
        memcpy(digits + 2 * i, pairs + 2 * bytes[i], 2);
}

bool hex_decode(uint8_t *bytes, size_t count, struct text digits)
{
    if (digits.len != 2 * count)
        return false;
    for (size_t i = 0; i < count; i++) {
        int high = hex_digit_value(digits.data[2 * i]);
        int low = hex_digit_value(digits.data[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        bytes[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}
