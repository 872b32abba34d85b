/* Text Generation Inference. This is taken from its source, and has not been run. */
#include "engines/engine.h"

static const struct span_shape span_shapes[] = {
    {"queued", PART_QUEUE, .is_last = true},
    {0},
};

const struct engine tgi_engine = {
    .name = "TGI",
    .spellings = "text-generation-launcher",
    .host_flags = "--hostname",
    .port_flags = "--port,-p",
    .host_variable = "HOSTNAME",
    .port_variable = "PORT",
    .default_host = "0.0.0.0",
    .default_port = "3000",
    .takes_only_ip_hosts = true,
    .immovable = "AIP_HTTP_PORT",
    .ready_path = "/info",
    .streams_need_usage = true,
    .span_shapes = span_shapes,
};
