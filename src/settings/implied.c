/* The settings that follow from the engine's command. */
#include "settings/settings.h"

static bool is_stated(const struct settings *settings, const char *name)
{
    return option_origin(settings, name)->layer > LAYER_DEFAULT;
}

/* An empty value implies nothing. */
static bool imply(struct settings *settings, const char *name, const char *value)
{
    return !value[0] || is_stated(settings, name) ||
           option_set(settings, option_find(text_of(name)), value, LAYER_DEFAULT,
                      "the engine's command");
}

bool settings_follow_command(struct settings *settings)
{
    struct launch_config *command = &settings->command;
    const struct launch_plan *plan = &settings->plan;
    command->has_upstream = settings->upstream != NULL;
    command->listen = is_stated(settings, "listen") ? settings->listen : NULL;
    command->takes_spans = settings->tracing && (settings->admin.join.enabled ||
                                                 !is_stated(settings, "join-engine-spans"));
    int status;
    settings->launch = launch_new(command, &settings->plan, &status);
    if (!settings->launch) {
        settings->failure_status = status;
        return false;
    }
    if (plan->upstream[0]) /* it may have been stated as empty */
        settings->upstream = strdup(plan->upstream);
    settings->proxy.upstream.shows_remote_callers = plan->is_public;
    settings->proxy.drops_remote_scheme = plan->drops_remote_scheme;
    settings->proxy.observer.engine = plan->engine;
    settings->pipeline.engine.kind = plan->engine ? plan->engine->name : NULL;
    return imply(settings, "listen", plan->listen) &&
           imply(settings, "preserve-host", plan->hides_host ? "" : "true") &&
           imply(settings, "request-usage", plan->needs_usage ? "true" : "");
}
