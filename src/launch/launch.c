#include "launch/launch.h"

#include <stdlib.h>
#include <unistd.h>

#include "display.h"
#include "io/clock.h"
#include "io/log.h"
#include "plan.h"
#include "probe.h"
#include "reporting.h"
#include "state/asker.h"

static const int64_t readiness_poll_ns = 25 * MILLISECOND_NS;
static const int64_t readiness_timeout_ns = 30 * SECOND_NS;
/* An engine logs each 503 that it answers while it loads, so it is asked less often then. */
static const int64_t pause_after_answer_ns = 250 * MILLISECOND_NS;
/* Time for the engine to send two batches of spans. Some engines do not flush as they stop. */
static const int64_t last_spans_ns = SECOND_NS;

struct launch *launch_new(const struct launch_config *config, struct launch_plan *plan, int *status)
{
    struct launch *launch = malloc(sizeof(*launch));
    if (!launch)
        abort();
    *launch = (struct launch){.config = config,
                              .config_file = BUF(MIB),
                              .model_config = BUF(4 * MIB),
                              .help = BUF(4 * MIB),
                              .claim_fd = -1,
                              .settings = BUF(16 * KIB),
                              .key = BUF(16 * KIB)};
    *plan = (struct launch_plan){0};
    keeper_save_inherited(&launch->inherited);
    command_init(&launch->command, config->argv, environ);

    struct buf problem = BUF(MIB);
    *status = plan_make(launch, plan, &problem);
    if (*status) {
        log_line("%.*s", (int)problem.len, problem.data);
        launch_free(launch);
        launch = NULL;
    }
    buf_fini(&problem);
    return launch;
}

void launch_free(struct launch *launch)
{
    if (!launch)
        return;
    if (launch->claim_fd >= 0)
        close(launch->claim_fd);
    command_fini(&launch->command);
    buf_fini(&launch->config_file);
    buf_fini(&launch->model_config);
    buf_fini(&launch->help);
    buf_fini(&launch->installation.help_question);
    buf_fini(&launch->settings);
    buf_fini(&launch->key);
    free(launch);
}

bool launch_probe(struct launch *launch, const struct waiter *waiter, bool *can_send_spans)
{
    struct command *command = &launch->command;
    const struct engine *engine = command->engine;
    struct probe probe = {command, &launch->inherited, &launch->installation, waiter, false};
    if ((launch->wants_flags || launch->wants_spans || launch->wants_follower) &&
        !plan_ask_for_help(launch, waiter))
        return false;

    struct text help = buf_text(&launch->help);
    if (launch->wants_follower && reporting_help_has(help, engine->follower_flag)) {
        command_add(command, text_of(engine->follower_flag));
        command_add(command, text_of(launch->place.host));
    }
    *can_send_spans = launch->wants_spans && reporting_help_has(help, engine->spans.help_has);
    if (*can_send_spans && engine->spans.uses_python_sdk)
        *can_send_spans = probe_python_sdk(&probe);
    return !probe.interrupted;
}

static struct launch_additions add_reporting(struct launch *launch,
                                             const struct span_intake *intake)
{
    struct command *command = &launch->command;
    struct launch_additions additions = {0};
    launch->sends_spans = intake != NULL;
    if (launch->wants_flags)
        additions.undo = reporting_add_flags(command, buf_text(&launch->help), launch->sends_spans);
    if (intake) {
        reporting_add_spans(command, intake->address, intake->token);
        additions.pinned_query = reporting_pinned_level(command);
        additions.replaced_route = command->engine->spans.settings_route;
    }
    if (launch->config->asks_state && launch->config->reporting)
        launch->is_quiet = reporting_disable_poll_logging(command, buf_text(&launch->help));
    return additions;
}

bool launch_start(struct launch *launch, const struct span_intake *intake,
                  struct launch_additions *additions)
{
    const struct command *command = &launch->command;
    *additions = add_reporting(launch, intake);
    struct string_list original = {environ, 0};
    while (environ[original.count])
        original.count++;
    struct buf line = BUF(16 * MIB);
    display_command(&line, command, &original);
    log_line("running%.*s", (int)line.len, line.data);
    log_flush(); /* so that it comes before the engine's own output */
    buf_fini(&line);

    struct child_spec spec = {.path = launch->path,
                              .argv = command->words.items,
                              .environment = command->variables.items,
                              .inherited = &launch->inherited,
                              .output_fd = -1,
                              .stops_its_workers = command->engine != &engine_unknown};
    return child_start(&launch->child, &spec);
}

/* The first of the engine's API keys, or NULL. */
static const char *find_key(struct launch *launch)
{
    const struct command *command = &launch->command;
    const struct engine_routes *routes = &command->engine->routes;
    const char *path = command_value(command, routes->key_file_flag, NULL);
    struct buf file = BUF(MIB);
    struct text keys = text_of(command_value(command, routes->key_flags, routes->key_variable));
    if (!keys.data && path && plan_read_file(path, &file))
        keys = text_trim(buf_text(&file));
    struct text key = text_split(&keys, '\n');
    if (routes->key_file_flag) /* such an engine takes a list */
        key = text_split(&key, ',');
    buf_add(&launch->key, text_trim(key));
    buf_fini(&file);
    return launch->key.len ? buf_string(&launch->key) : NULL;
}

struct engine_start launch_describe(struct launch *launch)
{
    const struct command *command = &launch->command;
    struct engine_start start = {
        .keeper = launch->child.keeper,
        .limits = engine_limits_unknown,
        .settings = launch->settings.error ? NO_TEXT : buf_text(&launch->settings),
        .key = find_key(launch),
        .is_quiet = launch->is_quiet,
    };
    if (command->engine->read_command)
        command->engine->read_command(command, &start.limits);
    return start;
}

bool launch_await_answer(struct launch *launch, const struct upstream_config *upstream,
                         const struct waiter *waiter)
{
    const long still_loading = 503;
    struct asker *asker = asker_new(upstream, readiness_timeout_ns);
    if (!asker)
        abort();
    bool is_asking = false;
    int64_t next_ns = 0;
    while (!launch->has_answered && waiter->wait(waiter->context, readiness_poll_ns) &&
           !child_has_ended(&launch->child)) {
        struct asker_answer answer;
        if (!is_asking && clock_now_ns() >= next_ns)
            is_asking = asker_begin(asker, launch->command.engine->ready_path, NULL);
        if (!is_asking || !asker_wait(asker, 0, &answer))
            continue;
        is_asking = false;
        if (answer.status)
            next_ns = clock_now_ns() + pause_after_answer_ns;
        /* A 401 or a 404 shows as well as a 200 that it is serving. */
        launch->has_answered = answer.status && answer.status != still_loading;
    }
    asker_free(asker);
    /* The refused flag may be one of ours, after a change that the probe could not see. */
    if (!launch->child.keeper && launch->child.status == EXIT_WRONG_USAGE)
        probe_forget_help(&launch->installation);
    return launch->has_answered;
}

bool launch_has_ended(struct launch *launch, int *status)
{
    bool has_ended = child_has_ended(&launch->child);
    *status = launch->child.status;
    return has_ended;
}

void launch_stop(struct launch *launch)
{
    const char *name = launch->command.engine->name;
    if (child_has_ended(&launch->child))
        return;
    log_line("stopping %s", name);
    struct timespec pause = clock_timespec(last_spans_ns);
    if (launch->sends_spans && launch->has_answered)
        nanosleep(&pause, NULL);
    if (!child_stop(&launch->child, launch->config->stop_timeout_ns))
        log_line("killed %s, which outlasted --stop-timeout", name);
}
