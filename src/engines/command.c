#include "engines/command.h"

enum {
    SHORTEST_ABBREVIATION = sizeof("--ho") - 1
};

void command_fini(struct command *command)
{
    string_list_fini(&command->words);
    string_list_fini(&command->variables);
    string_list_fini(&command->defaults);
}

/* Whether `written` may abbreviate the flag `name`; '_' stands for '-'. */
static bool flag_starts_as(struct text written, struct text name)
{
    for (size_t i = 0; i < written.len; i++) {
        if (i == name.len || (written.data[i] == '_' ? '-' : written.data[i]) != name.data[i])
            return false;
    }
    return true;
}

/* `attached` gets any value in the same word: --port=1, -p=1 or -p1. */
static bool is_flag(const struct command *command, size_t at, struct text flags,
                    const char **attached)
{
    const char *word = command->words.items[at];
    while (flags.data && word[0] == '-') {
        struct text flag = text_split(&flags, ',');
        struct text written = {word, flag.len > 2 ? strcspn(word, "=") : strnlen(word, 2)};
        const char *rest = word + written.len;
        *attached = rest[0] ? rest + (rest[0] == '=') : NULL;
        bool may_be_short = command->engine->abbreviates && written.len >= SHORTEST_ABBREVIATION;
        if (flag_starts_as(written, flag) && (written.len == flag.len || may_be_short))
            return true;
    }
    return false;
}

/* The rest of the line on which the name stands, or absent. The file is not parsed: a name anywhere
 * outside a comment may be a key. */
static struct text find_in_config(struct text config, struct text name)
{
    while (config.data) {
        struct text rest = text_split(&config, '\n'), line = text_split(&rest, '#');
        for (size_t at = 0; at + name.len < line.len; at++) {
            if ((!at || strchr(" \t\"'{,", line.data[at - 1])) &&
                flag_starts_as((struct text){line.data + at, name.len}, name) &&
                strchr(" \t\"':", line.data[at + name.len]))
                return text_after(line, at + name.len);
        }
    }
    return NO_TEXT;
}

static struct text without_dashes(struct text flag)
{
    return text_after(flag, strspn(flag.data, "-"));
}

const char *command_value(const struct command *command, const char *flags, const char *variable)
{
    const char *value = NULL, *attached;
    for (struct text rest = text_of(flags); rest.data && !value;)
        value = string_list_lookup(&command->defaults, without_dashes(text_split(&rest, ',')));
    const char *assigned =
        variable ? string_list_lookup(&command->variables, text_of(variable)) : NULL;
    if (assigned && assigned[0])
        value = assigned;
    for (size_t at = command->flags_at; at < command->words.count; at++) {
        const char *next = at + 1 < command->words.count ? command->words.items[at + 1] : "";
        if (is_flag(command, at, text_of(flags), &attached))
            value = attached ? attached : next;
    }
    return value;
}

int64_t command_number(const struct command *command, const char *flags, int64_t fallback)
{
    struct text value = text_of(command_value(command, flags, NULL));
    for (struct text rest = text_of(flags); rest.data && !value.data;) {
        value = find_in_config(command->config, without_dashes(text_split(&rest, ',')));
        text_split(&value, ':');
    }
    int64_t number;
    return text_to_int(text_trim(value), &number) ? number : fallback;
}

void command_add(struct command *command, struct text word)
{
    struct string_list *words = &command->words;
    size_t at = command->flags_at, last = words->count;
    while (at < last && strcmp(words->items[at], "--") != 0)
        at++;
    string_list_add(words, "%.*s", (int)word.len, word.data);
    char *added = words->items[last];
    memmove(words->items + at + 1, words->items + at, (last - at) * sizeof(*words->items));
    words->items[at] = added;
}

void command_remove(struct command *command, const char *flags)
{
    const char *attached;
    for (size_t at = command->flags_at; at < command->words.count;) {
        if (!is_flag(command, at, text_of(flags), &attached)) {
            at++;
            continue;
        }
        if (!attached && at + 1 < command->words.count)
            string_list_remove(&command->words, at);
        string_list_remove(&command->words, at);
    }
}

static bool is_on(const char *value)
{
    return value && value[0] && !text_list_has(TEXT("0,false,no,n,off"), text_of(value));
}

static bool has_setting(const struct command *command, struct text setting)
{
    const char *attached;
    if (is_on(string_list_lookup(&command->defaults, without_dashes(setting))))
        return true;
    if (setting.data[0] != '-')
        return is_on(string_list_lookup(&command->variables, setting));
    for (size_t at = command->flags_at; at < command->words.count; at++) {
        if (is_flag(command, at, setting, &attached))
            return true;
    }
    return find_in_config(command->config, without_dashes(setting)).data != NULL;
}

struct text command_find(const struct command *command, const char *settings)
{
    for (struct text rest = text_of(settings); rest.data;) {
        struct text setting = text_split(&rest, ',');
        if (has_setting(command, setting))
            return setting;
    }
    return NO_TEXT;
}
