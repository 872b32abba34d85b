#include "engines/engines.h"

#include "engines/command.h"
#include "undo.h"

static const char *find_immovable_in_vllm(const struct command *command)
{
    return command_number(command, "--api-server-count,-asc", 1) < 1 ? "no API server" : NULL;
}

/* Each of the Rust server's ranks listens on the port after the one before. */
static const char *find_immovable_in_sglang(const struct command *command)
{
    bool has_ranks =
        command_number(command, "--dp-size,--data-parallel-size", 1) > 1 ||
        command_number(command, "--attn-dp-size,--attention-data-parallel-size", 1) > 1;
    return has_ranks && command_find(command, "SGLANG_RUST_SERVER").data
               ? "SGLANG_RUST_SERVER and several data-parallel ranks"
               : NULL;
}

static const char *find_immovable_in_llama_cpp(const struct command *command)
{
    const char *host = command_value(command, "--host", "LLAMA_ARG_HOST");
    if (host && strchr(host, ','))
        return "several addresses in --host";
    if (text_ends_with(text_of(host), TEXT(".sock")))
        return "a Unix socket in --host";
    return text_is(text_of(command_value(command, NULL, "AIP_MODE")), "PREDICTION") ? "AIP_MODE"
                                                                                    : NULL;
}

const struct engine engines[] = {
    {
        .name = "vLLM",
        .spellings = "vllm serve,-m vllm.entrypoints.cli.main serve,"
                     "-m vllm.entrypoints.openai.api_server,"
                     "-m vllm.entrypoints.launchers.api_server.entry",
        .host_flags = "--host",
        .port_flags = "--port",
        .default_host = "0.0.0.0",
        .default_port = "8000",
        .config_flag = "--config",
        .tls = "--ssl-certfile,--ssl-keyfile",
        .immovable = "--uds,--grpc,--grpc-port,--headless,--data-parallel-multi-port-external-lb,"
                     "-dpm",
        .find_immovable = find_immovable_in_vllm,
        .abbreviates = true,
        .is_on_uvicorn = true,
        .ready_path = "/health",
        .help_flags = "--help=all,--help",
        .reporting =
            {
                /* The last two would show the timings where they cannot be taken out again. */
                {.flag = "--enable-per-request-metrics",
                 .unless = "--no-enable-per-request-metrics,--disable-log-stats,"
                           "--per-request-spec-decode-metrics,VLLM_ENABLE_RESPONSES_API_STORE",
                 .spans_give_the_same = true,
                 .undo = undo_vllm_timings},
                {.flag = "--enable-prompt-tokens-details",
                 .unless = "--no-enable-prompt-tokens-details",
                 .undo = undo_vllm_cache_report},
            },
        .spans = {.words = "--otlp-traces-endpoint %s",
                  .help_has = "--otlp-traces-endpoint",
                  .own = "--otlp-traces-endpoint",
                  .unless = "--disable-log-stats,VLLM_USE_RUST_FRONTEND",
                  .variables = "OTEL_SERVICE_NAME=vllm,OTEL_BSP_SCHEDULE_DELAY=500",
                  .uses_python_sdk = true},
        .streams_need_usage = true,
        .moves_fingerprint = true,
        .forces_usage = "--enable-force-include-usage",
    },
    {
        .name = "SGLang",
        .spellings = "sglang serve,-m sglang.launch_server",
        .host_flags = "--host",
        .port_flags = "--port",
        .default_host = "127.0.0.1",
        .default_port = "30000",
        .config_flag = "--config",
        .tls = "--ssl-certfile,--ssl-keyfile",
        .immovable = "--grpc-mode,--grpc-port,SGLANG_GRPC_PORT,--disaggregation-mode,"
                     "--encoder-only,--language-only,--gated-launch-port,--enable-http2,"
                     "--enable-http-worker-reuseport,--elastic-ep-join-mode",
        .find_immovable = find_immovable_in_sglang,
        .picks_recipe = true,
        .abbreviates = true,
        .is_on_uvicorn = true,
        .ready_path = "/health",
        .help_flags = "--help",
        /* --enable-metrics cannot be undone: it lets any caller add series that stay for good.
         * Kimi K3's replies have their cached count unasked, which must stay. */
        .reporting = {{.flag = "--enable-cache-report",
                       .unless_named = "kimi-k3,kimi_k3",
                       .undo = undo_sglang_cache_report}},
        /* Level 1 has the phases. The default adds a span for every token. */
        .spans = {.words = "--enable-trace --otlp-traces-endpoint %s",
                  .help_has = "--enable-trace,--otlp-traces-endpoint",
                  .own = "--enable-trace,--otlp-traces-endpoint",
                  .unless = "SGLANG_RUST_SERVER",
                  .variables = "SGLANG_TRACE_LEVEL=1",
                  .level_path = "/set_trace_level",
                  .level_name = "level",
                  .level_variable = "SGLANG_TRACE_LEVEL",
                  .uses_python_sdk = true},
        .streams_need_usage = true,
        .forces_usage = "--stream-response-default-include-usage",
    },
    {
        .name = "llama.cpp",
        .spellings = "llama-server,llama serve",
        .host_flags = "--host",
        .port_flags = "--port",
        .host_variable = "LLAMA_ARG_HOST",
        .port_variable = "LLAMA_ARG_PORT",
        .default_host = "127.0.0.1",
        .ini_file = "llama.cpp/config.ini",
        .tls = "--ssl-cert-file,--ssl-key-file,LLAMA_ARG_SSL_CERT_FILE,LLAMA_ARG_SSL_KEY_FILE",
        .immovable = "--reuse-port,LLAMA_ARG_REUSE_PORT",
        .find_immovable = find_immovable_in_llama_cpp,
        .ready_path = "/health",
        .help_flags = "--help",
    },
    {
        .name = "Ollama",
        .spellings = "ollama serve,ollama start",
        .host_variable = "OLLAMA_HOST",
        .default_host = "127.0.0.1",
        .default_port = "11434",
        .host_syntax = HOST_URL,
        .is_dual_stack = true,
        .checks_host_on_loopback = true,
        .ready_path = "/",
        .streams_need_usage = true,
    },
    {
        .name = "TGI",
        .spellings = "text-generation-launcher",
        .host_flags = "--hostname",
        .port_flags = "--port,-p",
        .host_variable = "HOSTNAME",
        .port_variable = "PORT",
        .default_host = "0.0.0.0",
        .default_port = "3000",
        .host_syntax = HOST_IP_OR_ANY,
        .immovable = "AIP_HTTP_PORT",
        .ready_path = "/info",
        .streams_need_usage = true,
    },
    {
        .name = "Triton",
        .spellings = "tritonserver",
        .host_flags = "--http-address",
        .port_flags = "--http-port",
        .default_host = "0.0.0.0",
        .default_port = "8000",
        .follower_flag = "--metrics-address",
        .abbreviates = true,
        .ready_path = "/v2/health/live",
        .help_flags = "--help",
        .spans = {.words = "--trace-config mode=opentelemetry --trace-config level=TIMESTAMPS "
                           "--trace-config rate=1 --trace-config opentelemetry,url=%s",
                  .help_has = "--trace-config,opentelemetry",
                  .own = "--trace-config,--trace-file,--trace-level,--trace-rate,--trace-count",
                  .variables = "OTEL_BSP_SCHEDULE_DELAY=500"},
    },
};

const size_t engine_count = ARRAY_COUNT(engines);

const struct engine unknown_engine = {.name = "the engine", .ready_path = "/health"};
