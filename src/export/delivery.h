/* Sorts a collector's answer by what it says of the batch, and puts its reason into words. */
#pragma once

#include "base/buf.h"
#include "export/config.h"
#include "record/span_group.h"

enum {
    DELIVERY_CAUSE_BYTES = 512
};

enum delivery_result {
    DELIVERY_ACCEPTED,
    /* Any batch would meet this: no answer, overload, a rate limit, credentials or a wrong path. */
    DELIVERY_UNAVAILABLE,
    DELIVERY_TOO_LARGE,
    /* The fault may be the batch's or the collector's. */
    DELIVERY_REFUSED,
};

struct delivery {
    enum delivery_result result;
    long status;            /* of a failure, in HTTP or gRPC; 0 if no answer came */
    int64_t rejected_spans; /* of an accepted batch; they must not be sent again */
    int64_t retry_after_ns;
    char cause[DELIVERY_CAUSE_BYTES]; /* for the log; empty if all is well */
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
