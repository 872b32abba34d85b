#include "options.h"

#include "clock.h"

#include <getopt.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "tracecar-sim: a simulated inference engine. It runs no model: its words are filler,\n"
    "and its delays are the ones set below.\n"
    "\n"
    "  tracecar-sim [flags]\n"
    "    --listen HOST:PORT            127.0.0.1:8000; port 0 picks a free one\n"
    "    --slots N                     2; further requests queue, in order\n"
    "    --token-time DURATION         20ms for each output token\n"
    "    --prefill-time DURATION       15ms for each prefill, which stalls all decoding,\n"
    "    --prefill-token-time DURATION plus 250us for each prompt token not in the cache\n"
    "    --otlp-grpc-endpoint URL      export the engine's own spans as openinfer does: over\n"
    "                                  gRPC, in new traces, since traceparent is never read\n"
    "    --otlp-endpoint URL           the same over OTLP/HTTP\n"
    "\n"
    "  Routes: /v1/chat/completions, /v1/completions, /inference/v1/generate,\n"
    "  /v1/embeddings, /v1/models, /health. The model is \"" SIM_MODEL "\"; a token is a word.\n"
    "  As in vLLM, a stream reports usage and timings only with stream_options.include_usage.\n"
    "\n"
    "  tracecar-sim traffic --target URL [--rounds N]\n"
    "    Waits for URL to come up, then sends sample requests: conversations, a queue,\n"
    "    a long prompt, a cancellation, and an agent that misses the prefix cache.\n"
    "    Without --rounds, until signalled.\n";

static _Noreturn void reject(const char *flag, const char *value, const char *expected)
{
    fprintf(stderr, "tracecar-sim: %s: \"%s\" is not %s\n", flag, value, expected);
    exit(2);
}

static unsigned parse_integer(const char *flag, const char *text, long min, long max)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < min || value > max) {
        char expected[64];
        snprintf(expected, sizeof(expected), "a whole number from %ld to %ld", min, max);
        reject(flag, text, expected);
    }
    return (unsigned)value;
}

/* NAN for an unknown unit. */
static double ns_per_unit(const char *unit)
{
    if (!strcmp(unit, "s"))
        return 1e9;
    if (!strcmp(unit, "ms"))
        return 1e6;
    if (!strcmp(unit, "us"))
        return 1e3;
    return NAN;
}

static uint64_t parse_duration(const char *flag, const char *text)
{
    char *unit;
    double value = strtod(text, &unit);
    bool is_bare_zero = !*unit && value == 0;
    double ns = is_bare_zero ? 0 : value * ns_per_unit(unit);
    if (unit == text || !(ns >= 0 && ns <= 3600e9))
        reject(flag, text, "a duration of up to an hour, such as 250us, 20ms or 1.5s");
    return (uint64_t)ns;
}

static const char *parse_url(const char *flag, const char *text)
{
    if (strncmp(text, "http://", 7) != 0 && strncmp(text, "https://", 8) != 0)
        reject(flag, text, "an http:// or https:// URL");
    return text;
}

static void parse_listen(struct engine_options *options, const char *text)
{
    const char *colon = strrchr(text, ':');
    if (!colon || colon == text || (size_t)(colon - text) >= sizeof(options->host))
        reject("--listen", text, "HOST:PORT");

    int brackets = text[0] == '[' && colon[-1] == ']';
    snprintf(options->host, sizeof(options->host), "%.*s", (int)(colon - text) - 2 * brackets,
             text + brackets);
    snprintf(options->port, sizeof(options->port), "%hu",
             (unsigned short)parse_integer("--listen", colon + 1, 0, 65535));
}

/* The next flag's code, or 0 at the end. Deals with --help and with anything unknown. */
static int next_flag(int argc, char **argv, const struct option *flags)
{
    int flag = getopt_long(argc, argv, "h", flags, NULL);
    if (flag == 'h') {
        fputs(help, stdout);
        exit(0);
    }
    if (flag == '?') {
        fputs("tracecar-sim: see --help\n", stderr);
        exit(2);
    }
    if (flag == -1 && optind < argc)
        reject("argument", argv[optind], "a flag; see --help");
    return flag == -1 ? 0 : flag;
}

struct engine_options options_parse_engine(int argc, char **argv)
{
    static const struct option flags[] = {
        {"listen", required_argument, NULL, 'l'},
        {"slots", required_argument, NULL, 's'},
        {"token-time", required_argument, NULL, 't'},
        {"prefill-time", required_argument, NULL, 'p'},
        {"prefill-token-time", required_argument, NULL, 'P'},
        {"otlp-endpoint", required_argument, NULL, 'o'},
        {"otlp-grpc-endpoint", required_argument, NULL, 'g'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct engine_options options = {
        .host = "127.0.0.1",
        .port = "8000",
        .slots = 2,
        .pacing = {.token_ns = 20 * NS_PER_MS,
                   .prefill_ns = 15 * NS_PER_MS,
                   .prefill_token_ns = NS_PER_MS / 4},
    };
    for (int flag; (flag = next_flag(argc, argv, flags));) {
        if (flag == 'l')
            parse_listen(&options, optarg);
        else if (flag == 's')
            options.slots = parse_integer("--slots", optarg, 1, 4096);
        else if (flag == 't')
            options.pacing.token_ns = parse_duration("--token-time", optarg);
        else if (flag == 'p')
            options.pacing.prefill_ns = parse_duration("--prefill-time", optarg);
        else if (flag == 'P')
            options.pacing.prefill_token_ns = parse_duration("--prefill-token-time", optarg);
        else if (flag == 'g')
            options.otlp_grpc_endpoint = parse_url("--otlp-grpc-endpoint", optarg);
        else
            options.otlp_endpoint = parse_url("--otlp-endpoint", optarg);
    }
    return options;
}

struct traffic_options options_parse_traffic(int argc, char **argv)
{
    static const struct option flags[] = {
        {"target", required_argument, NULL, 't'},
        {"rounds", required_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct traffic_options options = {0};
    optind = 2; /* past the subcommand */
    for (int flag; (flag = next_flag(argc, argv, flags));) {
        if (flag == 't')
            options.target = parse_url("--target", optarg);
        else
            options.rounds = parse_integer("--rounds", optarg, 1, 1000000);
    }
    if (!options.target) {
        fputs("tracecar-sim: traffic needs --target URL\n", stderr);
        exit(2);
    }
    return options;
}
