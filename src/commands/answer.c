#include "answer.h"

#include <errno.h>
#include <stdlib.h>

#include "commands/text/terminal.h"
#include "io/log.h"

void answer_print_so_far(struct buf *out)
{
    if (out->len && !out->error) {
        fwrite(out->data, 1, out->len - 1, stdout);
        buf_consume(out, out->len - 1);
    }
}

int answer_finish(struct buf *json, const char *problem)
{
    if (!problem && json->error)
        problem = "out of memory";
    if (!problem && json->len)
        terminal_print_line(json);
    buf_fini(json);
    if (problem) {
        log_line("%s", problem);
        return EXIT_FAILURE;
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        log_line("cannot write the answer: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
