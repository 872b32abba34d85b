/* Text Generation Inference. This is taken from its source, and has not been run. */
#include "engines/engine.h"

static const struct span_shape span_shapes[] = {
    {"queued", PART_QUEUE, .is_last = true},
    {0},
};

/* Its fingerprint is its version, and then "native" or the commit of its image. */
static bool has_sign(enum reply_sign sign, struct text value)
{
    struct text version = text_split(&value, '-');
    return sign == SIGN_FINGERPRINT && text_contains(version, TEXT(".")) &&
           (text_is(value, "native") || text_starts_with(value, TEXT("sha-")));
}

static void read_info(struct text body, struct engine_facts *facts)
{
    facts_read_version(body, facts);
    facts->limits.slots = facts_size(skim_member(body, "max_concurrent_requests"));
    facts->limits.context_tokens = facts_size(skim_member(body, "max_total_tokens"));
}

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
    .has_sign = has_sign,
    /* /health calls every shard, and may run the model. */
    .routes = {.limits = {{"/info", read_info}}},
};
