/* Checks the settings as a whole, and works out what the modules need from them. URLs are never
 * repeated in a message as they were given, because they can hold credentials. */
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/version.h"
#include "history/disk/default_dirs.h"
#include "observe/condenser.h"
#include "otlp/grpc.h"
#include "settings/settings.h"
#include "url.h"

static char *format(const char *pattern, ...) __attribute__((format(printf, 1, 2)));

/* Start-up cannot go on without memory. */
static char *format(const char *pattern, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, pattern);
    if (vasprintf(&text, pattern, arguments) < 0)
        abort();
    va_end(arguments);
    return text;
}

static char *url_authority(const struct url *url)
{
    return url->stated_port ? format("%s:%s", url->host, url->port) : format("%s", url->host);
}

static bool refuse(const struct settings *settings, const char *option, const char *advice)
{
    log_line("%s: %s", option_origin(settings, option)->name, advice);
    return false;
}

/* Turns the export off. Returns true, so that start-up goes on, if the value is from OTEL_*: a
 * platform often sets those for other programs, and that must not keep the engine from starting. */
static bool refuse_export(struct settings *settings, const char *option, const char *advice)
{
    refuse(settings, option, advice);
    settings->otlp_export = false;
    free(settings->pipeline.exporter.url);
    settings->pipeline.exporter.url = NULL;
    return option_origin(settings, option)->layer == LAYER_OTEL;
}

static bool resolve_unix_upstream(struct settings *settings, const char *path)
{
    struct upstream_config *upstream = &settings->proxy.upstream;
    struct engine_identity *engine = &settings->monitor.identity;
    if (strncmp(path, "///", 3) == 0)
        path += 2;
    if (!path[0] || strlen(path) >= sizeof(((struct sockaddr_un *)NULL)->sun_path))
        return refuse(settings, "upstream", "unix: needs a socket's path, of at most 107 bytes");
    upstream->unix_path = format("%s", path);
    upstream->origin = format("http://localhost");
    upstream->authority = format("localhost");
    upstream->path_prefix = format("%s", "");
    engine->host = format("%s", path);
    engine->url = format("http://localhost");
    settings->monitor.address = format("unix:%s", path);
    return true;
}

static bool is_own_address(const struct settings *settings, const struct url *url)
{
    union address engine = {0};
    const union address *own = &settings->proxy.listen;
    char *text = format("%s:%s", url->host, url->port);
    bool same = url_is_local(url) && address_parse(&engine, text) &&
                engine.v4.sin_port == own->v4.sin_port &&
                (address_same_host(&engine, own) ||
                 (own->any.sa_family == AF_INET && own->v4.sin_addr.s_addr == INADDR_ANY));
    free(text);
    return same;
}

static bool use_upstream_url(struct settings *settings, const struct url *url)
{
    struct upstream_config *upstream = &settings->proxy.upstream;
    struct engine_identity *engine = &settings->monitor.identity;
    if (url->user || url->password || url->query)
        return refuse(settings, "upstream",
                      "leave out credentials and any query; each client's own are passed on");
    if (is_own_address(settings, url))
        return refuse(settings, "upstream", "that is tracecar's own --listen; give the engine's");
    upstream->authority = url_authority(url);
    upstream->origin = format("%s://%s", url->scheme, upstream->authority);
    upstream->path_prefix = format("%s", url->path);
    int brackets = url->host[0] == '[';
    engine->host = format("%.*s", (int)strlen(url->host) - 2 * brackets, url->host + brackets);
    engine->port = (int)strtol(url->port, NULL, 10);
    engine->url = format("%s%s", upstream->origin, url->path);
    settings->monitor.address = engine->url;
    if (text_ends_with(text_of(url->path), TEXT("/v1")))
        log_line("warning: the upstream's path comes before every request's, so /v1/models goes to "
                 "%s/v1/models; you probably want it without /v1",
                 url->path);
    return true;
}

static bool resolve_upstream(struct settings *settings)
{
    if (!settings->upstream) {
        log_line(
            "--upstream is required, for example --upstream http://127.0.0.1:8000, unless the "
            "engine's command follows, as in tracecar -- vllm serve MODEL (see tracecar --help)");
        return false;
    }
    if (strncmp(settings->upstream, "unix:", strlen("unix:")) == 0)
        return resolve_unix_upstream(settings, settings->upstream + strlen("unix:"));
    struct url url;
    bool ok;
    if (url_parse(&url, settings->upstream))
        ok = use_upstream_url(settings, &url);
    else
        ok = refuse(settings, "upstream",
                    "give a URL such as http://127.0.0.1:8000, https://HOST or unix:PATH");
    url_fini(&url);
    return ok;
}

