/* The settings that follow from the engine's command. */
#include <sys/socket.h>

#include "settings/settings.h"
#include "url.h"

static bool is_set_by_user(const struct settings *settings, const char *name)
{
    return option_origin(settings, name)->layer > LAYER_DEFAULT;
}

/* An empty value implies nothing. */
static bool imply(struct settings *settings, const char *name, const char *value)
{
    if (!value[0] || is_set_by_user(settings, name))
        return true;
    return option_set(settings, option_find(text_of(name)), value, LAYER_DEFAULT,
                      "the engine's command");
}

static int loopback_family_of(const char *upstream)
{
    struct url url;
    int family = AF_UNSPEC;
    if (url_parse(&url, upstream) && url_is_local(&url))
        family = url.host[0] == '[' ? AF_INET6 : AF_INET;
    url_fini(&url);
    return family;
}

bool settings_follow_command(struct settings *settings)
{
    struct launch_config *command = &settings->command;
    const struct launch_plan *plan = &settings->plan;
    command->asks_state = settings->monitor.asks;
    command->has_upstream = settings->upstream != NULL;
    if (command->has_upstream)
        command->loopback_family = loopback_family_of(settings->upstream);
    command->listen = is_set_by_user(settings, "listen") ? settings->listen : NULL;
    command->takes_spans = settings->tracing && (settings->admin.join.enabled ||
                                                 !is_set_by_user(settings, "join-engine-spans"));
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
    settings->monitor.engine = plan->engine;
    if (!imply(settings, "listen", plan->listen))
        return false;
    if (!imply(settings, "preserve-host", plan->hides_host ? "" : "true"))
        return false;
    return imply(settings, "request-usage", plan->needs_usage ? "true" : "");
}
