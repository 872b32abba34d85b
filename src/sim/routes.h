#pragma once

#include "generation.h"

#include <microhttpd.h>

struct call {
    struct MHD_Connection *connection;
    const char *method;
    const char *path;
    const char *body;
    size_t body_length;
};

/* Blocks while the engine works, so each connection needs a thread of its own. */
enum MHD_Result routes_answer(struct sim_engine *engine, const struct call *call);

enum MHD_Result routes_refuse(struct MHD_Connection *connection, struct refusal refusal);
