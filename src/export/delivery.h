/* Judges a collector's answer as the OTLP specification says, and puts its reason into words. */
#pragma once

#include "base/buf.h"
#include "export/config.h"
#include "record/span_group.h"

enum delivery_result {
    DELIVERY_ACCEPTED,
    DELIVERY_RETRY,
    DELIVERY_REFUSED,
};

struct delivery {
    enum delivery_result result;
    int64_t rejected_spans; /* of an accepted batch; they must not be sent again */
    int64_t retry_after_ns;
    char cause[512]; /* for the log; empty if all is well */
};

/* Headers that did not come are absent. */
struct collector_answer {
    long status;
    struct text content_type;
    struct text location;
    int64_t retry_after_s;
    struct text grpc_status;
    struct text grpc_message;
    struct text grpc_details;
    struct text body;
};

struct delivery delivery_judge(const struct exporter_config *config,
                               const struct collector_answer *answer);
