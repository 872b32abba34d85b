/* An explanation as the JSON of the command and the admin API. */
#include <math.h>

#include "analysis/causes/cause_words.h"
#include "analysis/causes/finding_words.h"
#include "base/emit.h"
#include "base/phrase.h"
#include "record/member.h"

static void write_time(struct buf *out, double seconds)
{
    emit_double(out, round(seconds * SECOND_NS) / SECOND_NS);
}

/* Writes the words as a JSON string, and frees them. */
static void write_words(struct buf *out, struct buf *words)
{
    emit_string(out, buf_text(words));
    buf_fail(out, words->error);
    buf_fini(words);
}

static void write_culprit(struct buf *out, const struct culprit *culprit)
{
    static const struct member members[] = {
        {"request_id", MEMBER_OF(culprit, TEXT, request_id)},
        {"trace_id", MEMBER_OF(culprit, ID, span.trace_id)},
        {"span_id", MEMBER_OF(culprit, ID, span.span_id)},
    };
    buf_putc(out, '{');
    for (size_t i = 0; i < ARRAY_COUNT(members); i++)
        member_write(out, &members[i], culprit, NULL, false);
    emit_string(emit_key(out, "name"), phrase_short_id(culprit->request_id));
    buf_putc(out, '}');
}

static void write_finding(struct buf *out, const struct finding *finding)
{
    buf_putc(out, '{');
    emit_string(emit_key(out, "kind"), text_of(finding_names[finding->kind]));
    write_time(emit_key(out, "seconds"), finding->seconds);
    emit_string(emit_key(out, "source"), text_of(timing_source_names[finding->source]));
    emit_bool(emit_key(out, "inferred"), finding->is_inferred);
    struct buf text = BUF(MAX_FINDING_TEXT_BYTES);
    finding_describe(&text, finding);
    write_words(emit_key(out, "text"), &text);
    emit_string(emit_key(out, "advice"), text_of(finding_advice(finding)));
    emit_string(emit_key(out, "cause"), text_of(cause_names[finding->trouble.cause]));
    cure_write(emit_key(out, "cure"), &finding->cure);
    buf_putc(emit_key(out, "requests"), '[');
    for (size_t i = 0; i < finding->culprit_count; i++)
        emit_string(emit_item(out), finding->culprits[i].request_id);
    buf_putc(out, ']');
    buf_putc(emit_key(out, "culprits"), '[');
    for (size_t i = 0; i < finding->culprit_count; i++)
        write_culprit(emit_item(out), &finding->culprits[i]);
    buf_putc(out, ']');
    buf_putc(emit_key(out, "intervals"), '[');
    for (size_t i = 0; i < finding->interval_count; i++) {
        buf_putc(emit_item(out), '{');
        write_time(emit_key(out, "start_s"), finding->intervals[i].start_s);
        write_time(emit_key(out, "end_s"), finding->intervals[i].end_s);
        buf_putc(out, '}');
    }
    buf_puts(out, "]}");
}

static int64_t arrival_unix_ns(const struct record *record)
{
    return record_has_clock_time(record) ? record->arrival_ns + record->unix_offset_ns : UNKNOWN;
}

static int64_t latency_ns(const struct record *record)
{
    return record->end_ns > record->arrival_ns ? record->end_ns - record->arrival_ns : UNKNOWN;
}

void explanation_write(struct buf *out, const struct explanation *explanation)
{
    static const struct member members[] = {
        {"request_id", STORED(TEXT, request_id)},
        {"trace_id", STORED(ID, trace_id)},
        {"span_id", STORED(ID, engine_span_id)},
        {"trace_timestamp_s", COMPUTED(SECONDS, arrival_unix_ns)},
        {"latency_s", COMPUTED(SECONDS, latency_ns)},
        {"outcome", ENUM_OF(record, outcome, outcome_names)},
    };
    buf_putc(out, '{');
    for (size_t i = 0; i < ARRAY_COUNT(members); i++)
        member_write(out, &members[i], explanation->record, explanation->record, false);
    struct buf headline = BUF(MAX_FINDING_TEXT_BYTES);
    finding_write_headline(&headline, explanation);
    write_words(emit_key(out, "headline"), &headline);
    buf_putc(emit_key(out, "findings"), '[');
    for (size_t i = 0; i < explanation->count; i++)
        write_finding(emit_item(out), &explanation->findings[i]);
    buf_puts(out, "]}");
}
