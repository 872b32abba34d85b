#include "explain_causes.h"

bool explain_rules_out_culprits(const struct troubles *troubles)
{
    for (size_t i = 0; i < troubles->count; i++) {
        const struct trouble *trouble = &troubles->all[i];
        bool was_silent = trouble->cause == CAUSE_UNEXPLAINED && trouble->harmed == HARMED_ANY;
        if (was_silent || trouble->cause == CAUSE_ENGINE_HUNG || trouble->cause == CAUSE_KV_FULL)
            return true;
    }
    return false;
}

static bool is_about(const struct finding *finding, const struct trouble *trouble, bool has_stalls)
{
    enum finding_kind kind = finding->kind;
    switch (trouble->harmed) {
    case HARMED_ANSWER:
        return kind == FINDING_ENDING && trouble->cause != CAUSE_CONTEXT_TRUNCATED;
    case HARMED_LOAD:
        return kind == FINDING_LOAD;
    case HARMED_WAIT:
        return kind == FINDING_QUEUE || kind == FINDING_TIME_TO_FIRST_TOKEN ||
               kind == FINDING_UNKNOWN;
    case HARMED_PREFILL:
        return kind == (trouble->cause == CAUSE_CACHE_MISS ? FINDING_CACHE_MISS : FINDING_PREFILL);
    case HARMED_DECODE:
        if (has_stalls && (trouble->cause == CAUSE_LONG_PREFILL || trouble->cause == CAUSE_KV_FULL))
            return kind == FINDING_STALL;
        return kind == FINDING_DECODE;
    case HARMED_TRANSFER:
        return kind == FINDING_CLIENT;
    case HARMED_ANY:
        return false;
    }
    return false;
}

static struct finding *find_place(struct inquiry *inquiry, const struct trouble *trouble)
{
    struct explanation *explanation = inquiry->explanation;
    for (size_t i = 0; i < explanation->count; i++) {
        struct finding *finding = &explanation->findings[i];
        if (!finding->trouble.cause && is_about(finding, trouble, inquiry->record->stall_count > 0))
            return finding;
    }
    return inquiry_add_finding(inquiry, SUBKIND_CONDITION, NAN, TIMING_ABSENT);
}

void explain_causes(struct inquiry *inquiry, const struct troubles *troubles,
                    const struct survey *survey)
{
    const struct summary_row *row = &inquiry->explanation->row;
    const struct engine_run *run = survey ? survey_run(survey, row->symptoms.run_id) : NULL;
    struct cure_plan plan = EMPTY_CURE_PLAN;
    for (size_t i = 0; i < troubles->count; i++)
        trouble_add_to_plan(&plan, &troubles->all[i], trouble_wanted(&troubles->all[i], row));
    for (size_t i = 0; i < troubles->count; i++) {
        const struct trouble *trouble = &troubles->all[i];
        struct finding *finding = find_place(inquiry, trouble);
        finding->trouble = *trouble;
        finding->row = row;
        finding->run = run;
        trouble_find_cure(&finding->cure, trouble, row, trouble_wanted(trouble, row), &plan, run);
    }
}
