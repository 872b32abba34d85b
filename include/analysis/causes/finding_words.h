/* Puts findings into words. Every sentence of an explanation is made here, and nothing is decided.
 */
#pragma once

#include "analysis/causes/explain.h"
#include "base/buf.h"

enum {
    MAX_FINDING_TEXT_BYTES = 32 * MAX_LABEL_BYTES /* enough for any text or headline */
};

/* Writes one or more whole sentences. */
void finding_describe(struct buf *out, const struct finding *finding);
/* What to change, or NULL. */
const char *finding_advice(const struct finding *finding);
/* Writes how the request ended, and then its worst cause, or else where most of its time went. */
void finding_write_headline(struct buf *out, const struct explanation *explanation);
