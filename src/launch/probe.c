#include "probe.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "child.h"
#include "io/clock.h"
#include "io/log.h"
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

enum {
    SDK_REFUSED_SETTINGS = 3 /* that script's exit status */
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

bool probe_help(struct probe *probe, struct buf *help)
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

/* The exit status of sdk_set_up in the engine's Python, or -1. */
static int set_up_sdk(struct probe *probe)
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
    string_list_add(&words, "%s", sdk_set_up);

    struct buf output = BUF(MIB);
    int status = run(probe, &words, &output, true);
    buf_fini(&output);
    string_list_fini(&words);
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