static bool resolve_addresses(struct settings *settings)
{
    struct admin_config *admin = &settings->admin;
    admin->enabled = strcasecmp(settings->admin_listen, "off") != 0;
    if (!address_parse(&settings->proxy.listen, settings->listen))
        return refuse(settings, "listen", "give HOST:PORT, such as 127.0.0.1:8710 or [::]:8710");
    if (admin->enabled && !address_parse(&admin->listen, settings->admin_listen))
        return refuse(settings, "admin-listen", "give HOST:PORT, such as 127.0.0.1:8711, or off");
    admin->may_move = option_origin(settings, "admin-listen")->layer == LAYER_DEFAULT;
    admin->access.is_locked =
        !admin->access.token && option_origin(settings, "admin-token")->layer > LAYER_DEFAULT;
    admin->takes_grpc = strcasecmp(settings->grpc_listen, "off") != 0;
    if (admin->takes_grpc && !address_parse(&admin->grpc_listen, settings->grpc_listen))
        return refuse(settings, "otlp-grpc-listen",
                      "give HOST:PORT, such as 127.0.0.1:4317, or off");
    if (admin->takes_grpc && !admin->join.enabled)
        return refuse(settings, "otlp-grpc-listen", "needs --join-engine-spans");
    if (!admin->enabled && !admin->takes_grpc && admin->join.enabled &&
        !settings->plan.may_send_spans)
        return refuse(settings, "admin-listen",
                      "cannot be off with --join-engine-spans, whose spans arrive there unless "
                      "--otlp-grpc-listen is set");
    return true;
}

