#include "pipeline/keep.h"

bool keep_parse(struct keep_rules *rules, struct text list, struct text *culprit)
{
    *rules = (struct keep_rules){0};
    while (list.data) {
        *culprit = text_trim(text_split(&list, ','));
        if (!culprit->len || text_is_nocase(*culprit, "none"))
            continue;
        enum keep_reason reason = KEEP_FAILED;
        while (reason < KEEP_REASON_COUNT && !text_is_nocase(*culprit, keep_reason_names[reason]))
            reason++;
        if (reason == KEEP_REASON_COUNT)
            return false;
        rules->wants[reason] = true;
    }
    return true;
}

bool keep_is_set(const struct keep_rules *rules)
{
    return rules->wants[KEEP_FAILED] || rules->wants[KEEP_CANCELLED] || rules->wants[KEEP_SLOW];
}

static enum keep_reason reason_to_keep(const struct keep_rules *rules, const struct slo *slo,
                                       const struct record *record)
{
    if (rules->wants[KEEP_FAILED] && record->outcome == OUTCOME_ERROR)
        return KEEP_FAILED;
    if (rules->wants[KEEP_CANCELLED] && record->outcome == OUTCOME_CANCELLED)
        return KEEP_CANCELLED;
    if (!rules->wants[KEEP_SLOW])
        return KEEP_NONE;
    struct summary_row row;
    summary_row_of_record(&row, record);
    return slo_row_is_slow(slo, &row) ? KEEP_SLOW : KEEP_NONE;
}

void keep_decide(const struct keep_rules *rules, const struct slo *slo, struct record *record)
{
    if (!record_is_sampled(record) && !record->kept_for && record->type != REQUEST_OTHER)
        record->kept_for = reason_to_keep(rules, slo, record);
    record->kept = record_is_sampled(record) || record->kept_for;
}
