/* Finds out which engine a command runs. */
#include "engines/command.h"

/* Programs that run the rest of their words on this host, in this environment. */
static const char launchers[] = "uv,uvx,poetry,pipenv,pipx,pdm,hatch,pixi,conda,mamba,micromamba,"
                                "nice,nohup,numactl,taskset,stdbuf,time";
static const char launcher_verbs[] = "run,tool,exec";
/* Their flags whose value may be spelt like an engine. */
static const char naming_flags[] = "-n,--name,-p,--prefix,-e,--environment,--with,--from,--python,"
                                   "--extra,--group,--project,--directory";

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
