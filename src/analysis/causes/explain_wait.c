#include "explain_wait.h"

#include <math.h>

/* Of those in flight when it arrived, how many there is no record of. */
static int64_t count_unseen(const struct inquiry *inquiry)
{
    int64_t unseen = inquiry->record->concurrency - 1;
    EACH_NEIGHBOUR(other, &inquiry->neighbours)
        unseen -= other->life.start_s <= 0.001 && other->life.end_s >= -0.001;
    return unseen > 0 ? unseen : 0;
}

static void say_if_any_is_unseen(const struct inquiry *inquiry, struct buf *out,
                                 const char *otherwise)
{
    int64_t unseen = count_unseen(inquiry);
    if (!record_has_clock_time(inquiry->record))
        buf_puts(out, " Its record has no time of arrival, so what was ahead of it is unknown.");
    else if (inquiry->is_partial)
        buf_puts(out, " Too many requests overlap it to tell which were ahead.");
    else if (unseen)
        buf_printf(out, " There is no record here of %s in flight when it arrived.",
                   phrase_counted(unseen, "other request").text);
    else
        buf_puts(out, otherwise);
}

static void find_slot_wait(struct inquiry *inquiry, struct interval wait)
{
    const struct record *record = inquiry->record;
    struct finding *finding = add_stage(inquiry, FINDING_QUEUE, STAGE_QUEUE, "queued behind ");
    choose_slot_holders(&inquiry->neighbours, record);
    int64_t count = blame_chosen(inquiry, finding);
    bool is_inferred = !count && choose_ahead(&inquiry->neighbours, wait, 0);
    if (is_inferred)
        count = blame_chosen(inquiry, finding);
    name_culprits(&finding->gist, finding,
                  count > record->queued_behind ? count : record->queued_behind);
    buf_printf(&finding->text, "Waited %s for a slot, ", phrase_duration(finding->seconds).text);
    buf_add(&finding->text, buf_text(&finding->gist));
    if (is_inferred)
        end_as_inferred(finding);
    else
        buf_putc(&finding->text, '.');
}

void find_queue(struct inquiry *inquiry)
{
    const struct record *record = inquiry->record;
    struct interval wait = interval_of(record, STAGE_QUEUE);
    struct phrase length = phrase_duration(length_of(wait));
    if (record->queued_behind > 0) {
        find_slot_wait(inquiry, wait);
        return;
    }
    if (!is_notable(inquiry, length_of(wait)))
        return;
    bool is_reported =
        record->timeline.stages[STAGE_QUEUE].source == TIMING_ENGINE || record->queued_behind == 0;
    struct finding *finding;
    if (choose_ahead(&inquiry->neighbours, wait, is_reported ? 0 : 0.5)) {
        finding = add_stage(inquiry, FINDING_QUEUE, STAGE_QUEUE, "queued, apparently behind ");
        int64_t count = blame_chosen(inquiry, finding);
        name_culprits(&finding->gist, finding, count);
        buf_printf(&finding->text, "Waited %s behind ", length.text);
        name_culprits(&finding->text, finding, count);
        buf_puts(&finding->text, ", which arrived earlier and ran meanwhile");
        end_as_inferred(finding);
        return;
    }
    if (is_reported) {
        finding = add_stage(inquiry, FINDING_QUEUE, STAGE_QUEUE, "in the engine's queue");
        buf_printf(&finding->text, "The engine reported %s in its queue.", length.text);
    } else {
        finding = add_stage(inquiry, FINDING_UNKNOWN, STAGE_QUEUE,
                            "before the engine began the prompt, for no known reason");
        buf_printf(&finding->text,
                   "%s passed before the engine began the prompt, for no known reason.",
                   length.text);
    }
    say_if_any_is_unseen(inquiry, &finding->text, " No request seen here accounts for it.");
}

void say_who_was_ahead(struct inquiry *inquiry, struct finding *finding, struct interval wait)
{
    buf_putc(&finding->text, '.');
    if (!is_notable(inquiry, finding->seconds) || has_stage(inquiry->record, STAGE_QUEUE))
        return;
    if (!choose_ahead(&inquiry->neighbours, wait, 0)) {
        say_if_any_is_unseen(inquiry, &finding->text, " No request seen here was ahead of it.");
        return;
    }
    buf_puts(&finding->text, " It may have waited for ");
    name_culprits(&finding->text, finding, blame_chosen(inquiry, finding));
    buf_puts(&finding->text, ", which arrived earlier and ran meanwhile");
    end_as_inferred(finding);
    finding->advice = "Set --engine-slots to the engine's batch size to measure the queue.";
}

void find_first_token(struct inquiry *inquiry)
{
    const struct record *record = inquiry->record;
    enum timing_source source = TIMING_WIRE;
    struct interval wait = {end_of_wait_s(record), since_arrival(record, record->first_output_ns)};
    if (has_stage(record, STAGE_TIME_TO_FIRST_TOKEN)) {
        source = record->timeline.stages[STAGE_TIME_TO_FIRST_TOKEN].source;
        wait = interval_of(record, STAGE_TIME_TO_FIRST_TOKEN);
    }
    struct finding *finding =
        add_finding(inquiry, FINDING_TIME_TO_FIRST_TOKEN, fmax(length_of(wait), 0), source,
                    "before the first token");
    buf_printf(&finding->text, "The first token took %s", phrase_duration(finding->seconds).text);
    add_prompt_size(&finding->text, &record->tokens);
    if (!has_stage(record, STAGE_QUEUE))
        buf_puts(&finding->text, "; queue and prefill cannot be told apart here");
    say_who_was_ahead(inquiry, finding, wait);
}

void find_unseen_queue(struct inquiry *inquiry)
{
    struct interval wait = {end_of_wait_s(inquiry->record), inquiry->total_s};
    if (length_of(wait) < notable_s)
        return;
    bool was_queued =
        !was_overtaken(&inquiry->neighbours, wait) && choose_ahead(&inquiry->neighbours, wait, 0.5);
    struct finding *finding = add_finding(
        inquiry, was_queued ? FINDING_QUEUE : FINDING_TIME_TO_FIRST_TOKEN, length_of(wait),
        was_queued ? TIMING_DERIVED : TIMING_WIRE,
        was_queued ? "apparently in the engine's queue, behind " : "waiting for a first token");
    buf_printf(&finding->text, "No output came in %s", phrase_duration(finding->seconds).text);
    if (!was_queued) {
        buf_puts(&finding->text, "; queue and prefill cannot be told apart here");
        say_who_was_ahead(inquiry, finding, wait);
        return;
    }
    name_culprits(&finding->gist, finding, blame_chosen(inquiry, finding));
    buf_puts(&finding->text, ": it was ");
    buf_add(&finding->text, buf_text(&finding->gist));
    end_as_inferred(finding);
}