static void use_endpoint_url(struct settings *settings, const struct url *url)
{
    struct exporter_config *exporter = &settings->pipeline.exporter;
    const char *given = settings->otlp_endpoint, *query = given + strcspn(given, "?#");
    bool names_traces = text_ends_with(text_of(url->path), TEXT("/v1/traces"));
    settings_read_otel_protocol(settings, names_traces || strcmp(url->port, "4318") == 0);
    while (strcasecmp(settings->otlp_protocol, export_protocol_names[exporter->protocol]) != 0 &&
           exporter->protocol < EXPORT_GRPC)
        exporter->protocol++;

    bool is_grpc = exporter->protocol == EXPORT_GRPC;
    bool is_exact = !is_grpc && strcmp(option_origin(settings, "otlp-endpoint")->name,
                                       "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == 0;
    const char *suffix = is_grpc || is_exact || names_traces ? "" : "/v1/traces";
    int base_len = (int)(query - given);
    while (!is_exact && given[base_len - 1] == '/')
        base_len--;
    const char *host = strchr(given, ':') + 1;
    host += strspn(host, "/");
    /* A gRPC method's path is fixed. */
    if (is_grpc)
        exporter->url =
            format("%.*s" GRPC_EXPORT_PATH, (int)(host + strcspn(host, "/?#") - given), given);
    else
        exporter->url = format("%.*s%s%s", base_len, given, suffix, query);
    char *authority = url_authority(url);
    exporter->shown_url =
        format("%s://%s%s%s", url->scheme, authority, is_grpc ? "" : url->path, suffix);
    exporter->is_local = url_is_local(url);
    free(authority);
}

static bool resolve_endpoint(struct settings *settings)
{
    struct url url;
    if (!settings->otlp_endpoint || !settings->otlp_export || !settings->tracing)
        return true;
    const char *advice =
        "give a URL such as http://127.0.0.1:4318, or for gRPC http://127.0.0.1:4317";
    bool ok = true;
    if (url_parse(&url, settings->otlp_endpoint))
        use_endpoint_url(settings, &url);
    else
        ok = refuse_export(settings, "otlp-endpoint", advice);
    url_fini(&url);
    return ok;
}

static bool resolve_headers(struct settings *settings)
{
    struct text list = text_of(settings->otlp_headers), name;
    struct buf value = BUF(list.len + 1);
    bool ok = true;
    while (ok && option_pairs_next(&list, &name, &value)) {
        const char *text = buf_string(&value);
        char *line = format("%.*s: %s", (int)name.len, name.data, text ? text : "");
        ok = strcspn(line, " :") == name.len && !strpbrk(line, "\r\n");
        if (ok)
            ok = queue_push(&settings->pipeline.exporter.headers, line);
        if (!ok)
            free(line);
    }
    buf_fini(&value);
    if (ok)
        return true;
    return refuse_export(settings, "otlp-headers",
                         "a name cannot hold a space or a colon, nor a value a line break");
}

static bool set_attribute(struct resource *resource, struct text key, const char *value)
{
    struct attribute *attribute = resource->attributes,
                     *end = attribute + resource->attribute_count;
    while (attribute < end && !text_equals(key, attribute->key))
        attribute++;
    if (attribute == resource->attributes + MAX_RESOURCE_ATTRIBUTES || !value)
        return false;
    if (attribute == end)
        resource->attribute_count++;
    free((char *)attribute->text.data);
    *attribute = (struct attribute){key, VALUE_TEXT, .text = text_of(format("%s", value))};
    return true;
}

/* Whether a setting of its own beats this key of --resource-attributes. */
static bool is_overridden(const struct settings *settings, struct text key)
{
    const char *option = NULL;
    if (text_is(key, "service.name"))
        option = "service-name";
    else if (text_is(key, INSTANCE_ATTRIBUTE) && settings->instance_name)
        option = "instance-name";
    return option && option_origin(settings, option)->layer >=
                         option_origin(settings, "resource-attributes")->layer;
}

static int listen_port(const struct settings *settings)
{
    return ntohs(settings->proxy.listen.v4.sin_port);
}

static bool resolve_resource(struct settings *settings)
{
    struct resource *resource = &settings->pipeline.resource;
    resource->attributes = settings->resource_storage;
    char host[256] = "";
    gethostname(host, sizeof(host) - 1);
    /* The commands read the default histories of a host's engines together, and tell the engines
     * apart by this name. */
    char host_and_port[sizeof(host) + sizeof(":65535")];
    snprintf(host_and_port, sizeof(host_and_port), "%s:%d", host, listen_port(settings));
    const char *default_name = settings->launch ? host_and_port : host;
    set_attribute(resource, TEXT("service.name"), settings->service_name);
    set_attribute(resource, TEXT("service.version"), TRACECAR_VERSION);
    const struct attribute *instance = &resource->attributes[resource->attribute_count];
    set_attribute(resource, TEXT(INSTANCE_ATTRIBUTE),
                  settings->instance_name ? settings->instance_name : default_name);
    set_attribute(resource, TEXT("host.name"), host);

    struct text list = text_of(settings->resource_attributes), key;
    struct buf value = BUF(list.len + 1);
    bool ok = true;
    while (ok && option_pairs_next(&list, &key, &value)) {
        if (!is_overridden(settings, key))
            ok = set_attribute(resource, key, buf_string(&value));
    }
    buf_fini(&value);
    resource->instance = instance->text;
    if (resource->instance.len > MAX_LABEL_BYTES)
        return refuse(settings, settings->instance_name ? "instance-name" : "resource-attributes",
                      "an instance's name has at most 1024 bytes");
    if (!ok)
        return refuse(settings, "resource-attributes", "give at most 125 attributes");
    return true;
}

static bool resolve_sources(const struct settings *settings, const char *option, const char *list,
                            struct identity_sources *sources)
{
    struct text culprit;
    const char *problem = identity_parse_sources(sources, text_of(list), &culprit);
    if (problem)
        log_line("%s: \"%.*s\" %s", option_origin(settings, option)->name, (int)culprit.len,
                 culprit.data, problem);
    return !problem;
}

static bool resolve_slo(struct settings *settings)
{
    const char *problem =
        settings->slo ? slo_parse(&settings->pipeline.slo, text_of(settings->slo)) : NULL;
    if (problem)
        log_line("%s: \"%s\" %s", option_origin(settings, "slo")->name, settings->slo, problem);
    settings->admin.slo = settings->pipeline.slo;
    return !problem;
}

static bool resolve_keep(struct settings *settings)
{
    struct keep_rules *rules = &settings->pipeline.keep;
    struct text culprit;
    if (!keep_parse(rules, text_of(settings->keep), &culprit)) {
        log_line("%s: \"%.*s\" is not one of failed, cancelled, slow",
                 option_origin(settings, "keep")->name, (int)culprit.len, culprit.data);
        return false;
    }
    if (rules->wants[KEEP_SLOW] && !settings->slo)
        return refuse(settings, "keep", "slow needs --slo, such as --slo " SLO_EXAMPLE);
    if (!settings->tracing)
        *rules = (struct keep_rules){0};
    settings->proxy.records_unsampled = keep_is_set(rules);
    settings->admin.join.holds_unsampled = keep_is_set(rules);
    return true;
}

static bool is_readable(struct settings *settings, const char *option, const char *path)
{
    if (!path || access(path, R_OK) == 0)
        return true;
    char *problem = format("cannot read %s: %s", path, strerror(errno));
    bool goes_on = refuse_export(settings, option, problem);
    free(problem);
    return goes_on;
}

static bool resolve_identity(struct settings *settings)
{
    struct identity_config *identity = &settings->proxy.observer.identity;
    if (!resolve_sources(settings, "session-from", settings->session_from, &identity->session))
        return false;
    return resolve_sources(settings, "caller-from", settings->caller_from, &identity->caller);
}

static bool check_certificate_files(struct settings *settings)
{
    const struct exporter_config *exporter = &settings->pipeline.exporter;
    if (!is_readable(settings, "upstream-ca-file", settings->proxy.upstream.ca_file))
        return false;
    if (!is_readable(settings, "otlp-ca-file", exporter->ca_file))
        return false;
    if (!is_readable(settings, "otlp-client-cert-file", exporter->client_cert_file))
        return false;
    return is_readable(settings, "otlp-client-key-file", exporter->client_key_file);
}

static void choose_default_data_dir(struct settings *settings)
{
    struct data_dir_config *data = &settings->pipeline.data;
    const struct engine *engine = settings->plan.engine;
    char root[PATH_MAX];
    const char *problem = default_dirs_find_root(root);
    if (problem) {
        log_line("keeping only recent requests, in memory, since %s; --data-dir DIR keeps more",
                 problem);
        return;
    }
    data->path = default_dirs_path(root, engine ? engine->name : "engine", listen_port(settings));
    data->is_default = true;
}

static bool resolve_data_dir(struct settings *settings)
{
    struct data_dir_config *data = &settings->pipeline.data;
    if (data->path && strcasecmp(data->path, "off") == 0) {
        free(data->path);
        data->path = NULL;
    }
    if (settings->launch && option_origin(settings, "data-dir")->layer == LAYER_DEFAULT)
        choose_default_data_dir(settings);
    data->captures_content = settings->proxy.observer.capture_content;
    settings->pipeline.cleans_default_dirs = settings->launch != NULL;
    /* So that spans leave before they are old enough for the spool. */
    if (data->path && option_origin(settings, "otlp-delay")->layer == LAYER_DEFAULT)
        settings->pipeline.exporter.delay_ns /= 2;
    return true;
}

/* Sets the members of the modules' configurations that need no check. */
static void derive_configs(struct settings *settings)
{
    struct proxy_config *proxy = &settings->proxy;
    struct exporter_config *exporter = &settings->pipeline.exporter;
    settings->pipeline.exporter.limits.without_usage = !settings->span_usage;
    proxy->tracing_disabled = !settings->tracing;
    if (settings->preserve_host)
        proxy->host_policy = HOST_PRESERVED;
    else if (settings->plan.hides_host)
        proxy->host_policy = HOST_HIDDEN;
    else
        proxy->host_policy = HOST_REPLACED;
    proxy->limits_every_body = option_origin(settings, "max-body-size")->layer > LAYER_DEFAULT;
    proxy->awaits_engine = settings->launch != NULL;
    proxy->join_engine_spans = settings->admin.join.enabled;
    proxy->sampler.follows_parent = strcasestr(settings->sampler, "parentbased_") != NULL;
    if (strcasestr(settings->sampler, "always_"))
        proxy->sampler.ratio = strcasestr(settings->sampler, "always_on") ? 1 : 0;
    settings->reading_allowance =
        (struct allowance){.max_bytes = settings->content_allowance.max_bytes,
                           .small_bytes = CONDENSER_RETAINED_BYTES};
    proxy->observer.content_allowance = &settings->content_allowance;
    proxy->observer.reading_allowance = &settings->reading_allowance;
    settings->admin.observer = &proxy->observer;
    settings->monitor.upstream = &proxy->upstream;
    settings->monitor.starts_engine = settings->launch != NULL;
    settings->monitor.measures_prompts = &proxy->observer.measures_prompts;
    settings->admin.capture_content = proxy->observer.capture_content;
    settings->admin.explain_cache = proxy->explain_cache;
    settings->admin.proxy_listen = &proxy->listen;
    settings->admin.joins_engine_spans = &proxy->join_engine_spans;
    settings->pipeline.request_log.engine_shares_output = settings->launch != NULL;
    settings->admin.max_recent_requests = settings->pipeline.max_recent_requests;
    exporter->gzip = strcasecmp(settings->otlp_compression, "gzip") == 0;
}

bool settings_resolve(struct settings *settings)
{
    /* In this order: the upstream and the data directory need the address to listen on. */
    static bool (*const steps[])(struct settings *) = {
        resolve_addresses,       resolve_upstream, resolve_endpoint, resolve_headers,
        resolve_resource,        resolve_identity, resolve_slo,      resolve_keep,
        check_certificate_files, resolve_data_dir,
    };
    derive_configs(settings);
    for (size_t i = 0; i < ARRAY_COUNT(steps); i++) {
        if (!steps[i](settings))
            return false;
    }
    return true;
}
