/* Recognising and rewriting engines' commands, in the spellings that people use. */
#include "launch/display.h"
#include "launch/relocation.h"
#include "launch/reporting.h"
#include "unit.h"

/* `line` is split at spaces, for which '~' stands within a word. Leading NAME=VALUE words are the
 * environment, which `original` gets too. */
static void parse(struct command *command, struct string_list *original, const char *line)
{
    struct string_list argv = {0};
    *original = (struct string_list){0};
    string_list_add(original, "HOME=/");
    for (struct text rest = text_of(line); rest.data;) {
        struct text word = text_split(&rest, ' ');
        struct string_list *list =
            !argv.count && memchr(word.data, '=', word.len) ? original : &argv;
        string_list_add(list, "%.*s", (int)word.len, word.data);
        for (char *space; (space = strchr(list->items[list->count - 1], '~'));)
            *space = ' ';
    }
    command_init(command, argv.items, original->items);
    string_list_fini(&argv);
}

typedef void step(struct command *command, struct buf *result);
typedef const char *const example[2];

static struct string_list original;

static void check(step *run, example *examples, size_t count, bool is_whole)
{
    for (size_t i = 0; i < count; i++) {
        struct command command;
        struct buf result = BUF(MIB);
        parse(&command, &original, examples[i][0]);
        run(&command, &result);
        const char *found = buf_string(&result), *expected = examples[i][1];
        found += found[0] == ' ';
        if (is_whole ? strcmp(found, expected) != 0 : !strstr(found, expected))
            fail_msg("%s\n  gave %s\n   not %s", examples[i][0], found, expected);
        buf_fini(&result);
        command_fini(&command);
        string_list_fini(&original);
    }
}

static void show(struct command *command, struct buf *result)
{
    display_command(result, command, &original);
}

static void locate(struct command *command, struct buf *result)
{
    struct listen_place place;
    if (command->engine->defaults.read_help)
        command->engine->defaults.read_help(
            command, TEXT("--host H (default: h)\n--port PORT to use (default: 9931)"));
    if (command->engine == &engine_unknown)
        buf_puts(result, "unknown");
    else if (relocation_check(command, result) && relocation_find(command, &place, result))
        buf_printf(result, "%s %s %d", command->engine->name, place.host, place.port);
}

static void move(struct command *command, struct buf *result)
{
    relocation_apply(command, false, 7);
    show(command, result);
}

static void report(struct command *command, struct buf *result)
{
    reporting_add_flags(command,
                        TEXT("[--enable-per-request-metrics] --enable-metrics-for-all\n"
                             "--enable-prompt-tokens-details, --enable-cache-report"),
                        false);
    show(command, result);
}

static void trace(struct command *command, struct buf *result)
{
    if (reporting_claim_spans(command))
        reporting_add_spans(command, "127.0.0.1:7", "T");
    show(command, result);
}

TEST(engines_are_known_in_every_spelling)
{
    example examples[] = {
        {"vllm serve m", "vLLM 0.0.0.0 8000"},
        {"/opt/venv/bin/vllm serve m", "vLLM 0.0.0.0 8000"},
        {"python3.12 -u -X dev -m vllm.entrypoints.openai.api_server", "vLLM 0.0.0.0 8000"},
        {"python -m vllm.entrypoints.cli.main serve m", "vLLM 0.0.0.0 8000"},
        {"uv run --with vllm -- vllm serve m --port 1", "vLLM 0.0.0.0 1"},
        {"uvx vllm@0.35.0 serve m", "vLLM 0.0.0.0 8000"},
        {"numactl -m 0 vllm serve m", "vLLM 0.0.0.0 8000"},
        {"uv run python -m sglang.launch_server", "SGLang 127.0.0.1 30000"},
        {"uv run -m sglang.launch_server", "SGLang 127.0.0.1 30000"},
        {"conda run -n tritonserver sglang serve m", "SGLang 127.0.0.1 30000"},
        {"./llama-server -m m.gguf", "llama.cpp 127.0.0.1 9931"},
        {"llama serve -m m.gguf", "llama.cpp 127.0.0.1 9931"},
        {"ollama start", "Ollama 127.0.0.1 11434"},
        {"text-generation-launcher --model-id m", "TGI 0.0.0.0 3000"},
        {"nice -n 5 tritonserver --model-repository=/m", "Triton 0.0.0.0 8000"},
        {"taskset ff /usr/bin/time -v uv tool run --no-cache vllm serve m", "vLLM 0.0.0.0 8000"},
        {"conda run --no-capture-output -n e python -m sglang.launch_server",
         "SGLang 127.0.0.1 30000"},
        {"nohup docker run image vllm serve m", "unknown"},
        {"stdbuf -oL ssh host vllm serve m", "unknown"},
        {"numactl --membind=0 sudo ollama serve", "unknown"},
        {"nice env OLLAMA_HOST=:1 ollama serve", "unknown"},
        {"uv run -- xargs llama-server", "unknown"},
        {"uv run --no-sync serve.py llama-server", "unknown"},
        {"vllm", "unknown"},
        {"vllm bench serve", "unknown"},
        {"ollama run m", "unknown"},
        {"docker run image vllm serve m", "unknown"},
        {"sh -c vllm~serve~m", "unknown"},
        {"python serve.py llama-server", "unknown"},
        {"uv run serve.py llama-server", "unknown"},
        {"python -m http.server", "unknown"},
        {"python -", "unknown"},
        {"env -i ollama serve", "unknown"},
        {"env", "unknown"},
    };
    check(locate, examples, ARRAY_COUNT(examples), true);
}

