/* --keep: which requests' spans are kept although they were not sampled. */
#pragma once

#include "analysis/summary/slo.h"

/* Zeroed, it keeps nothing. */
struct keep_rules {
    bool wants[KEEP_REASON_COUNT];
};

/* Reads a comma-separated list. False, with the `culprit`, if a word is no reason. */
MUST_CHECK bool keep_parse(struct keep_rules *rules, struct text list, struct text *culprit);
bool keep_is_set(const struct keep_rules *rules);
/* Sets `kept` and `kept_for` of a record that has ended. One that is kept stays so. */
void keep_decide(const struct keep_rules *rules, const struct slo *slo, struct record *record);
