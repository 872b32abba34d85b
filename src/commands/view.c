/* tracecar view */
#include <stdio.h>
#include <stdlib.h>

#include "admin/admin.h"
#include "admin_client.h"
#include "arguments.h"
#include "commands/commands.h"
#include "files.h"
#include "io/log.h"
#include "io/signals.h"
#include "io/tuning.h"
#include "settings/usage.h"

#define DEFAULT_ADDRESS "127.0.0.1:8711"

enum {
    MAX_CONNECTIONS = 256
};

static const char usage[] =
    "Usage: tracecar view [--admin-listen ADDRESS] [--slo SPEC] [FILE...]\n"
    "\n"
    "Serves the viewer and its API on what was kept, with no engine.\n" ARGUMENTS_FILE_HELP "\n"
    "  --admin-listen ADDRESS  where to serve it [" DEFAULT_ADDRESS ", or a free port]\n"
    "  --admin-token TOKEN     require this bearer token; also TRACECAR_ADMIN_TOKEN\n"
    "  --admin-open            let callers from other hosts in without a token\n"
    "  --slo SPEC              judge by any of " SLO_EXAMPLE "\n"
    "\n"
    "Examples:\n"
    "  tracecar view\n"
    "  tracecar view replica-a.jsonl replica-b.jsonl.gz\n";

static bool read_flag(void *context, int code, const char *value)
{
    struct admin_config *config = context;
    if (code == 't')
        config->access.token = (char *)value;
    if (code == 'o')
        config->access.is_open = true;
    if (code != 'l')
        return true;
    config->may_move = false;
    if (address_parse(&config->listen, value))
        return true;
    log_line("--admin-listen: \"%s\": give HOST:PORT, such as " DEFAULT_ADDRESS, value);
    return false;
}

static int serve(struct admin_config *config, struct history *history)
{
    struct attribute name = {TEXT("service.name"), VALUE_TEXT, .text = TEXT("tracecar")};
    struct resource resource = {.attributes = &name, .attribute_count = 1};
    struct extent extent = {0};
    if (!history_extent(history, &extent)) {
        log_line("%s", history_problem(history));
        return EXIT_FAILURE;
    }
    if (!extent.requests)
        log_line("there are no requests yet; they show here once a sidecar has kept some");
    struct signals signals;
    signals_block(&signals, true);
    struct admin *admin =
        admin_start(config, (struct services){.history = history, .resource = &resource});
    if (!admin)
        return EXIT_FAILURE;

    char address[ADDRESS_TEXT_BYTES];
    address_format(&config->listen, address);
    log_line("viewer of %lld request%s on http://%s", (long long)extent.requests,
             extent.requests == 1 ? "" : "s", address);
    access_announce(&config->access, &config->listen);
    while (!signals.stopping)
        signals_wait(&signals, SIGNALS_FOREVER);
    signals_exit_on_next();
    admin_stop(admin);
    return EXIT_SUCCESS;
}

static int run(struct admin_config *config, const struct arguments *arguments)
{
    config->slo = arguments->slo;
    config->files = arguments->paths;
    config->file_count = arguments->count;
    tuning_malloc();
    struct history *history = files_open(config->files, config->file_count, FILES_BROWSED);
    for (size_t i = 0; history && i < arguments->count; i++) {
        if (admin_client_is_url(arguments->paths[i]))
            log_line("showing a copy of the records at %s, whose own viewer stays current",
                     arguments->paths[i]);
    }
    log_start_writer();
    int status = history ? serve(config, history) : EXIT_FAILURE;
    history_free(history);
    log_flush();
    return status;
}

int view_main(int argc, char **argv)
{
    static const struct option flags[] = {{"admin-listen", required_argument, NULL, 'l'},
                                          {"admin-token", required_argument, NULL, 't'},
                                          {"admin-open", no_argument, NULL, 'o'},
                                          {"slo", required_argument, NULL, ARGUMENT_SLO},
                                          {"help", optional_argument, NULL, 'h'},
                                          {0}};
    static const struct command_syntax syntax = {usage, flags, read_flag};
    struct admin_config config = {.access.token = getenv("TRACECAR_ADMIN_TOKEN"),
                                  .max_connections = MAX_CONNECTIONS,
                                  .join.max_request_bytes = KIB};
    config.may_move = address_parse(&config.listen, DEFAULT_ADDRESS);
    struct arguments arguments;
    int status;
    if (!arguments_read(&arguments, &syntax, &config, argc, argv, &status))
        return status;
    if (config.access.token && !config.access.token[0])
        log_line("the admin token is empty; give one, or leave it unset");
    else if (arguments_default_paths(&arguments, false))
        status = run(&config, &arguments);
    arguments_fini(&arguments);
    return status;
}