TEST(address_comes_from_flags_then_variables_then_defaults)
{
    example examples[] = {
        {"vllm serve m --port=1 --host ::", "vLLM :: 1"},
        {"vllm serve m --port 1 --port 2 --host=", "vLLM 0.0.0.0 2"},
        {"vllm serve m --por 1 --hos=h --pooler-config x", "vLLM h 1"},
        {"VLLM_PORT=1 PORT=2 vllm serve m", "vLLM 0.0.0.0 8000"},
        {"vllm serve --config c --host h --port 1", "vLLM h 1"},
        {"vllm serve m -dp 2 -asc 2", "vLLM 0.0.0.0 8000"},
        {"SGLANG_RUST_SERVER=1 sglang serve m --dp-size 1", "SGLang 127.0.0.1 30000"},
        {"SGLANG_RUST_SERVER=false sglang serve m --dp-size 2", "SGLang 127.0.0.1 30000"},
        {"LLAMA_ARG_HOST=h LLAMA_ARG_PORT=1 llama-server", "llama.cpp h 1"},
        {"LLAMA_ARG_PORT=1 llama-server --no-host --port 2", "llama.cpp 127.0.0.1 2"},
        {"LLAMA_ARG_PORT=1 env LLAMA_ARG_PORT=2 llama-server", "llama.cpp 127.0.0.1 2"},
        {"HOSTNAME=4f2a9c PORT=80 text-generation-launcher", "TGI 0.0.0.0 80"},
        {"PORT=80 text-generation-launcher -p 1 --hostname ::1", "TGI ::1 1"},
        {"text-generation-launcher -p1", "TGI 0.0.0.0 1"},
        {"tritonserver --http-po=1 --grpc-port 2 --http-address h", "Triton h 1"},
        {"OLLAMA_HOST= ollama serve", "Ollama 127.0.0.1 11434"},
        {"OLLAMA_HOST=0.0.0.0 ollama serve", "Ollama 0.0.0.0 11434"},
        {"OLLAMA_HOST=:1 ollama serve", "Ollama 0.0.0.0 1"},
        {"OLLAMA_HOST=~\"h:1\" ollama serve", "Ollama h 1"},
        {"OLLAMA_HOST=http://h ollama serve", "Ollama h 80"},
        {"OLLAMA_HOST=https://h/ ollama serve", "Ollama h 443"},
        {"OLLAMA_HOST=http://h:1/path ollama serve", "Ollama h 1"},
        {"OLLAMA_HOST=[::1]:1 ollama serve", "Ollama ::1 1"},
        {"OLLAMA_HOST=[::] ollama serve", "Ollama :: 11434"},
        {"OLLAMA_HOST=::1 ollama serve", "Ollama ::1 11434"},
    };
    check(locate, examples, ARRAY_COUNT(examples), true);
}

