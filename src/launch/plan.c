#include "plan.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "display.h"
#include "io/address.h"
#include "io/clock.h"
#include "io/log.h"
#include "ports.h"
#include "probe.h"
#include "recipe.h"
#include "reporting.h"

bool plan_ask_for_help(struct launch *launch, const struct waiter *waiter)
{
    struct probe probe = {&launch->command, &launch->inherited, &launch->installation, waiter,
                          false};
    if (!launch->has_asked_for_help && !probe_help(&probe, &launch->help) && !probe.interrupted)
        log_line("warning: %s did not list its flags, so none is added",
                 launch->command.engine->name);
    launch->has_asked_for_help = true;
    return !probe.interrupted;
}

/* Signals are not blocked yet, so one that stops tracecar ends the wait by itself. */
static bool sleep_for(void *context, int64_t ns)
{
    (void)context;
    struct timespec pause = clock_timespec(ns);
    nanosleep(&pause, NULL);
    return true;
}

static const struct waiter sleeper = {sleep_for, NULL};

static struct text help_of(struct launch *launch)
{
    plan_ask_for_help(launch, &sleeper);
    return buf_text(&launch->help);
}

/* Reads only regular files, since reading a pipe would consume the engine's input. */
bool plan_read_file(const char *path, struct buf *contents)
{
    struct stat about;
    FILE *file = stat(path, &about) == 0 && S_ISREG(about.st_mode) ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    for (int c; !contents->error && (c = getc(file)) != EOF;)
        buf_putc(contents, (char)c);
    fclose(file);
    return !contents->error;
}

/* False if there is one that cannot be read. */
static bool read_config_file(struct launch *launch)
{
    const char *path = command_value(&launch->command, launch->command.engine->config_flag, NULL);
    if (path && !plan_read_file(path, &launch->config_file))
        return false;
    launch->command.config = buf_text(&launch->config_file);
    return true;
}

/* A model in a local folder may have any name. Its config.json says what it is. */
static void read_model_config(struct launch *launch)
{
    struct command *command = &launch->command;
    for (size_t at = command->flags_at; at < command->words.count; at++) {
        struct text folder = text_of(command->words.items[at]);
        if (text_starts_with(folder, TEXT("-")))
            text_split(&folder, '=');
        if (!folder.len)
            continue;
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%.*s/config.json", (int)folder.len, folder.data);
        plan_read_file(path, &launch->model_config);
    }
    command->model_config = buf_text(&launch->model_config);
}

static void read_ini_file(struct launch *launch, const char *folder, const char *subfolder)
{
    char path[PATH_MAX];
    struct buf contents = BUF(MIB);
    const struct engine_defaults *defaults = &launch->command.engine->defaults;
    snprintf(path, sizeof(path), "%s%s/%s", folder, subfolder, defaults->ini_file);
    if (plan_read_file(path, &contents) && defaults->reads_ini(help_of(launch), path))
        defaults->read_ini(&launch->command, buf_text(&contents));
    buf_fini(&contents);
}

static void find_defaults(struct launch *launch)
{
    struct command *command = &launch->command;
    const struct engine *engine = command->engine;
    if (engine->defaults.read_help &&
        !command_value(command, engine->port_flags, engine->port_variable))
        engine->defaults.read_help(command, help_of(launch));
    if (!engine->defaults.ini_file)
        return;
    const char *own_folder = command_value(command, NULL, "XDG_CONFIG_HOME");
    const char *home = command_value(command, NULL, "HOME");
    read_ini_file(launch, "/etc", "");
    if (own_folder)
        read_ini_file(launch, own_folder, "");
    else if (home)
        read_ini_file(launch, home, "/.config");
}

/* See recipe.h. */
static bool follow_recipe(struct launch *launch, struct buf *problem)
{
    struct command *command = &launch->command;
    if (!recipe_applies(command))
        return true;
    const char *print_flag = command->engine->recipe.print_flag;
    struct text help = help_of(launch);
    if (help.len && !reporting_help_has(help, print_flag))
        return true; /* a version without recipes */
    struct probe probe = {command, &launch->inherited, &launch->installation, &sleeper, false};
    struct buf output = BUF(MIB);
    bool is_applied =
        help.len && probe_recipe(&probe, &output) && recipe_write_out(command, buf_text(&output));
    buf_fini(&output);
    if (!is_applied)
        buf_printf(problem,
                   "given only a model, %s chooses its own flags, and it did not say which; run "
                   "it with %s, and write out the flags that it prints",
                   command->engine->name, print_flag);
    return is_applied;
}

static bool use_engine_address(struct launch *launch, struct launch_plan *plan, struct buf *problem)
{
    const struct engine *engine = launch->command.engine;
    const struct listen_place *place = &launch->place;
    union address address;
    if (!relocation_find(&launch->command, &launch->place, problem))
        return false;
    bool is_both =
        engine->is_dual_stack && strcmp(place->host, "0.0.0.0") == 0 && ports_have_dual_stack();
    snprintf(plan->listen, sizeof(plan->listen), "[%s]:%d", is_both ? "::" : place->host,
             place->port);
    if (!address_parse(&address, plan->listen)) {
        buf_printf(problem, "%s's host, \"%s\", has no address; give one as --listen HOST:PORT",
                   engine->name, place->host);
        return false;
    }
    plan->hides_host = engine->checks_host_on_loopback && !address_is_loopback(&address);
    return true;
}

/* Callers from outside reach the engine from one of this host's addresses. If it trusts those, it
 * finds each caller's own in X-Forwarded-For, for its log and for any rule of the user's. */
