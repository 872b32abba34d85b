/* tracecar view */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "admin/admin.h"
#include "commands/commands.h"
#include "files.h"
#include "flags.h"
#include "io/log.h"
#include "io/signals.h"
#include "io/tuning.h"
#include "settings/usage.h"

#define DEFAULT_ADDRESS "127.0.0.1:8711"

enum {
    MAX_CONNECTIONS = 256
};

static const char usage[] =
    "Usage: tracecar view [--admin-listen ADDRESS] [--slo SPEC] FILE...\n"
    "\n"
    "Serves the viewer and its API on request logs or data directories, with no engine.\n"
    "A log may be gzipped; - is standard input.\n"
    "\n"
    "  --admin-listen ADDRESS  where to serve it [" DEFAULT_ADDRESS ", or a free port if that is\n"
    "                          taken]\n"
    "  --admin-token TOKEN     require this bearer token; also TRACECAR_ADMIN_TOKEN\n"
    "  --admin-open            let callers that are not on loopback in without a token\n"
    "  --slo SPEC              judge requests by any of " SLO_EXAMPLE "\n"
    "\n"
    "Example:\n"
    "  tracecar view replica-a.jsonl replica-b.jsonl.gz\n";

/* Prints the reason before it returns false. */
static bool read_flag(struct admin_config *config, int code, char **argv)
{
    switch (code) {
    case 'l':
        config->may_move = false;
        if (address_parse(&config->listen, optarg))
            return true;
        log_line("--admin-listen: \"%s\": give HOST:PORT, such as " DEFAULT_ADDRESS, optarg);
        return false;
    case 't':
        config->access.token = optarg;
        return true;
    case 'o':
        config->access.is_open = true;
        return true;
    case 's':
        return flags_read_slo(&config->slo, optarg);
    default:
        usage_report_bad_flag(code, argv, "tracecar view --help");
        return false;
    }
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

int view_main(int argc, char **argv)
{
    static const struct option flags[] = {{"admin-listen", required_argument, NULL, 'l'},
                                          {"admin-token", required_argument, NULL, 't'},
                                          {"admin-open", no_argument, NULL, 'o'},
                                          {"slo", required_argument, NULL, 's'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    struct admin_config config = {.access.token = getenv("TRACECAR_ADMIN_TOKEN"),
                                  .max_connections = MAX_CONNECTIONS,
                                  .join.max_request_bytes = KIB};
    config.may_move = address_parse(&config.listen, DEFAULT_ADDRESS);
    for (int code; (code = getopt_long(argc, argv, ":h", flags, NULL)) != -1;) {
        if (code == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (!read_flag(&config, code, argv))
            return EXIT_USAGE;
    }
    if (config.access.token && !config.access.token[0]) {
        log_line("the admin token is empty; give one, or leave it unset");
        return EXIT_USAGE;
    }
    if (optind == argc) {
        log_line("view needs a request log or a data directory to show");
        return EXIT_USAGE;
    }
    config.files = argv + optind;
    config.file_count = (size_t)(argc - optind);
    tuning_malloc();
    struct history *history = files_open(config.files, config.file_count, FILES_BROWSED);
    log_start_writer();
    int status = history ? serve(&config, history) : EXIT_FAILURE;
    history_free(history);
    log_flush();
    return status;
}
