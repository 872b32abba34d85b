/* Where an engine that tracecar runs sends its spans: a loopback port with a token of its own,
 * whatever the admin port's settings are. */
#pragma once

#include "admin/admin.h"

enum {
    INTAKE_TOKEN_BYTES = 16
};

/* A zeroed one is stopped. */
struct own_intake {
    char address[ADDRESS_TEXT_BYTES];
    char token[2 * INTAKE_TOKEN_BYTES + 1];
    struct admin_config config;
    struct admin *http;
    struct grpc_server *grpc;
};

/* It takes its limits from `admin`. Logs the cause of any failure. */
MUST_CHECK bool own_intake_start(struct own_intake *intake, const struct admin_config *admin,
                                 bool over_grpc, struct joiner *joiner);
void own_intake_stop(struct own_intake *intake);
