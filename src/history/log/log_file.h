/* Appends records to the request log's file, each on a line of its own even after a failed write,
 * or if the engine writes to the same place. */
#pragma once

#include "record/record.h"

/* It starts with the first three members set, and `fd` at -1. */
struct log_file {
    char *path; /* borrowed; "-" is standard output */
    bool engine_shares_output;
    int fd; /* -1 while the file cannot be opened */
    bool ends_mid_line;
    bool is_pipe;   /* or a socket: only a write of up to PIPE_BUF arrives in one piece */
    bool is_shared; /* the engine writes there too, and may have stopped in the middle of a line */
};

struct log_write_result {
    size_t written_lines;
    const char *cause; /* why a line was lost, or NULL */
};

/* Opens it, or opens it again. False with errno, and then any file that was open stays in use. */
MUST_CHECK bool log_file_open(struct log_file *file);
/* Opens the file if need be. `lines` is scratch space. */
struct log_write_result log_file_write(struct log_file *file, struct buf *lines,
                                       struct record **records, size_t count);
void log_file_close(struct log_file *file);
