#include "defaults.h"

#include <wordexp.h>

static bool contains(struct text text, const char *part)
{
    return text.len && memmem(text.data, text.len, part, strlen(part));
}

/* Absent if the help does not say. */
static struct text default_port_in(struct text help)
{
    const struct text mark = TEXT("(default: ");
    while (help.data) {
        struct text line = text_trim(text_split(&help, '\n'));
        const char *found = memmem(line.data, line.len, mark.data, mark.len);
        if (found && text_starts_with(line, TEXT("--port "))) {
            line = text_after(line, (size_t)(found - line.data) + mark.len);
            return text_split(&line, ')');
        }
    }
    return NO_TEXT;
}

void defaults_read_help(struct command *command, struct text help)
{
    struct text port = default_port_in(help);
    if (port.data)
        string_list_set(&command->defaults, TEXT("port"), port);
}

/* A version that reads the file names it as it starts. They all did by the time that the default
 * port left 8080. */
bool defaults_ini_applies(struct text help, const char *path)
{
    struct text port = default_port_in(help);
    return contains(help, path) || (port.data && !text_is(port, "8080"));
}

/* `wanted` is the section's line, or absent for the lines before any. */
static void read_section(struct command *command, struct text file, struct text wanted)
{
    const struct engine *engine = command->engine;
    struct text section = NO_TEXT;
    while (file.data) {
        struct text rest = text_split(&file, '\n'), line = text_split(&rest, ';');
        struct text value = text_trim(text_split(&line, '#'));
        if (text_starts_with(value, TEXT("["))) {
            section = text_is(value, "[default]") ? NO_TEXT : value;
            continue;
        }
        struct text name = text_trim(text_split(&value, '='));
        /* A key is a flag's name, or its variable's. */
        if (text_is(name, engine->host_variable))
            name = TEXT("host");
        if (text_is(name, engine->port_variable))
            name = TEXT("port");
        if (value.data && text_equals(section, wanted))
            string_list_set(&command->defaults, name, text_trim(value));
    }
}

void defaults_read_ini(struct command *command, struct text file)
{
    read_section(command, file, TEXT("[*]"));
    read_section(command, file, NO_TEXT);
}

bool defaults_may_pick_recipe(const struct command *command)
{
    char *const *words = command->words.items;
    return command->engine->picks_recipe && strcmp(words[command->flags_at - 1], "serve") == 0 &&
           command->words.count == command->flags_at + 1 && words[command->flags_at][0] != '-';
}

/* The command's lines as one, without comments or whatever was printed before it. */
static void join_recipe(struct buf *joined, struct text output)
{
    bool has_begun = false;
    while (output.data) {
        struct text line = text_trim(text_split(&output, '\n'));
        bool continues = text_ends_with(line, TEXT("\\"));
        if (text_starts_with(line, TEXT("#")))
            continue;
        has_begun |= contains(line, "sglang serve");
        buf_add(joined, (struct text){line.data, line.len - continues});
        buf_putc(joined, ' ');
        if (!has_begun && !continues)
            buf_clear(joined);
    }
}

/* The recipe's words are any variables, "sglang serve", and the flags. */
static bool apply_words(struct command *command, char *const *words, size_t count)
{
    size_t at = 0;
    while (at < count && strchr(words[at], '='))
        at++;
    if (count - at < 3 || strcmp(words[at], "sglang") != 0 || strcmp(words[at + 1], "serve") != 0)
        return false;
    for (size_t i = 0; i < at; i++) {
        if (!string_list_lookup(&command->variables,
                                (struct text){words[i], strcspn(words[i], "=")}))
            string_list_add(&command->variables, "%s", words[i]);
    }
    string_list_remove(&command->words, command->flags_at);
    string_list_add_all(&command->words, words + at + 2, count - at - 2);
    return true;
}

bool defaults_apply_recipe(struct command *command, struct text output)
{
    struct buf joined = BUF(MIB);
    wordexp_t words;
    join_recipe(&joined, output);
    const char *line = buf_string(&joined);
    bool is_applied = false;
    if (line && wordexp(line, &words, WRDE_NOCMD) == 0) {
        is_applied = apply_words(command, words.we_wordv, words.we_wordc);
        wordfree(&words);
    }
    buf_fini(&joined);
    return is_applied;
}
