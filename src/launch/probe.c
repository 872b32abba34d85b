#include "probe.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "child.h"
#include "io/clock.h"
#include "io/log.h"
#include "probe_cache.h"
#include "reporting.h"

/* The Python engines import PyTorch before they print their help. */
static const int64_t timeout_ns = 180 * SECOND_NS;
static const int64_t poll_ns = 20 * MILLISECOND_NS;

/* Sets tracing up as the engines do, and sends nothing. With -c, Python would import from the
 * current folder, which the engine's own script does not. */
static const char sdk_set_up[] =
    "import os, sys\n"
    "sys.path = [folder for folder in sys.path if folder]\n"
    "try:\n"
    "    from opentelemetry.sdk.trace import TracerProvider\n"
    "    from opentelemetry.sdk.trace.export import BatchSpanProcessor\n"
    "    from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc\n"
    "    from opentelemetry.exporter.otlp.proto.http import trace_exporter as http\n"
    "    protocol = os.environ.get('OTEL_EXPORTER_OTLP_TRACES_PROTOCOL', 'grpc')\n"
    "    module = grpc if protocol == 'grpc' else http\n"
    "    exporter = module.OTLPSpanExporter(endpoint='http://127.0.0.1:0')\n"
    "    TracerProvider().add_span_processor(BatchSpanProcessor(exporter))\n"
    "except Exception as error:\n"
    "    sys.exit(1 if isinstance(error, ImportError) else 3)\n";

/* Prints a hash that any change to the installation alters, and imports nothing of the engine's.
 * Its arguments are the engine's package, and its program or "-m". It takes the time of last change
 * of the interpreter, the program, every distribution, and every file of the engine and of the SDK:
 * an installation from a checkout changes with no new distribution. No tool can set that time. */
static const char installation_hash[] =
    "import hashlib, importlib.util, os, shutil, sys\n"
    "package, program = sys.argv[1:]\n"
    "sys.path = [folder or os.getcwd() for folder in sys.path if folder or program == '-m']\n"
    "paths = [sys.executable, shutil.which(program) or sys.executable]\n"
    "for folder in filter(os.path.isdir, sys.path):\n"
    "    names = sorted(os.listdir(folder))\n"
    "    paths += [f'{folder}/{name}' for name in names if name.endswith(('-info', '.pth'))]\n"
    "engine, sdk = map(importlib.util.find_spec, (package, 'opentelemetry'))\n"
    "for top in (*engine.submodule_search_locations, *(sdk.submodule_search_locations if sdk "
    "else ())):\n"
    "    for folder, folders, names in os.walk(top):\n"
    "        folders[:] = sorted(set(folders) - {'__pycache__'})\n"
    "        paths += [f'{folder}/{name}' for name in sorted(names) if name.endswith('.py')]\n"
    "changes = [(path, os.stat(path).st_ctime_ns) for path in paths]\n"
    "print(hashlib.sha256(ascii(changes).encode()).hexdigest())\n";

enum {
    SDK_REFUSED_SETTINGS = 3, /* the exit status of sdk_set_up */
    MAX_QUESTION_BYTES = MIB,
};

static size_t file_len(int fd)
{
    return (size_t)lseek(fd, 0, SEEK_END);
}

/* Its exit status, or -1 if it did not run to its end. */
static int run(struct probe *probe, const struct string_list *words, struct buf *output,
               bool discards_errors)
{
    const struct string_list *variables = &probe->command->variables;
    char path[PATH_MAX];
    if (probe->interrupted || child_find_program(words->items[0], variables, path) != 0)
        return -1;
    struct child child;
    struct child_spec spec = {.path = path,
                              .argv = words->items,
                              .environment = variables->items,
                              .inherited = probe->inherited,
                              .output_fd = memfd_create("probe", MFD_CLOEXEC),
                              .discards_errors = discards_errors};
    if (spec.output_fd < 0)
        return -1;

    int64_t deadline_ns = clock_now_ns() + timeout_ns;
    bool started = child_start(&child, &spec);
    while (!probe->interrupted && !child_has_ended(&child) && clock_now_ns() < deadline_ns &&
           file_len(spec.output_fd) < output->max_bytes)
        probe->interrupted = !probe->waiter->wait(probe->waiter->context, poll_ns);
    int status = started && child_has_ended(&child) ? child.status : -1;
    child_stop(&child, 0);

    size_t len = file_len(spec.output_fd);
    if (status >= 0 && buf_reserve(output, len) &&
        pread(spec.output_fd, output->data, len, 0) == (ssize_t)len)
        output->len = len;
    close(spec.output_fd);
    return status;
}

