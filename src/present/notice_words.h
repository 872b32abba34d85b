/* Prints each kind of notice. */
#pragma once

#include "analysis/report/report.h"

void notice_say_start(const struct report *report, const struct report_entry *entry);
void notice_say_unexplained_queue(const struct report_gaps *gaps);
void notice_say_end(enum cause cause);
/* `requests` is the count of the whole run, of which the report may have only the last.
 * `earlier_causes` has a bit for each cause that was printed and is not in the report. */
void notice_say_headline(const struct report *report, size_t requests, unsigned earlier_causes);
/* Prints the command that reports on everything since then. `source` and `slo` may be NULL. */
void notice_say_command(const char *source, const char *slo, int64_t since_unix_ns);
