#include "inquiry.h"

#include <assert.h>

struct finding *inquiry_add_finding(struct inquiry *inquiry, enum finding_subkind subkind,
                                    double seconds, enum timing_source source)
{
    struct explanation *explanation = inquiry->explanation;
    assert(explanation->count < MAX_FINDINGS);
    /* The explanation was allocated zeroed, so the other members are. */
    struct finding *finding = &explanation->findings[explanation->count++];
    finding->kind = finding_kinds[subkind];
    finding->subkind = subkind;
    finding->seconds = seconds;
    finding->source = source;
    finding->tokens = inquiry->record->tokens;
    if (!isnan(seconds))
        inquiry->unexplained_s -= seconds;
    return finding;
}

struct finding *inquiry_add_stage(struct inquiry *inquiry, enum finding_subkind subkind,
                                  enum stage_kind stage)
{
    const struct record *record = inquiry->record;
    return inquiry_add_finding(inquiry, subkind, interval_length(stage_interval(record, stage)),
                               record->timeline.stages[stage].source);
}

bool inquiry_is_notable(const struct inquiry *inquiry, double seconds)
{
    return seconds >= notable_s || seconds > inquiry->total_s / 2;
}

void inquiry_blame_chosen(struct inquiry *inquiry, struct finding *finding)
{
    EACH_NEIGHBOUR(other, &inquiry->neighbours) {
        if (!other->is_chosen)
            continue;
        other->is_chosen = false;
        finding->involved_count++;
        const struct record *record = other->record;
        if (finding->involved_count <= MAX_CULPRITS && record->request_id.data)
            finding->culprits[finding->culprit_count++] =
                (struct culprit){record->request_id, {record->trace_id, record->engine_span_id}};
    }
}

void inquiry_blame_by_overlap(struct inquiry *inquiry, struct finding *finding)
{
    inquiry_blame_chosen(inquiry, finding);
    finding->is_inferred = true;
}
