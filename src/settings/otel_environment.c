/* The standard OTEL_* variables, each mapped to one of our settings. */
#include <stdlib.h>

#include "settings/settings.h"

#define OTLP "OTEL_EXPORTER_OTLP_"

/* A later row overrides an earlier one. */
static const struct {
    const char *variable;
    const char *option;
} mappings[] = {
    {OTLP "ENDPOINT", "otlp-endpoint"},
    {OTLP "TRACES_ENDPOINT", "otlp-endpoint"},
    {OTLP "HEADERS", "otlp-headers"},
    {OTLP "TRACES_HEADERS", "otlp-headers"},
    {OTLP "COMPRESSION", "otlp-compression"},
    {OTLP "TRACES_COMPRESSION", "otlp-compression"},
    {"OTEL_BSP_EXPORT_TIMEOUT", "otlp-timeout"},
    {OTLP "TIMEOUT", "otlp-timeout"},
    {OTLP "TRACES_TIMEOUT", "otlp-timeout"},
    {OTLP "CERTIFICATE", "otlp-ca-file"},
    {OTLP "TRACES_CERTIFICATE", "otlp-ca-file"},
    {OTLP "CLIENT_CERTIFICATE", "otlp-client-cert-file"},
    {OTLP "TRACES_CLIENT_CERTIFICATE", "otlp-client-cert-file"},
    {OTLP "CLIENT_KEY", "otlp-client-key-file"},
    {OTLP "TRACES_CLIENT_KEY", "otlp-client-key-file"},
    {"OTEL_SERVICE_NAME", "service-name"},
    {"OTEL_RESOURCE_ATTRIBUTES", "resource-attributes"},
    {"OTEL_TRACES_SAMPLER", "sampler"},
    {"OTEL_BSP_SCHEDULE_DELAY", "otlp-delay"},
    {"OTEL_BSP_MAX_QUEUE_SIZE", "max-export-queue-spans"},
    {"OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "max-export-batch-spans"},
    {"OTEL_ATTRIBUTE_COUNT_LIMIT", "max-attributes"},
    {"OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "max-attributes"},
    {"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "max-attribute-length"},
    {"OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "max-attribute-length"},
};

/* Empty means unset. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

static void apply(struct settings *settings, const char *option_name, const char *value,
                  const char *name)
{
    const struct option_spec *option = option_find(text_of(option_name));
    char origin[96], in_ms[32];
    int64_t ms;
    if (!value)
        return;
    if (option->type == OPTION_DURATION) {
        if (!text_to_int(text_of(value), &ms) || ms < 0) {
            log_line("ignoring %s: \"%s\" is not a whole number of milliseconds", name, value);
            return;
        }
        snprintf(in_ms, sizeof(in_ms), "%lldms", (long long)ms);
        value = in_ms;
    }
    /* option_set starts its error with the origin, so that reads "ignoring NAME: ...". It never
     * rejects plain text, whose origin stays the bare name for later messages. */
    snprintf(origin, sizeof(origin), "%s%s", option->type == OPTION_TEXT ? "" : "ignoring ", name);
    option_set(settings, option, value, LAYER_OTEL, origin);
}

void settings_read_otel_protocol(struct settings *settings, bool endpoint_is_for_http)
{
    const char *name = variable(OTLP "TRACES_PROTOCOL") ? OTLP "TRACES_PROTOCOL" : OTLP "PROTOCOL";
    const char *protocol = variable(name);
    if (!protocol || strcasecmp(protocol, settings->otlp_protocol) == 0 ||
        option_origin(settings, "otlp-protocol")->layer > LAYER_OTEL)
        return;
    if (option_origin(settings, "otlp-endpoint")->layer != LAYER_OTEL)
        log_line("warning: ignoring %s, since the endpoint is not from OTEL_*; sending %s (see "
                 "--otlp-protocol)",
                 name, settings->otlp_protocol);
    else if (endpoint_is_for_http && strcasecmp(protocol, "grpc") == 0)
        log_line(
            "warning: ignoring %s=grpc, since port 4318 and /v1/traces are for HTTP; sending %s",
            name, settings->otlp_protocol);
    else
        apply(settings, "otlp-protocol", protocol, name);
}

void settings_read_otel(struct settings *settings)
{
    for (size_t i = 0; i < ARRAY_COUNT(mappings); i++)
        apply(settings, mappings[i].option, variable(mappings[i].variable), mappings[i].variable);
    if (variable("OTEL_TRACES_SAMPLER") && strcasestr(settings->sampler, "traceidratio"))
        apply(settings, "sample-ratio", variable("OTEL_TRACES_SAMPLER_ARG"),
              "OTEL_TRACES_SAMPLER_ARG");
    if (text_is_nocase(text_of(variable("OTEL_SDK_DISABLED")), "true"))
        apply(settings, "tracing", "false", "OTEL_SDK_DISABLED");

    struct text exporters = text_of(variable("OTEL_TRACES_EXPORTER"));
    if (text_is_nocase(exporters, "none"))
        apply(settings, "otlp-export", "false", "OTEL_TRACES_EXPORTER");
    else if (exporters.data && !text_is_nocase(exporters, "otlp"))
        log_line("warning: ignoring OTEL_TRACES_EXPORTER; it can be otlp or none");
    struct text propagators = text_of(variable("OTEL_PROPAGATORS"));
    if (propagators.data && !text_list_has(propagators, TEXT("tracecontext")))
        log_line("warning: ignoring OTEL_PROPAGATORS; W3C Trace Context is always used");
}
