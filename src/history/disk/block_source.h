/* Answers the questions of source.h from a file of blocks. */
#pragma once

#include "block_file.h"
#include "history/source.h"

/* A request's end is the sum of two doubles, and is rounded by less than this. */
#define END_ERROR_S 1e-6

struct block_source {
    struct source source;
    char *file_path; /* NULL for a temporary one */
    struct block_file file;
    struct block block;

    struct work_meter *meter; /* told of all that is decompressed; may be NULL */
    bool only_kept_spans;     /* a trace leaves out the requests that were not sampled */
    size_t max_trace_spans;
    /* Records that another source answers for, by span. None of them arrived before that time. */
    struct key_map elsewhere;
    double elsewhere_since_s;
};

/* Of a data directory, or of a temporary file if `dir` is NULL. NULL if memory ran out. */
struct block_source *block_source_new(const char *dir);
/* Questions do this by themselves, since the writer may have yet to make the file. */
MUST_CHECK bool block_source_open(struct block_source *blocks);
/* Always false. Gives the file's problem as the source's. */
bool block_source_fail(struct block_source *blocks);