static void trust_own_addresses(struct command *command, struct launch_plan *plan)
{
    const struct text name = TEXT("FORWARDED_ALLOW_IPS");
    const char *given = string_list_lookup(&command->variables, name);
    plan->drops_remote_scheme = !given;
    if (text_is(text_of(given), "*"))
        return;
    union address own[MAX_OWN_ADDRESSES];
    for (size_t i = 0, count = address_list_own(own, MAX_OWN_ADDRESSES); i < count; i++) {
        char host[INET6_ADDRSTRLEN];
        const char *trusted = string_list_lookup(&command->variables, name);
        address_format_host(&own[i].any, host);
        string_list_extend(&command->variables, name, trusted ? trusted : "127.0.0.1", host);
    }
}

static bool move_engine(struct launch *launch, struct launch_plan *plan, struct buf *problem)
{
    struct command *command = &launch->command;
    const char *stated_listen = launch->config->listen;
    if (command->engine == &engine_unknown) {
        buf_printf(problem,
                   "this %s command starts no server that tracecar knows, so say where it "
                   "listens: tracecar --upstream http://127.0.0.1:PORT -- COMMAND",
                   command->words.items[0]);
        return false;
    }
    if (!relocation_check(command, problem))
        return false;
    /* With --listen, the engine's own address is not needed, so it may stay unknown. */
    bool has_address = use_engine_address(launch, plan, problem);
    if (!has_address && !stated_listen)
        return false;
    buf_clear(problem);
    int port = ports_claim(&launch->claim_fd);
    if (port < 0) {
        buf_printf(problem, "cannot find a port for the engine: %s", strerror(errno));
        return false;
    }
    union address listen;
    plan->is_public = address_parse(&listen, stated_listen ? stated_listen : plan->listen) &&
                      !address_is_loopback(&listen);
    /* A connection to loopback can come from another address only within one family. */
    bool over_ipv6 =
        plan->is_public && listen.any.sa_family == AF_INET6 && ports_lack_family(AF_INET);
    relocation_apply(command, over_ipv6, port);
    snprintf(plan->upstream, sizeof(plan->upstream), "http://%s:%d",
             over_ipv6 ? "[::1]" : "127.0.0.1", port);
    const char *follower = command->engine->follower_flag;
    launch->wants_follower =
        follower && launch->place.host[0] && !command_find(command, follower).data;
    return true;
}

/* For an engine that is not moved. An unknown command may only forward the port, as Docker does,
 * and may not take a connection from another address. */
static bool is_made_public(const struct launch *launch)
{
    const struct launch_config *config = launch->config;
    union address listen;
    if (launch->command.engine == &engine_unknown || config->loopback_family == AF_UNSPEC)
        return false;
    if (!config->listen || !address_parse(&listen, config->listen) || address_is_loopback(&listen))
        return false;
    return !ports_lack_family(config->loopback_family);
}

/* For an engine that is not moved. Another program on its port would be taken for the engine, and
 * get its traffic. */
static bool is_port_in_use(const struct command *command, struct buf *problem)
{
    struct listen_place place;
    bool is_taken = command->engine != &engine_unknown && relocation_check(command, problem) &&
                    relocation_find(command, &place, problem) &&
                    ports_in_use(place.host, place.port);
    buf_clear(problem);
    if (is_taken)
        buf_printf(problem, "%s's port, %d, is already in use", command->engine->name, place.port);
    return is_taken;
}

int plan_make(struct launch *launch, struct launch_plan *plan, struct buf *problem)
{
    const struct launch_config *config = launch->config;
    struct command *command = &launch->command;
    const char *program = command->words.items[0];
    int status = child_find_program(program, &command->variables, launch->path);
    if (status) {
        int shown_len = (int)strcspn(program, "="); /* the rest may be a credential */
        buf_printf(problem, "%.*s: %s", shown_len, program,
                   status == EXIT_NOT_FOUND ? "command not found" : "not an executable file");
        return status;
    }
    bool adds_words = !config->has_upstream || config->reporting;
    if (adds_words && !follow_recipe(launch, problem))
        return EXIT_WRONG_USAGE;
    find_defaults(launch);
    bool knows_settings = read_config_file(launch);
    display_settings(&launch->settings, command); /* before the address is moved or flags added */
    if (!config->has_upstream && !move_engine(launch, plan, problem))
        return EXIT_WRONG_USAGE;
    if (config->has_upstream && is_port_in_use(command, problem))
        return EXIT_FAILURE;
    if (config->has_upstream)
        plan->is_public = is_made_public(launch);
    if (plan->is_public && command->engine->is_on_uvicorn)
        trust_own_addresses(command, plan);
    plan->engine = command->engine == &engine_unknown ? NULL : command->engine;
    if (!config->reporting)
        return 0;

    if (!knows_settings)
        log_line("adding no flags: the engine's configuration file cannot be read beforehand");
    if (plan->engine)
        read_model_config(launch);
    launch->wants_flags = knows_settings && reporting_wants_flags(command);
    if (knows_settings) {
        /* This also withholds tracecar's own OTEL_* from the engine, whether or not spans are
         * taken. */
        bool may_set_up_spans = reporting_claim_spans(command);
        launch->wants_spans = may_set_up_spans && config->takes_spans;
    }
    plan->needs_usage = command->engine->streams_need_usage &&
                        !command_find(command, command->engine->forces_usage).data;
    plan->may_send_spans = launch->wants_spans;
    plan->sends_grpc = reporting_uses_grpc(command);
    return 0;
}
