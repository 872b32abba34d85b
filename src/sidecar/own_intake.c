#include "own_intake.h"

#include "io/random.h"

bool own_intake_start(struct own_intake *intake, const struct admin_config *admin, bool over_grpc,
                      struct joiner *joiner)
{
    uint8_t secret[INTAKE_TOKEN_BYTES];
    struct admin_config *config = &intake->config;
    *intake = (struct own_intake){.config = *admin};
    random_fill(secret, sizeof(secret));
    hex_encode(intake->token, secret, sizeof(secret));
    config->access = (struct access_config){.token = intake->token};
    config->only_takes_spans = true;
    config->listen.v4 =
        (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (over_grpc)
        intake->grpc = grpc_server_start(config, &config->listen, joiner);
    else
        intake->http = admin_start(config, (struct services){.joiner = joiner});
    address_format(&config->listen, intake->address);
    return intake->grpc || intake->http;
}

void own_intake_stop(struct own_intake *intake)
{
    grpc_server_stop(intake->grpc);
    admin_stop(intake->http);
}
