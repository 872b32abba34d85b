#include "base/shell.h"

static bool is_plain(const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
    return word[0] && !word[strspn(word, plain)];
}

/* The length of the first character, or 0 if a terminal would not show it as it is. */
static size_t printable_len(struct text text)
{
    unsigned char first = (unsigned char)text.data[0];
    size_t len = text_char_len(text);
    bool is_c1_control = len == 2 && first == 0xc2 && (unsigned char)text.data[1] < 0xa0;
    return first < ' ' || first == 0x7f || is_c1_control ? 0 : len;
}

void shell_add_word(struct buf *out, const char *word)
{
    if (is_plain(word)) {
        buf_puts(out, word);
        return;
    }
    buf_putc(out, '\'');
    for (struct text rest = text_of(word); rest.len;) {
        size_t len = printable_len(rest);
        if (!len)
            buf_printf(out, "'$'\\%03o''", (unsigned char)rest.data[0]);
        else if (rest.data[0] == '\'')
            buf_puts(out, "'\\''");
        else
            buf_add(out, (struct text){rest.data, len});
        rest = text_after(rest, len ? len : 1);
    }
    buf_putc(out, '\'');
}
