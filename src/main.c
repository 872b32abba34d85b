#include "base/text.h"
#include "commands/commands.h"
#include "sidecar/serve.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"report", report_main},   {"summary", summary_main}, {"compare", compare_main},
    {"explain", explain_main}, {"view", view_main},       {"status", status_main},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 1 && i < ARRAY_COUNT(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
    }
    return serve_main(argc, argv);
}