/* Adds the Python that the script's first line names, or else, for a shim, the one in its folder.
 */
static void add_interpreter_of(struct string_list *words, const char *path)
{
    char first_line[PATH_MAX] = "";
    FILE *script = fopen(path, "re");
    if (script && fgets(first_line, sizeof(first_line), script) &&
        strncmp(first_line, "#!", 2) == 0 && strstr(first_line, "python")) {
        char *rest = NULL;
        for (char *word = strtok_r(first_line + 2, " \t\r\n", &rest); word;
             word = strtok_r(NULL, " \t\r\n", &rest))
            string_list_add(words, "%s", word);
    } else {
        string_list_add(words, "%.*spython", (int)(strrchr(path, '/') + 1 - path), path);
    }
    if (script)
        fclose(script);
}

/* Runs a script in the engine's Python, as `run` does. */
static int run_python(struct probe *probe, const char *script, struct buf *output)
{
    const struct command *command = probe->command;
    const char *program = command->words.items[command->program_at];
    bool has_python = false;
    char path[PATH_MAX];
    struct string_list words = {0};
    string_list_add_all(&words, command->words.items, command->program_at);
    for (size_t i = 0; i < words.count; i++)
        has_python |= strncmp(basename(words.items[i]), "python", strlen("python")) == 0;

    /* A launcher may have a PATH of its own, which then has the right Python too. */
    if ((!words.count || strchr(program, '/')) &&
        child_find_program(program, &command->variables, path) == 0)
        add_interpreter_of(&words, path);
    else if (!has_python || strcmp(program, "-m") != 0)
        string_list_add(&words, "python");
    string_list_add(&words, "-c");
    string_list_add(&words, "%s", script);
    string_list_add(&words, "%s", command->engine->python_package);
    string_list_add(&words, "%s", program);
    int status = run(probe, &words, output, true);
    string_list_fini(&words);
    return status;
}

/* False if what is installed cannot be told, and so no answer may be kept. */
static bool identify_installation(struct probe *probe)
{
    struct installation *installation = probe->installation;
    if (probe->command->engine->python_package && !installation->was_sought) {
        struct buf output = BUF(MIB);
        /* A launcher may print lines of its own first. */
        struct text last_line = NO_TEXT;
        int status = run_python(probe, installation_hash, &output);
        for (struct text rest = text_trim(buf_text(&output)); status == 0 && rest.data;)
            last_line = text_split(&rest, '\n');
        installation->is_known =
            hex_decode(installation->hash, sizeof(installation->hash), last_line);
        buf_fini(&output);
    }
    installation->was_sought = true;
    return installation->is_known;
}

/* Writes all that an answer depends on: what is asked, the installation, the words that start the
 * engine, and the variables with that prefix. False if the answer may not be kept. */
static bool write_question(struct probe *probe, const char *asked, const char *variable_prefix,
                           struct buf *question)
{
    const struct command *command = probe->command;
    const char *key_variable = command->engine->routes.key_variable;
    if (!identify_installation(probe))
        return false;
    buf_puts(question, asked);
    buf_add_hex(question, probe->installation->hash, sizeof(probe->installation->hash));
    for (size_t i = 0; i < command->flags_at; i++)
        buf_add(question,
                (struct text){command->words.items[i], strlen(command->words.items[i]) + 1});
    /* A sum does not depend on their order, which differs from one shell to the next. */
    uint64_t variables_hash = 0;
    for (size_t i = 0; i < command->variables.count; i++) {
        struct text variable = text_of(command->variables.items[i]), value = variable;
        bool is_key = text_equals(text_split(&value, '='), text_of(key_variable));
        if (text_starts_with(variable, text_of(variable_prefix)) && !is_key)
            variables_hash += XXH3_64bits(variable.data, variable.len);
    }
    buf_add_hex(question, (const uint8_t *)&variables_hash, sizeof(variables_hash));
    return !question->error;
}

