/* /api/explain/SPAN_ID. */
#include <stdlib.h>

#include "admin/handlers.h"
#include "history/explaining.h"

static void write_explanation(const struct query *query, const struct record *record,
                              const struct attempt_view *in_flight, size_t count,
                              struct answer *answer)
{
    struct explained explained = {0};
    const char *problem =
        history_explain(query->services->history, record, in_flight, count, &explained);
    if (problem) {
        answer_error(answer, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", problem);
    } else {
        explanation_write(&answer->body, explained.explanation);
        buf_putc(&answer->body, '\n');
    }
    explained_fini(&explained);
}

void api_explain(const struct query *query, struct answer *answer)
{
    struct stash *stash = query->services->stash;
    struct record *record = query_find_request(query, answer);
    if (!record)
        return;
    /* Before history is asked, so that a request which ends meanwhile is in one or both. */
    size_t count = 0;
    struct attempt_view *in_flight = stash ? stash_list(stash, &count) : NULL;
    if (stash && !in_flight)
        answer_no_memory(answer);
    else
        write_explanation(query, record, in_flight, count, answer);
    for (size_t i = 0; in_flight && i < count; i++)
        record_release(in_flight[i].record);
    free(in_flight);
    record_release(record);
}
