#include "inquiry.h"

#include <assert.h>
#include <math.h>

struct finding *add_finding(struct inquiry *inquiry, enum finding_kind kind, double seconds,
                            enum timing_source source, const char *gist)
{
    struct explanation *explanation = inquiry->explanation;
    assert(explanation->count < MAX_FINDINGS);
    struct finding *finding = &explanation->findings[explanation->count++];
    *finding = (struct finding){.kind = kind,
                                .seconds = seconds,
                                .source = source,
                                .gist = BUF(MAX_SENTENCE_BYTES),
                                .text = BUF(MAX_SENTENCE_BYTES)};
    buf_puts(&finding->gist, gist);
    inquiry->unexplained_s -= isnan(seconds) ? 0 : seconds;
    return finding;
}

struct finding *add_stage(struct inquiry *inquiry, enum finding_kind kind, enum stage_kind stage,
                          const char *gist)
{
    const struct record *record = inquiry->record;
    return add_finding(inquiry, kind, length_of(interval_of(record, stage)),
                       record->timeline.stages[stage].source, gist);
}

bool is_notable(const struct inquiry *inquiry, double seconds)
{
    return seconds >= notable_s || seconds > inquiry->total_s / 2;
}

int64_t blame_chosen(struct inquiry *inquiry, struct finding *finding)
{
    int64_t count = 0;
    EACH_NEIGHBOUR(other, &inquiry->neighbours) {
        const struct record *record = other->record;
        if (other->is_chosen && count++ < MAX_CULPRITS && record->request_id.data)
            finding->culprits[finding->culprit_count++] =
                (struct culprit){record->request_id, {record->trace_id, record->engine_span_id}};
        other->is_chosen = false;
    }
    return count;
}

void name_culprits(struct buf *out, const struct finding *finding, int64_t count)
{
    int64_t named =
        finding->culprit_count < MAX_NAMED ? (int64_t)finding->culprit_count : MAX_NAMED;
    if (!named) {
        buf_puts(out, phrase_counted(count, "request").text);
        return;
    }
    for (int64_t i = 0; i < named; i++) {
        buf_puts(out, !i               ? (count > 1 ? "requests " : "request ")
                      : i == count - 1 ? " and "
                                       : ", ");
        buf_add(out, phrase_short_id(finding->culprits[i].request_id));
    }
    if (count > named)
        buf_printf(out, " and %s more", phrase_count(count - named).text);
}

void end_as_inferred(struct finding *finding)
{
    finding->is_inferred = true;
    buf_puts(&finding->text, " (inferred from overlap in time).");
}

void add_prompt_size(struct buf *out, const struct token_counts *tokens)
{
    if (tokens->input == UNKNOWN)
        return;
    buf_printf(out, " for %s", phrase_counted(tokens->input, "prompt token").text);
    if (tokens->cached != UNKNOWN)
        buf_printf(out, ", %s of them cached",
                   tokens->cached ? phrase_count(tokens->cached).text : "none");
}
