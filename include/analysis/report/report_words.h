/* Puts a finished report into words, and into JSON. None of it comes from a prompt or a reply. */
#pragma once

#include "analysis/report/report.h"

enum {
    MAX_REPORT_TEXT_BYTES = 64 * KIB /* enough for any one text or list of sentences */
};

enum report_verdict {
    REPORT_OK,
    REPORT_TROUBLE,
    REPORT_UNKNOWN,
};

enum report_verdict report_verdict(const struct report *report);
void report_write_headline(struct buf *out, const struct report *report);
void report_describe_entry(struct buf *out, const struct report *report,
                           const struct report_entry *entry);
/* These two write sentences, each of which ends in a line feed. A gap is minor if it could hide
 * only a few of the causes. */
void report_list_evidence(struct buf *out, const struct report *report,
                          const struct report_entry *entry);
void report_list_gaps(struct buf *out, const struct report *report, bool with_minor);
void report_find_cure(struct cure *cure, const struct report *report,
                      const struct report_entry *entry);

/* Adds the report's members to an open JSON object. */
void report_write_members(struct buf *out, const struct report *report);
/* Writes only the array of its causes. */
void report_write_causes(struct buf *out, const struct report *report);
