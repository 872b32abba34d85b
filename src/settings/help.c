/* The text of --help. */
#include <sys/param.h>

#include "io/screen.h"
#include "settings/settings.h"

enum {
    HELP_INDENT = 32
};

static void print_option(FILE *out, const struct option_spec *option)
{
    int column = fprintf(out, "  --%s", option->name);
    if (option->value_name)
        column += fprintf(out, " %s", option->value_name);
    else if (option->type == OPTION_SWITCH && strcmp(option->default_value, "true") == 0)
        column += fprintf(out, "[=false]");
    char help[512];
    bool shows_default = option->default_value && option->type != OPTION_SWITCH;
    snprintf(help, sizeof(help), "%s%s%s%s", option->help, shows_default ? " [" : "",
             shows_default ? option->default_value : "", shows_default ? "]" : "");
    struct buf lines = BUF(4 * KIB);
    int padding = MAX(HELP_INDENT - column, 2);
    screen_add_wrapped(&lines, text_of(help), column + padding, HELP_INDENT);
    fprintf(out, "%*s%.*s\n", padding, "", (int)lines.len, buf_text(&lines).data);
    buf_fini(&lines);
}

static const char introduction[] =
    "Usage: tracecar [flags] -- ENGINE COMMAND...\n"
    "       tracecar --upstream URL [flags]\n"
    "       tracecar status           how the engine is now, and what is in flight\n"
    "       tracecar report           what went wrong, why, and what to change\n"
    "       tracecar explain slowest  why one request was slow (also last, or ID)\n"
    "       tracecar compare          whether the engine's last restart helped\n"
    "       tracecar summary          totals, percentiles and trends\n"
    "       tracecar view             the viewer, with no engine running\n"
    "\n"
    "A reverse proxy for LLM inference engines. It shows where each request's time\n"
    "went and how it really ended, and says what to change when there is trouble.\n"
    "\n"
    "Given the command of vLLM, SGLang, llama.cpp, Ollama, TGI or Triton, it runs the\n"
    "engine on a private port, listens where the engine would have, and keeps a\n"
    "history. The commands read that history, or the data directories, request logs\n"
    "and sidecars that you name. Each has its own --help.\n"
    "\n"
    "Examples:\n"
    "  tracecar -- ollama serve\n"
    "  tracecar --otlp-endpoint http://127.0.0.1:4318 -- vllm serve Qwen/Qwen3-8B\n"
    "  tracecar --upstream http://127.0.0.1:8000 --data-dir ./tracecar-data\n"
    "  tracecar report --since yesterday\n"
    "\n"
    "General:\n"
    "  --config FILE                 read settings from an INI file\n"
    "  --help[=all]                  print the main flags, or all of them\n"
    "  --version                     print the version\n";

static const char conclusion[] =
    "\n"
    "Defaults are in brackets. TIME and SIZE take a unit: 500ms, 30s, 7d, 64MiB.\n"
    "Every --some-name is also TRACECAR_SOME_NAME, and some-name = ... in the file.\n"
    "A flag beats TRACECAR_*, which beats OTEL_*, which beats the file.\n";

static void print_main_options(FILE *out)
{
    static const char *const names[] = {"upstream",     "listen",        "data-dir",
                                        "retention",    "max-data-size", "capture-content",
                                        "admin-listen", "admin-token",   "slo",
                                        "request-log",  "otlp-endpoint"};
    fputs("\nThe main flags (--help=all has the rest):\n", out);
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        print_option(out, option_find(text_of(names[i])));
}

static void print_all_options(FILE *out)
{
    for (size_t i = 0; i < option_count; i++) {
        if (option_specs[i].heading)
            fprintf(out, "\n%s:\n", option_specs[i].heading);
        print_option(out, &option_specs[i]);
    }
}

void options_print_help(FILE *out, bool wants_all)
{
    fputs(introduction, out);
    if (wants_all)
        print_all_options(out);
    else
        print_main_options(out);
    fputs(conclusion, out);
}
