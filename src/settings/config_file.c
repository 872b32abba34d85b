/* Reads the INI file that --config names. */
#include <errno.h>
#include <ini.h>
#include <stdlib.h>

#include "settings/settings.h"

enum {
    MAX_LINE_BYTES = 64 * 1024
};

struct file_reader {
    struct settings *settings;
    const char *path;
    FILE *file;
    int line;
    bool failed;
};

/* Lines end in LF, CRLF or CR. */
static char *read_line(char *line, int size, void *context)
{
    struct file_reader *reader = context;
    int len = 0, c;
    reader->line++;
    while ((c = getc(reader->file)) != EOF && c != '\n' && c != '\r') {
        if (c == '\0' || len == size - 2) {
            log_line("%s:%d: not a line of UTF-8 text under 64 KiB", reader->path, reader->line);
            reader->failed = true;
            return NULL;
        }
        line[len++] = (char)c;
    }
    line[len] = '\0';
    int next = c == '\r' ? getc(reader->file) : '\n';
    if (next != '\n')
        ungetc(next, reader->file);
    return c == EOF && !len ? NULL : line;
}

/* Also removes the no-break spaces that text copied from a web page can have. */
static struct text trim(struct text text)
{
    const struct text space = TEXT("\xc2\xa0");
    text = text_trim(text);
    while (text_starts_with(text, space))
        text = text_trim(text_after(text, space.len));
    while (text_ends_with(text, space))
        text = text_trim((struct text){text.data, text.len - space.len});
    return text;
}

/* Copies the value without its quotes or a comment after it. inih's own handling of comments is
 * off, because it would find one inside the quotes too. */
static char *copy_value(const char *value)
{
    const char *closing = value[0] == '"' || value[0] == '\'' ? strchr(value + 1, value[0]) : NULL;
    if (closing && strchr("#;", closing[1 + strspn(closing + 1, " \t")]))
        return strndup(value + 1, (size_t)(closing - value - 1));
    size_t len = 0;
    while (value[len] && !(strchr("#;", value[len]) && (!len || strchr(" \t", value[len - 1]))))
        len++;
    return strndup(value, trim((struct text){value, len}).len);
}

static int on_setting(void *context, const char *section, const char *name, const char *value)
{
    (void)section;
    struct file_reader *reader = context;
    const struct option_spec *option = option_find(trim(text_of(name)));
    char origin[sizeof(reader->settings->origins[0].name)];
    snprintf(origin, sizeof(origin), "%s:%d: %s", reader->path, reader->line, name);

    char *bare = copy_value(trim(text_of(value)).data);
    if (!option) {
        log_line("%s: no such setting; the names are the flags in tracecar --help=all", origin);
        reader->failed = true;
    } else if (!bare || !option_set(reader->settings, option, bare, LAYER_FILE, origin)) {
        reader->failed = true;
    }
    free(bare);
    return 1;
}

bool settings_read_file(struct settings *settings, const char *path)
{
    struct file_reader reader = {settings, path, fopen(path, "re"), 0, false};
    ini_max_line = MAX_LINE_BYTES;
    ini_allow_multiline = false;
    ini_allow_inline_comments = false;
    int bad_line = reader.file ? ini_parse_stream(read_line, &reader, on_setting, &reader) : 0;
    bool unreadable = !reader.file || ferror(reader.file);
    if (unreadable)
        log_line("--config: cannot read %s: %s", path, strerror(errno));
    else if (bad_line)
        log_line("%s:%d: expected name = value", path, bad_line);
    if (reader.file)
        fclose(reader.file);
    return !unreadable && !bad_line && !reader.failed;
}