static bool ask_for_help(struct probe *probe, struct buf *help)
{
    const struct command *command = probe->command;
    const struct engine *engine = command->engine;
    for (struct text flags = text_of(engine->help_flags); flags.data;) {
        struct text flag = text_split(&flags, ',');
        struct string_list words = {0};
        string_list_add_all(&words, command->words.items, command->flags_at);
        string_list_add(&words, "%.*s", (int)flag.len, flag.data);
        log_line("asking %s which flags it accepts (%.*s), for up to %g s", engine->name,
                 (int)flag.len, flag.data, seconds_of(timeout_ns));
        int status = run(probe, &words, help, false);
        string_list_fini(&words);
        /* The status says little: Triton's is 1 after its help. */
        if (reporting_help_has(buf_text(help), engine->port_flags) || (status == 0 && !flags.data))
            return true;
        buf_clear(help);
        if (status < 0)
            break;
    }
    return false;
}

bool probe_help(struct probe *probe, struct buf *help)
{
    const struct engine *engine = probe->command->engine;
    struct buf *question = &probe->installation->help_question;
    *question = BUF(MAX_QUESTION_BYTES);
    if (!write_question(probe, engine->help_flags, engine->variable_prefix, question))
        return ask_for_help(probe, help);
    if (probe_cache_read(buf_text(question), help))
        return true;
    bool has_help = ask_for_help(probe, help);
    /* Help with no flags in it may come of a passing fault. */
    if (reporting_help_has(buf_text(help), engine->port_flags))
        probe_cache_write(buf_text(question), buf_text(help));
    return has_help;
}

void probe_forget_help(const struct installation *installation)
{
    if (installation->is_known)
        probe_cache_remove(buf_text(&installation->help_question));
}

bool probe_recipe(struct probe *probe, struct buf *output)
{
    const struct command *command = probe->command;
    struct string_list words = {0};
    string_list_add_all(&words, command->words.items, command->words.count);
    string_list_add(&words, "%s", command->engine->recipe.print_flag);
    log_line("asking %s which flags it would choose (%s)", command->engine->name,
             command->engine->recipe.print_flag);
    bool has_run = run(probe, &words, output, true) == 0;
    string_list_fini(&words);
    return has_run;
}

/* The exit status of sdk_set_up in the engine's Python, or -1. Only a success is kept. */
static int set_up_sdk(struct probe *probe)
{
    struct buf question = BUF(MAX_QUESTION_BYTES), output = BUF(MIB);
    bool can_keep = write_question(probe, sdk_set_up, "OTEL_", &question);
    int status = 0;
    if (!can_keep || !probe_cache_read(buf_text(&question), &output)) {
        status = run_python(probe, sdk_set_up, &output);
        if (can_keep && status == 0)
            probe_cache_write(buf_text(&question), TEXT(""));
    }
    buf_fini(&output);
    buf_fini(&question);
    return status;
}

bool probe_python_sdk(struct probe *probe)
{
    /* A copy of the command gets the variables that the engine will have. */
    const struct command *command = probe->command;
    struct command traced = {.engine = command->engine,
                             .program_at = command->program_at,
                             .flags_at = command->flags_at};
    string_list_add_all(&traced.words, command->words.items, command->words.count);
    string_list_add_all(&traced.variables, command->variables.items, command->variables.count);
    reporting_add_spans(&traced, "127.0.0.1:0", "token");
    probe->command = &traced;
    int status = set_up_sdk(probe);
    probe->command = command;
    command_fini(&traced);

    if (status == SDK_REFUSED_SETTINGS)
        log_line("warning: going on without %s's spans, since its OpenTelemetry SDK cannot be set "
                 "up; check the OTEL_* variables",
                 command->engine->name);
    else if (status != 0 && !probe->interrupted)
        log_line("hint: %s's spans would give more of the phases; its Python needs "
                 "opentelemetry-sdk and opentelemetry-exporter-otlp",
                 command->engine->name);
    return status == 0;
}
