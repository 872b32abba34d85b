/* Where spans are exported to, and how. */
#pragma once

#include "base/queue.h"
#include "record/span.h"

enum export_protocol {
    EXPORT_HTTP_JSON,
    EXPORT_HTTP_PROTOBUF,
    EXPORT_GRPC,
};

extern const char *const export_protocol_names[];

struct exporter_config {
    enum export_protocol protocol;
    char *url;            /* NULL: nothing is exported */
    char *shown_url;      /* without credentials */
    bool is_local;        /* so no proxy from the environment applies */
    struct queue headers; /* "Name: value" strings */
    char *ca_file;
    char *client_cert_file;
    char *client_key_file;
    bool gzip;
    int64_t timeout_ns;
    int64_t delay_ns;
    size_t max_batch_spans;
    size_t max_queue_bytes;
    size_t max_queue_spans; /* 0: no limit */
    struct span_limits limits;
};
