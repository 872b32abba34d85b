#include "terminal.h"

#include <limits.h>
#include <unistd.h>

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

static void print_and_free(struct buf *text, FILE *out)
{
    fwrite(buf_text(text).data, 1, text->len, out);
    buf_fini(text);
}

int terminal_show_name(struct text name, FILE *out)
{
    struct buf shown = BUF(GIB);
    int width = screen_add_text(out ? &shown : NULL, name, INT_MAX);
    if (out)
        print_and_free(&shown, out);
    return width;
}

void terminal_print_wrapped(struct text text, int indent)
{
    struct buf paragraph = BUF(GIB);
    screen_add_wrapped(&paragraph, text, indent, indent);
    buf_putc(&paragraph, '\n');
    print_and_free(&paragraph, stdout);
}

const char *terminal_style(enum style style)
{
    return screen_style(STDOUT_FILENO, style);
}
