/* What has gathered for the disk, and how it is applied. */
#pragma once

#include "block_writer.h"

/* It holds a reference to each. */
struct archive_change {
    struct record *record;    /* NULL for an engine's span */
    struct span_group *spans; /* NULL unless they are kept */
    bool is_amendment;        /* the record takes the place of the one with its span id */
};

struct deletion {
    struct trace_id id;
    size_t changes_before; /* later ones begin a new trace */
};

struct entry_counts {
    size_t requests;
    size_t other_spans; /* the engine's, and those of calls that are not inference */
};

static inline void entry_counts_add(struct entry_counts *counts,
                                    const struct archive_change *change)
{
    bool is_request = change->record && change->record->type != REQUEST_OTHER;
    counts->requests += is_request && !change->is_amendment;
    counts->other_spans += !is_request;
}

struct batch {
    const struct archive_change *changes;
    size_t change_count;
    const struct deletion *deletions;
    size_t deletion_count;
    int64_t stamp_ns; /* the present, by the age clock */

    bool has_deleted; /* until then nothing is added, so the deletions can be tried again */
    struct entry_counts written;
};

/* False if any of it was lost. */
MUST_CHECK bool batch_write(struct batch *batch, struct block_writer *writer, double now_s);