TEST(an_address_that_cannot_be_taken_says_why)
{
    example examples[] = {
        {"vllm serve --config c", "--listen"},
        {"sglang serve --config=c --port 1", "--listen"},
        {"vllm serve m --ssl_certfile c", "TLS (--ssl-certfile)"},
        {"sglang serve m --ssl-keyf=k", "TLS (--ssl-keyfile)"},
        {"LLAMA_ARG_SSL_KEY_FILE=k llama-server", "TLS (LLAMA_ARG_SSL_KEY_FILE)"},
        {"vllm serve m --uds /s", "--upstream"},
        {"llama-server --host /s.sock", "--upstream unix:PATH"},
        {"sglang serve m --disaggregation-mode prefill", "--upstream"},
        {"vllm serve m -dpm", "with -dpm,"},
        {"vllm serve m --api-server-count 0", "no API server"},
        {"vllm serve m -asc=0", "no API server"},
        {"sglang serve m --encoder-only", "--encoder-only"},
        {"sglang serve m --language-only", "--language-only"},
        {"sglang serve m --gated-launch-port 1", "--gated-launch-port"},
        {"sglang serve m --remote-instance-weight-loader-start-seed-via-transfer-engine",
         "-start-seed-"},
        {"sglang serve m --enable-http2", "--enable-http2"},
        {"SGLANG_RUST_SERVER=1 sglang serve m --dp-size 2", "data-parallel ranks"},
        {"SGLANG_RUST_SERVER=true sglang serve m --dp 2", "data-parallel ranks"},
        {"llama-server --host x.sock,127.0.0.1", "several addresses"},
        {"AIP_MODE=PREDICTION llama-server", "AIP_MODE"},
        {"vllm serve m --port 65536", "\"65536\", is not a number"},
        {"vllm serve m --port", "\"\", is not a number"},
    };
    check(locate, examples, ARRAY_COUNT(examples), false);
}

TEST(moving_changes_only_the_address)
{
    example examples[] = {
        {"vllm serve m --port 1 -tp 2 --hos=h --port=3",
         "vllm serve m -tp 2 --host 127.0.0.1 --port 7"},
        {"uv run -- vllm serve --port 1 --served-model-name a b -- m",
         "uv run -- vllm serve --served-model-name a b --host 127.0.0.1 --port 7 -- ***"},
        {"uv run -p 3.12 text-generation-launcher -p 1",
         "uv run -p 3.12 text-generation-launcher --hostname 127.0.0.1 --port 7"},
        {"env A=b OLLAMA_HOST=:1 ollama serve", "A=*** OLLAMA_HOST=127.0.0.1:7 ollama serve"},
        {"tritonserver --grpc-port 1",
         "tritonserver --grpc-port 1 --http-address 127.0.0.1 --http-port 7"},
    };
    check(move, examples, ARRAY_COUNT(examples), true);
}

TEST(flags_are_added_if_accepted_and_left_to_tracecar)
{
    example examples[] = {
        {"vllm serve", "vllm serve --enable-per-request-metrics --enable-prompt-tokens-details"},
        {"vllm serve --enable_per_request_metrics --no-enable-prompt-tokens-details",
         "vllm serve --enable_per_request_metrics --no-enable-prompt-tokens-details"},
        {"vllm serve --disable-log-stats",
         "vllm serve --disable-log-stats --enable-prompt-tokens-details"},
        {"sglang serve", "sglang serve --enable-cache-report"},
        {"sglang serve moonshotai/Kimi-K3", "sglang serve moonshotai/Kimi-K3"},
        {"llama-server", "llama-server"},
    };
    check(report, examples, ARRAY_COUNT(examples), true);
}

#define OTLP "OTEL_EXPORTER_OTLP_"
#define TOKEN OTLP "TRACES_HEADERS=*** "
#define SAMPLER "OTEL_TRACES_SAMPLER=always_on "

TEST(spans_are_asked_for_unless_the_user_has_taken_charge)
{
    example examples[] = {
        {"OTEL_SERVICE_NAME=mine vllm serve",
         TOKEN "OTEL_BSP_SCHEDULE_DELAY=500 " SAMPLER
               "vllm serve --otlp-traces-endpoint http://127.0.0.1:7"},
        {OTLP "TRACES_PROTOCOL=http/protobuf SGLANG_TRACE_LEVEL=2 sglang serve", TOKEN SAMPLER
         "sglang serve --enable-trace --otlp-traces-endpoint http://127.0.0.1:7/v1/traces"},
        {OTLP "TRACES_PROTOCOL=http/json " OTLP "HEADERS=a VLLM_USE_RUST_FRONTEND=1 vllm serve",
         "env -u " OTLP "TRACES_PROTOCOL -u " OTLP "HEADERS vllm serve"},
        {"vllm serve --disable-log-stats", "vllm serve --disable-log-stats"},
        {OTLP "HEADERS=a vllm serve --otlp_traces_endpoint=x",
         "vllm serve --otlp_traces_endpoint=x"},
        {"sglang serve --enable-trace", "sglang serve --enable-trace"},
        {"tritonserver --trace-level=OFF", "tritonserver --trace-level=***"},
        {OTLP "HEADERS=a ollama serve", "ollama serve"},
    };
    check(trace, examples, ARRAY_COUNT(examples), true);
}

