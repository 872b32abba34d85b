#include "engines/command.h"

/* Programs that run the rest of their words on this host, in this environment. */
static const char launchers[] = "uv,uvx,poetry,pipenv,pipx,pdm,hatch,pixi,conda,mamba,micromamba,"
                                "nice,nohup,numactl,taskset,stdbuf,time";
static const char launcher_verbs[] = "run,tool,exec";
/* Their flags whose value may be spelt like an engine. */
static const char naming_flags[] = "-n,--name,-p,--prefix,-e,--environment,--with,--from,--python,"
                                   "--extra,--group,--project,--directory";

enum {
    SHORTEST_ABBREVIATION = sizeof("--ho") - 1
};

static struct text program_name(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    return (struct text){name, strcspn(name, "@")}; /* uvx takes NAME@VERSION */
}

static bool is_python(const char *word)
{
    return text_starts_with(program_name(word), TEXT("python"));
}

/* How many of the words it takes up; 0 if they are not that. */
static size_t match_spelling(char *const *words, struct text spelling)
{
    size_t count = 0;
    for (; spelling.data; count++) {
        if (!words[count] || !text_equals(count ? text_of(words[count]) : program_name(words[0]),
                                          text_split(&spelling, ' ')))
            return 0;
    }
    return count;
}

static bool recognise_at(struct command *command, char *const *argv, size_t at)
{
    for (const struct engine *const *engine = engine_list; *engine; engine++) {
        for (struct text spellings = text_of((*engine)->spellings); spellings.data;) {
            size_t count = match_spelling(argv + at, text_split(&spellings, ','));
            if (count) {
                command->engine = *engine;
                command->program_at = at;
                command->flags_at = at + count;
                return true;
            }
        }
    }
    return false;
}

/* Where "-m" would be, after the interpreter's own flags. */
static size_t skip_python(char *const *argv, size_t at)
{
    for (at++; argv[at] && argv[at][0] == '-' && !strchr("mc", argv[at][1]); at++)
        at += argv[at + 1] && text_list_has(TEXT("-X,-W"), text_of(argv[at]));
    return at;
}

/* Whether the word can belong to a known launcher. Any other is a program, such as docker, that may
 * run the rest somewhere else. */
static bool may_belong_to_launcher(char *const *argv, size_t at)
{
    const char *word = argv[at], *before = at ? argv[at - 1] : "";
    bool may_be_value = (before[0] == '-' && strcmp(before, "--") != 0 && !strchr(before, '=')) ||
                        text_is(program_name(before), "taskset");
    return word[0] == '-' || text_list_has(text_of(launchers), program_name(word)) ||
           text_list_has(text_of(launcher_verbs), text_of(word)) ||
           (may_be_value && !text_ends_with(text_of(word), TEXT(".py")));
}

static void recognise(struct command *command, char *const *argv)
{
    bool has_launcher = argv[0] && text_list_has(text_of(launchers), program_name(argv[0]));
    for (size_t at = 0; argv[at] && (!at || has_launcher); at++) {
        if (at && text_list_has(text_of(naming_flags), text_of(argv[at - 1])))
            continue;
        if (is_python(argv[at])) {
            at = skip_python(argv, at);
            if (text_is(text_of(argv[at]), "-m"))
                recognise_at(command, argv, at);
            return;
        }
        if (recognise_at(command, argv, at) || !may_belong_to_launcher(argv, at))
            return;
    }
}

static bool is_assignment(const char *word)
{
    return word && word[0] != '-' && word[strcspn(word, "=/")] == '=';
}

/* Applies a leading `[env] NAME=VALUE...`, and returns the words after it. */
static char *const *take_assignments(struct string_list *variables, char *const *argv)
{
    char *const *first = argv + (!is_assignment(argv[0]) && text_is(program_name(argv[0]), "env"));
    char *const *program = first;
    while (is_assignment(*program))
        program++;
    if (!*program || **program == '-')
        return argv;
    for (; first < program; first++) {
        string_list_unset(variables, (struct text){*first, strcspn(*first, "=")});
        string_list_add(variables, "%s", *first);
    }
    return program;
}

void command_init(struct command *command, char *const *argv, char *const *environment)
{
    *command = (struct command){.engine = &engine_unknown};
    for (; *environment; environment++) {
        if (!text_starts_with(text_of(*environment), TEXT("TRACECAR_")))
            string_list_add(&command->variables, "%s", *environment);
    }
    argv = take_assignments(&command->variables, argv);
    recognise(command, argv);
    for (; *argv; argv++)
        string_list_add(&command->words, "%s", *argv);
}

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
