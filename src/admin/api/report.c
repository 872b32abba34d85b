/* /api/report */
#include "analysis/report/report_words.h"
#include "history/reporting.h"
#include "parameters.h"

void api_report(const struct query *query, struct answer *answer)
{
    struct history *history = query->services->history;
    struct filter filter;
    struct slo slo;
    if (!parameters_read_filter(&filter, query, answer))
        return;
    if (!parameters_read_slo(&slo, query, answer))
        return;
    struct reported reported = {0};
    const char *problem = history_report(history, &filter, &slo, &reported);
    if (problem) {
        answer_error(answer, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", problem);
    } else {
        buf_putc(&answer->body, '{');
        report_write_members(&answer->body, reported.report);
        parameters_write_warnings(&answer->body, query, "slo", history_engines(history)->gap);
        buf_puts(&answer->body, "}\n");
    }
    reported_fini(&reported);
}
