/* Puts causes and cures into words. Nothing is decided here. */
#pragma once

#include "analysis/causes/diagnosis.h"

/* One sentence that says what happened, to one request or to many. */
const char *trouble_statement(const struct trouble *trouble);
/* Writes a sentence with the figures that show it for this request, or else nothing. `run` may be
 * NULL. It has no text that came from a client or an engine. */
void trouble_write_evidence(struct buf *out, const struct trouble *trouble,
                            const struct summary_row *row, const struct engine_run *run);

/* Writes sentences: what to do, the settings, and the cost. */
void cure_describe(struct buf *out, const struct cure *cure);
/* Writes a JSON object, or null. */
void cure_write(struct buf *out, const struct cure *cure);
