#pragma once

#include <stdint.h>

#define SIM_MODEL "simulated"

struct sim_pacing {
    uint64_t token_ns;
    uint64_t prefill_ns;
    uint64_t prefill_token_ns;
};

struct engine_options {
    char host[256];
    char port[6];
    unsigned slots;
    struct sim_pacing pacing;
    const char *otlp_endpoint;      /* NULL: export nothing */
    const char *otlp_grpc_endpoint; /* or NULL */
};

struct traffic_options {
    const char *target;
    unsigned rounds; /* 0: until signalled */
};

/* Both exit: with 0 after --help, with 2 on wrong usage. Strings are borrowed from `argv`. */
struct engine_options options_parse_engine(int argc, char **argv);
struct traffic_options options_parse_traffic(int argc, char **argv);
