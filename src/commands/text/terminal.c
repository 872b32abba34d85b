#include "terminal.h"

#include <limits.h>
#include <sys/ioctl.h>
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

void terminal_print_styled(struct text text, enum style style)
{
    struct buf paragraph = BUF(GIB);
    buf_puts(&paragraph, terminal_style(style));
    screen_add_wrapped(&paragraph, text, 0, 0);
    buf_printf(&paragraph, "%s\n", terminal_style(STYLE_PLAIN));
    print_and_free(&paragraph, stdout);
}

void terminal_add_name(struct buf *out, struct text name)
{
    screen_add_text(out, name, INT_MAX);
}

void terminal_print_paragraphs(struct buf *lines)
{
    for (struct text rest = buf_text(lines); rest.len;) {
        struct text line = text_split(&rest, '\n');
        size_t indent = 0;
        while (indent < line.len && line.data[indent] == ' ')
            indent++;
        struct buf paragraph = BUF(GIB);
        buf_printf(&paragraph, "%*s", (int)indent, "");
        screen_add_wrapped(&paragraph, text_after(line, indent), (int)indent, (int)indent + 4);
        terminal_print_line(&paragraph);
    }
    buf_fini(lines);
}

void terminal_print_heading(struct buf *line)
{
    fputs(terminal_style(STYLE_BOLD), stdout);
    terminal_print_line(line);
    fputs(terminal_style(STYLE_PLAIN), stdout);
}

int terminal_columns(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col < SCREEN_COLUMNS)
        return SCREEN_COLUMNS;
    return size.ws_col;
}

const char *terminal_style(enum style style)
{
    return screen_style(STDOUT_FILENO, style);
}
