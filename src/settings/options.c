/* The one list of settings, behind the flags, the variables, the file and --help. */
#include <ctype.h>

#include "io/clock.h"
#include "settings/settings.h"

#define AT(member) offsetof(struct settings, member)
#define TEXT_OPTION(name_, value_name_, member, default_value_)         \
    .name = (name_), .value_name = (value_name_), .offset = AT(member), \
    .default_value = (default_value_)
#define SWITCH(name, member, default_value) \
    TEXT_OPTION(name, NULL, member, default_value), .type = OPTION_SWITCH
#define COUNT(name, member, default_value) \
    TEXT_OPTION(name, "N", member, default_value), .type = OPTION_COUNT
#define SIZE(name, member, default_value) \
    TEXT_OPTION(name, "SIZE", member, default_value), .type = OPTION_SIZE
#define DURATION(name, member, default_value) \
    TEXT_OPTION(name, "TIME", member, default_value), .type = OPTION_DURATION

const struct option_spec option_specs[] = {
    {TEXT_OPTION("upstream", "URL", upstream, NULL), .heading = "Traffic",
     .help = "the engine: http://, https:// or unix:PATH (required, unless a known engine's "
             "command follows --)"},
    {TEXT_OPTION("listen", "ADDRESS", listen, "127.0.0.1:8710"), .help = "where clients connect"},
    {SWITCH("preserve-host", preserve_host, "false"),
     .help = "pass the client's Host header on to the engine; the default with a command"},
    {TEXT_OPTION("upstream-ca-file", "FILE", proxy.upstream.ca_file, NULL),
     .if_empty = "the system's certificates are trusted for the engine",
     .help = "certificates to trust for an https engine, in place of the system's"},
    {COUNT("workers", proxy.workers, "1"), .minimum = 1, .maximum = 256,
     .help = "event-loop threads"},
    {COUNT("engine-slots", proxy.engine_slots, "0"),
     .help = "at most N generation requests at the engine; the rest queue here; 0 is no limit"},
    {SWITCH("request-usage", proxy.observer.request_usage, "false"),
     .help = "ask the engine for stream usage when the client did not, and hide the extra event"},
    {SWITCH("direct-writes", proxy.front.direct_writes, "true"),
     .help = "write stream events straight to the socket; false leaves it to libmicrohttpd"},

    {SWITCH("engine-reporting", command.reporting, "true"), .heading = "With the engine's command",
     .help = "turn on the engine's timings, counts and spans; false changes only its address"},
    {DURATION("stop-timeout", command.stop_timeout_ns, "10s"),
     .help = "how long the engine may take to exit, after the drain, before it is killed"},

    {TEXT_OPTION("session-from", "SOURCES", session_from,
                 "header:x-session-id, baggage:session.id, header:session-id, "
                 "header:x-claude-code-session-id, header:x-openwebui-chat-id, "
                 "baggage:gen_ai.conversation.id, header:session_id"),
     .heading = "Sessions and callers",
     .help = "where a request names its session: header:NAME, baggage:KEY, body:KEY.KEY or "
             "api-key, comma-separated, of which the first present wins; or none"},
    {TEXT_OPTION("caller-from", "SOURCES", caller_from, NULL), .help = "the same for its caller"},

    {TEXT_OPTION("otlp-endpoint", "URL", otlp_endpoint, NULL), .heading = "Traces",
     .help = "the collector's base URL; over HTTP, /v1/traces is appended unless already there"},
    {TEXT_OPTION("otlp-protocol", "NAME", otlp_protocol, "http/json"), .type = OPTION_CHOICE,
     .choices = "http/json, http/protobuf, grpc", .help = "http/json, http/protobuf or grpc"},
    {TEXT_OPTION("otlp-headers", "PAIRS", otlp_headers, NULL), .type = OPTION_PAIRS,
     .help = "headers for the collector, as name=value,name=value"},
    {TEXT_OPTION("otlp-compression", "NAME", otlp_compression, "none"), .type = OPTION_CHOICE,
     .choices = "none, gzip", .help = "none or gzip"},
    {TEXT_OPTION("otlp-ca-file", "FILE", pipeline.exporter.ca_file, NULL),
     .if_empty = "the system's certificates are trusted for the collector",
     .help = "certificates to trust for an https collector"},
    {TEXT_OPTION("otlp-client-cert-file", "FILE", pipeline.exporter.client_cert_file, NULL),
     .help = "client certificate for the collector"},
    {TEXT_OPTION("otlp-client-key-file", "FILE", pipeline.exporter.client_key_file, NULL),
     .help = "its private key"},
    {DURATION("otlp-timeout", pipeline.exporter.timeout_ns, "10s"),
     .help = "for one attempt to send a batch"},
    {DURATION("otlp-delay", pipeline.exporter.delay_ns, "1s"),
     .help = "how long spans wait for a batch to fill; --data-dir halves the default"},
    {SWITCH("otlp-export", otlp_export, "true"), .help = "false ignores any endpoint"},
    {SWITCH("tracing", tracing, "true"),
     .help = "false makes no spans; context is still passed on"},
    {TEXT_OPTION("service-name", "NAME", service_name, "tracecar"),
     .help = "the service.name of the spans"},
    {TEXT_OPTION("instance-name", "NAME", instance_name, NULL),
     .help = "this replica, in records, spans and the build metric; the default is the host name, "
             "or HOST:PORT with a command"},
    {TEXT_OPTION("resource-attributes", "PAIRS", resource_attributes, NULL), .type = OPTION_PAIRS,
     .help = "more resource attributes, as key=value,key=value"},
    {TEXT_OPTION("sampler", "NAME", sampler, "parentbased_traceidratio"), .type = OPTION_CHOICE,
     .choices = "always_on, always_off, traceidratio, parentbased_always_on, "
                "parentbased_always_off, parentbased_traceidratio",
     .help = "always_on, always_off or traceidratio, each also with parentbased_ before it"},
    {TEXT_OPTION("sample-ratio", "RATIO", proxy.sampler.ratio, "1"), .type = OPTION_RATIO,
     .help = "the share of traces that a traceidratio sampler keeps"},
    {TEXT_OPTION("keep", "REASONS", keep, NULL),
     .help = "keep the spans of these requests even if not sampled: any of failed,cancelled,slow "
             "(over a bound of --slo)"},
    {SWITCH("capture-content", proxy.observer.capture_content, "false"),
     .help = "keep prompts and outputs on spans"},
    {SWITCH("engine-state", monitor.asks, "true"),
     .help = "ask the engine for its limits and its load; false asks it nothing"},
    {SWITCH("notices", notices, "true"),
     .help = "say on standard error when a trouble starts and ends, and how the run went"},
    {SWITCH("explain-cache", proxy.explain_cache, "true"),
     .help = "say why the prefix cache missed, from hashes of the prompts"},
    {SWITCH("span-usage", span_usage, "true"),
     .help = "false leaves token counts off exported spans, for callers whose own spans have them"},

    {TEXT_OPTION("request-log", "FILE", pipeline.request_log.path, NULL),
     .heading = "Request log and admin port",
     .help = "append a JSON line for each inference request; - is standard output"},
    {TEXT_OPTION("admin-listen", "ADDRESS", admin_listen, "127.0.0.1:8711"),
     .help = "viewer, API, metrics and health; off disables them; the default port moves if it is "
             "taken"},
    {TEXT_OPTION("admin-token", "TOKEN", admin.access.token, NULL), .refuses_empty_flag = true,
     .is_trimmed = true, .if_empty = "the admin port is locked, except for health",
     .help = "bearer token for the admin port, except health and the viewer's files"},
    {SWITCH("admin-open", admin.access.is_open, "false"),
     .help = "let callers that are not on loopback use the whole admin port without a token"},
    {TEXT_OPTION("admin-hosts", "NAMES", admin.access.hosts, NULL),
     .help = "host names, comma-separated, by which the admin port may be used without a token"},
    {SIZE("store-size", pipeline.store.max_bytes, "32MiB"),
     .help = "memory for recent traces; 0 keeps none"},
    {TEXT_OPTION("slo", "SPEC", slo, NULL),
     .help = "the times that a request should keep to: any of " SLO_EXAMPLE},

    {TEXT_OPTION("data-dir", "DIR", pipeline.data.path, NULL), .heading = "History",
     .takes_empty_variable = true,
     .help = "keep requests, their traces and unexported spans here, across restarts; off keeps "
             "none; the default with a command is under ~/.local/state/tracecar"},
    {DURATION("retention", pipeline.data.retention_ns, "7d"), .maximum = 3650 * 86400e9,
     .help = "how long they are kept, in memory too; 0 is no limit"},
    {SIZE("max-data-size", pipeline.data.max_bytes, "1GiB"), .minimum = MIB,
     .help = "all that is in the directory; the oldest goes first"},

    {SWITCH("join-engine-spans", admin.join.enabled, "false"), .heading = "The engine's own spans",
     .help = "accept them on the admin port, and put them in the caller's trace"},
    {TEXT_OPTION("otlp-grpc-listen", "ADDRESS", grpc_listen, "off"),
     .help = "also accept them over gRPC here, such as 127.0.0.1:4317"},
    {TEXT_OPTION("join-attributes", "NAMES", admin.join.id_attributes,
                 "request_id,gen_ai.request.id"),
     .help = "the attributes in which a root span names its request"},
    {TEXT_OPTION("join-generate-prefix", "TEXT", proxy.generate_id_prefix, NULL),
     .help = "what the engine puts before request ids on /inference/v1/generate"},
    {DURATION("join-wait", admin.join.wait_ns, "7s"),
     .help = "how long a request's log line, metrics and export wait for them; 0 never waits"},
    {DURATION("stash-timeout", stash.ttl_ns, "120s"),
     .help = "how long a finished request can still be matched"},
    {DURATION("hold-timeout", admin.join.hold_ns, "30s"),
     .help = "how long a span waits for its root once no request could own it"},

    {DURATION("drain-timeout", proxy.drain_timeout_ns, "25s"), .heading = "Deadlines",
     .help = "how long requests may finish after SIGTERM"},
    {DURATION("flush-timeout", pipeline.flush_timeout_ns, "4s"), .minimum = MILLISECOND_NS,
     .help = "how long spans and log lines may then take to leave"},
    {DURATION("request-timeout", proxy.front.request_timeout_ns, "5m"),
     .help = "for a client to send its request; 0 is no limit"},
    {DURATION("reader-timeout", proxy.front.reader_timeout_ns, "5m"),
     .help = "for a client that has stopped reading; 0 is no limit"},
    {DURATION("idle-timeout", proxy.front.idle_timeout_ns, "11m"),
     .help = "for a client connection between requests; 0 is no limit"},
    {DURATION("connect-timeout", proxy.upstream.connect_timeout_ns, "30s"),
     .minimum = MILLISECOND_NS, .help = "for connecting to the engine"},
    {DURATION("engine-timeout", proxy.engine_timeout_ns, "0"),
     .help = "for an engine that sends nothing; 0 is no limit"},
    {DURATION("upstream-idle-timeout", proxy.upstream.idle_timeout_ns, "3s"),
     .help = "for an unused engine connection; keep it below the engine's own"},

    {SIZE("max-body-size", proxy.max_body_bytes, "100MiB"), .heading = "Limits", .minimum = 1,
     .help = "one inference request's body; once set, any request's"},
    {SIZE("max-buffered-size", proxy.max_buffered_bytes, "1GiB"), .minimum = 1,
     .help = "all request bodies in memory together"},
    {SIZE("max-header-size", proxy.front.max_header_bytes, "20KiB"), .minimum = KIB, .maximum = MIB,
     .help = "one request's line and headers"},
    {COUNT("max-connections", proxy.front.max_connections, "16384"), .minimum = 1,
     .help = "client connections"},
    {COUNT("max-admin-connections", admin.max_connections, "1024"), .minimum = 1,
     .help = "admin connections; past half of that, none is kept alive"},
    {COUNT("max-queued", proxy.max_queued, "1024"), .help = "requests waiting for an engine slot"},
    {COUNT("max-sessions", proxy.max_sessions, "65536"), .minimum = 1,
     .help = "sessions whose turns are counted"},
    {SIZE("max-fingerprint-size", proxy.max_fingerprint_bytes, "32MiB"), .minimum = 4 * KIB,
     .maximum = 4 * (size_t)GIB, .help = "prompt fingerprints, for --explain-cache"},
    {SIZE("max-content-size", proxy.observer.max_content_bytes, "32KiB"), .minimum = 16,
     .maximum = MIB, .help = "one captured text"},
    {SIZE("max-observed-size", content_allowance.max_bytes, "128MiB"),
     .help = "each of: content captured from requests in flight, and replies and WebSocket "
             "messages being read"},
    {SIZE("max-export-queue-size", pipeline.exporter.max_queue_bytes, "64MiB"), .minimum = KIB,
     .help = "spans waiting for the collector"},
    {COUNT("max-export-queue-spans", pipeline.exporter.max_queue_spans, "0"),
     .help = "the same, as a count; 0 is no limit"},
    {COUNT("max-export-batch-spans", pipeline.exporter.max_batch_spans, "512"), .minimum = 1,
     .help = "spans in one batch"},
    {COUNT("max-attributes", pipeline.exporter.limits.max_attributes, "0"),
     .help = "attributes on an exported span; 0 is no limit"},
    {COUNT("max-attribute-length", pipeline.exporter.limits.max_characters, "0"),
     .help = "characters in an exported attribute; 0 is no limit"},
    {SIZE("max-log-queue-size", pipeline.request_log.max_queue_bytes, "16MiB"), .minimum = 4 * KIB,
     .help = "records waiting for the request log"},
    {COUNT("max-recent-requests", pipeline.max_recent_requests, "4096"), .minimum = 1,
     .maximum = 1e6, .help = "records kept for the viewer and the API"},
    {COUNT("max-trace-spans", pipeline.store.max_trace_spans, "10000"), .minimum = 1,
     .help = "stored spans of one trace"},
    {COUNT("max-model-labels", pipeline.max_model_labels, "64"), .maximum = 4096,
     .help = "combinations of model and operation in the metrics"},
    {COUNT("max-stash-entries", stash.max_finished, "4096"),
     .help = "finished requests that can still be matched"},
    {SIZE("max-held-size", admin.join.max_held_bytes, "16MiB"),
     .help = "each of: engine spans waiting for their root, their index, and requests waiting for "
             "them"},
    {SIZE("max-intake-size", admin.join.max_request_bytes, "16MiB"), .minimum = KIB,
     .maximum = KIB * MIB, .help = "one batch of engine spans, before and after inflating"},
};

const size_t option_count = ARRAY_COUNT(option_specs);
_Static_assert(ARRAY_COUNT(option_specs) <= MAX_OPTIONS, "raise MAX_OPTIONS");

static bool matches_name(struct text written, const char *name)
{
    if (written.len != strlen(name))
        return false;
    for (size_t i = 0; i < written.len; i++) {
        int c = written.data[i] == '_' ? '-' : tolower((unsigned char)written.data[i]);
        if (c != name[i])
            return false;
    }
    return true;
}

const struct option_spec *option_find(struct text name)
{
    for (size_t i = 0; i < option_count; i++) {
        if (matches_name(name, option_specs[i].name))
            return &option_specs[i];
    }
    return NULL;
}
