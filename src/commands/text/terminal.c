#include "terminal.h"

#include <locale.h>
#include <wchar.h>

enum {
    WIDTH = 100
};

void terminal_print_line(struct buf *line)
{
    while (line->len && line->data[line->len - 1] == ' ')
        line->len--;
    printf("%.*s\n", (int)line->len, buf_text(line).data);
    buf_fini(line);
}

void terminal_add_bar(struct buf *line, double share, int width)
{
    for (int i = 0; i < width && i < share * width; i++)
        buf_puts(line, "\u2588");
}

/* This includes the characters that set the direction of text, which would reverse the figures that
 * follow a name. */
static bool is_control(wchar_t code)
{
    return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* Decodes one well-formed UTF-8 character of `len` bytes. */
static wchar_t code_of(const char *bytes, size_t len)
{
    unsigned code = (unsigned char)bytes[0] & (len > 1 ? 0x7fU >> len : 0x7fU);
    for (size_t i = 1; i < len; i++)
        code = code << 6 | ((unsigned char)bytes[i] & 0x3fU);
    return (wchar_t)code;
}

static int columns_of(wchar_t code)
{
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t previous = uselocale(utf8);
    int columns = wcwidth(code);
    uselocale(previous);
    return columns < 0 ? 1 : columns;
}

int terminal_show_name(struct text name, FILE *out)
{
    int width = 0;
    while (name.len) {
        size_t len = text_char_len(name);
        wchar_t code = len ? code_of(name.data, len) : 0;
        struct text shown = is_control(code) ? TEXT("?") : (struct text){name.data, len};
        if (out)
            fwrite(shown.data, 1, shown.len, out);
        width += shown.len > 1 ? columns_of(code) : 1;
        name = text_after(name, len ? len : 1);
    }
    return width;
}

void terminal_print_wrapped(struct text text, int indent)
{
    for (int column = indent; text.data;) {
        struct text word = text_split(&text, ' ');
        int width = terminal_show_name(word, NULL);
        if (column > indent && column + 1 + width > WIDTH) {
            printf("\n%*s", indent, "");
            column = indent;
        } else if (column > indent) {
            putchar(' ');
            column++;
        }
        terminal_show_name(word, stdout);
        column += width;
    }
    putchar('\n');
}
