/* The text of --help. */
#include "settings/settings.h"

enum {
    HELP_INDENT = 34,
    HELP_WIDTH = 100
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
    for (struct text words = text_of(help); words.data;) {
        struct text word = text_split(&words, ' ');
        if (column + 1 + (int)word.len > HELP_WIDTH) {
            fputc('\n', out);
            column = 0;
        }
        column += fprintf(out, "%*s%.*s", column < HELP_INDENT ? HELP_INDENT - column : 1, "",
                          (int)word.len, word.data);
    }
    fputc('\n', out);
}

void options_print_help(FILE *out)
{
    fputs(
        "Usage: tracecar [flags] -- ENGINE COMMAND...\n"
        "       tracecar --upstream URL [flags]\n"
        "       tracecar status [--watch] [URL]\n"
        "       tracecar report FILE...\n"
        "       tracecar summary FILE...\n"
        "       tracecar compare BEFORE AFTER\n"
        "       tracecar explain ID FILE...\n"
        "       tracecar view FILE...\n"
        "\n"
        "A reverse proxy for LLM inference engines. It joins the caller's trace, shows where each\n"
        "request's time went (queue, prefill, decode), and says how it really ended.\n"
        "\n"
        "Given the command of vLLM, SGLang, llama.cpp, Ollama, TGI or Triton, it runs the engine "
        "on a\n"
        "private port, and listens where the engine would have. Any other command needs "
        "--upstream.\n"
        "\n"
        "The other commands read request logs and data directories: totals and trends, two runs\n"
        "side by side, why one request was slow, and the viewer. Each has its own --help.\n"
        "\n"
        "Examples:\n"
        "  tracecar -- vllm serve Qwen/Qwen3-8B --port 8000\n"
        "  tracecar --request-log requests.jsonl -- llama-server -m model.gguf\n"
        "  tracecar --upstream http://127.0.0.1:8000\n"
        "  tracecar --upstream http://127.0.0.1:8000 --otlp-endpoint http://127.0.0.1:4318\n"
        "  tracecar --upstream http://127.0.0.1:11434 --engine-slots 1 --request-log "
        "requests.jsonl\n"
        "  tracecar summary --by model requests.jsonl\n"
        "\n"
        "General:\n"
        "  --config FILE                   read settings from an INI file\n"
        "  --help                          print this\n"
        "  --version                       print the version\n",
        out);
    for (size_t i = 0; i < option_count; i++) {
        if (option_specs[i].heading)
            fprintf(out, "\n%s:\n", option_specs[i].heading);
        print_option(out, &option_specs[i]);
    }
    fputs(
        "\n"
        "Defaults are in brackets. TIME takes a unit (500ms, 30s, 7d), and so does SIZE (64MiB).\n"
        "Every --some-name is also TRACECAR_SOME_NAME, and some-name = ... in the file. A flag\n"
        "beats TRACECAR_*, which beats the standard OTEL_* variables, which beat the file.\n",
        out);
}
