#include "io/screen.h"

#include <ctype.h>
#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#include <wchar.h>

bool screen_is_terminal(int fd)
{
    return isatty(fd) && !text_is(text_of(getenv("TERM")), "dumb");
}

const char *screen_style(int fd, enum style style)
{
    static const char *const sequences[] = {
        [STYLE_PLAIN] = "\033[0m", [STYLE_BOLD] = "\033[1m",     [STYLE_DIM] = "\033[2m",
        [STYLE_GOOD] = "\033[32m", [STYLE_WARNING] = "\033[33m", [STYLE_BAD] = "\033[31m",
    };
    bool is_refused = text_of(getenv("NO_COLOR")).len > 0;
    return !is_refused && screen_is_terminal(fd) ? sequences[style] : "";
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

static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

static int columns_of(wchar_t code)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    locale_t previous = uselocale(utf8);
    int columns = wcwidth(code);
    uselocale(previous);
    return columns < 0 ? 1 : columns;
}

/* Takes from `text` the characters that fit. */
static int add_characters(struct buf *out, struct text *text, int max_columns)
{
    int columns = 0;
    while (text->len) {
        size_t len = text_char_len(*text);
        wchar_t code = len ? code_of(text->data, len) : 0;
        struct text shown = is_control(code) ? TEXT("?") : (struct text){text->data, len};
        int width = shown.len > 1 ? columns_of(code) : 1;
        if (width > max_columns - columns)
            break;
        if (out)
            buf_add(out, shown);
        columns += width;
        *text = text_after(*text, len ? len : 1);
    }
    return columns;
}

int screen_add_text(struct buf *out, struct text text, int max_columns)
{
    struct text rest = text;
    add_characters(NULL, &rest, max_columns);
    if (!rest.len)
        return add_characters(out, &text, max_columns);
    int columns = add_characters(out, &text, max_columns - 1);
    if (out)
        buf_puts(out, "\u2026");
    return columns + 1;
}

/* A figure and its unit, a date and its time, or a flag and its figure. */
static bool belong_together(struct text word, struct text next)
{
    if (!word.len || !next.len)
        return false;
    bool is_figure_next = isdigit((unsigned char)next.data[0]);
    if (text_starts_with(word, TEXT("--")))
        return is_figure_next;
    if (!isdigit((unsigned char)word.data[word.len - 1]))
        return false;
    if (is_figure_next)
        return memchr(next.data, ':', next.len) != NULL;
    while (next.len && ispunct((unsigned char)next.data[next.len - 1]))
        next.len--;
    return next.len && text_list_has(TEXT("ms,s,min,h,KB,MB,GB,pts"), next);
}

/* Takes from `text` what must stay on one line. */
static struct text take_word(struct text *text)
{
    struct text word = text_split(text, ' '), rest = *text;
    struct text next = rest.data ? text_split(&rest, ' ') : NO_TEXT;
    if (belong_together(word, next)) {
        word.len += 1 + next.len;
        *text = rest;
    }
    return word;
}

void screen_add_wrapped(struct buf *out, struct text text, int column, int indent)
{
    for (bool is_first = true; text.data; is_first = false) {
        struct text word = take_word(&text);
        if (!is_first && column + 1 + screen_add_text(NULL, word, INT_MAX) > SCREEN_COLUMNS) {
            buf_printf(out, "\n%*s", indent, "");
            column = indent;
        } else if (!is_first) {
            buf_putc(out, ' ');
            column++;
        }
        column += screen_add_text(out, word, INT_MAX);
    }
}