TEST(a_configuration_file_counts_as_flags)
{
    struct command command;
    parse(&command, &original, "vllm serve --config c");
    command.config = TEXT("# ssl-keyfile: k\r\nmodel: /uds\r\ngrpc-port: 1\r\n\"ssl_certfile\": c");
    assert_text(command_find(&command, "--ssl-keyfile,--uds,--grpc,--ssl-certfile"),
                "--ssl-certfile");
    assert_int_equal(command_number(&command, "--grpc-port", 0), 1);
    command_fini(&command);
    string_list_fini(&original);
}

TEST(an_ini_file_gives_defaults)
{
    struct command command;
    struct listen_place place;
    parse(&command, &original, "LLAMA_ARG_HOST=h llama-server");
    command.engine->defaults.read_ini(&command, TEXT("port = 1\nhost = g\n"));
    command.engine->defaults.read_ini(
        &command, TEXT("LLAMA_ARG_PORT=2 # ours\r\n[*]\nport = 3\n[m]\nport = 4"));
    assert_true(relocation_find(&command, &place, NULL));
    assert_string_equal(place.host, "h");
    assert_int_equal(place.port, 2);
    command_fini(&command);
    string_list_fini(&original);
}

TEST(only_harmless_values_are_shown)
{
    example examples[] = {
        {"x --api-key a 1 --port 1", "x --api-key *** *** --port 1"},
        {"x --api_key=a --admin-api-key -b3Kx9 -m m", "x --api_key=*** --admin-api-key *** -m m"},
        {"x -hft a --ssl-keyfile-password b", "x -hft *** --ssl-keyfile-password ***"},
        {"x --hf-token --max-tokens 1 --auth-tokens t",
         "x --hf-token --max-tokens 1 --auth-tokens ***"},
        {"x --connect-code 123456 --never-heard-of=a", "x --connect-code *** --never-heard-of=***"},
        {"x --mcp-servers-json {\"args\":[\"a\"]}", "x --mcp-servers-json ***"},
        {"env HF_TOKEN=a vllm serve https://u:p@h/m", "HF_TOKEN=*** vllm serve ***"},
        {"env CUDA_VISIBLE_DEVICES=0,1 vllm serve Qwen/Qwen3-8B -tp 2",
         "CUDA_VISIBLE_DEVICES=0,1 vllm serve Qwen/Qwen3-8B -tp 2"},
        {"uv run --token a vllm serve m", "uv run --token *** vllm serve m"},
        {"x --api a --hf-tok c --api-server-count 2 --hf-repo r",
         "x --api *** --hf-tok *** --api-server-count 2 --hf-repo r"},
        {"x --model https://h/a/m --model-path m?sig=a", "x --model *** --model-path ***"},
        {"sh -c x~--api-key~a~b", "sh -c ***"},
        {"script a", "script ***"},
        {"x --http-restricted-api=health:k=v", "x --http-restricted-api=***"},
        {"x --model  a\nb", "x --model '' ***"},
    };
    check(show, examples, ARRAY_COUNT(examples), true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(engines_are_known_in_every_spelling),
        cmocka_unit_test(address_comes_from_flags_then_variables_then_defaults),
        cmocka_unit_test(an_address_that_cannot_be_taken_says_why),
        cmocka_unit_test(moving_changes_only_the_address),
        cmocka_unit_test(flags_are_added_if_accepted_and_left_to_tracecar),
        cmocka_unit_test(spans_are_asked_for_unless_the_user_has_taken_charge),
        cmocka_unit_test(a_configuration_file_counts_as_flags),
        cmocka_unit_test(an_ini_file_gives_defaults),
        cmocka_unit_test(only_harmless_values_are_shown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
