#include "analysis/causes/cause_words.h"

#include "base/emit.h"
#include "base/phrase.h"
#include "cache/miss_words.h"

const char *trouble_statement(const struct trouble *trouble)
{
    static const char *const statements[CAUSE_COUNT] = {
        [CAUSE_ENGINE_DOWN] = "The engine could not be reached.",
        [CAUSE_ENGINE_EXITED] = "The engine, or one of its workers, exited.",
        [CAUSE_ENGINE_HUNG] = "The engine hung.",
        [CAUSE_CONTEXT_TRUNCATED] = "The engine silently dropped part of the prompt.",
        [CAUSE_CONTEXT_OVERFLOW] = "The prompt was refused as too long for the context.",
        [CAUSE_CONTEXT_FULL] = "The reply was cut short because the context was full.",
        [CAUSE_ERRORS] = "Requests failed.",
        [CAUSE_SLOTS_FULL] = "Every slot was taken.",
        [CAUSE_KV_FULL] = "The KV cache was full.",
        [CAUSE_LONG_PREFILL] = "A long prompt held up other requests.",
        [CAUSE_RUNAWAY] = "A generation ran far past the usual length.",
        [CAUSE_CPU_OFFLOAD] = "Part of the model was on the CPU.",
        [CAUSE_CPU_STARVED] = "The engine had to wait for a CPU.",
        [CAUSE_CACHE_MISS] = "A prompt was computed again.",
        [CAUSE_SLOW_CLIENT] = "The client sent or read slowly.",
        [CAUSE_UNEXPLAINED] = "The engine was slower than usual, and nothing shows why.",
    };
    static const char *const reloads[] = {
        [RELOAD_IDLE] = "The model was loaded again after it had been idle.",
        [RELOAD_OTHER_MODEL] = "The model was loaded again after another had taken its place.",
        [RELOAD_OTHER_OPTION] = "The model was loaded again for another context size.",
    };
    if (trouble->cause == CAUSE_UNEXPLAINED && trouble->variant == VARIANT_MISSED_SLO)
        return "The SLO was missed, and nothing shows why.";
    if (trouble->cause == CAUSE_UNEXPLAINED && trouble->variant == VARIANT_SLOW_SPELL)
        return "The engine was slower for a time, and nothing shows why.";
    if (trouble->cause == CAUSE_UNEXPLAINED && trouble->variant == VARIANT_SLOW_REPLICA)
        return "One replica was slower than another, and nothing shows why.";
    if (trouble->cause == CAUSE_CPU_STARVED && trouble->variant == VARIANT_CPU_QUOTA)
        return "The engine was held back by its CPU quota.";
    return trouble->cause == CAUSE_MODEL_LOAD ? reloads[trouble->variant]
                                              : statements[trouble->cause];
}

static struct phrase count(double figure)
{
    return phrase_count((int64_t)fmin(fmax(figure, 0), 0x1p62));
}

static void write_exit(struct buf *out, const struct trouble *trouble,
                       const struct summary_row *row, const struct engine_run *run)
{
    if (row->symptoms.flags & SYMPTOM_OOM_KILL || (run && run->oom_kills > 0))
        buf_puts(out, "A process in its cgroup was killed for lack of memory.");
    else if (run && run->ending == RUN_EXITED && run->exit_status == 0)
        buf_puts(out,
                 "Its exit status was 0, which an engine may also give after a worker has died.");
    else if (run && run->ending == RUN_EXITED && run->exit_status != UNKNOWN)
        buf_printf(out, "Its exit status was %s.", phrase_count(run->exit_status).text);
    else if (trouble->is_inferred)
        buf_puts(out, "It broke off a reply, and then refused connections.");
}

static void write_context(struct buf *out, const struct trouble *trouble,
                          const struct summary_row *row)
{
    const double *of = row->symptoms.of;
    if (isnan(of[SYMPTOM_CONTEXT_TOKENS]))
        return;
    buf_printf(out, "The context has %s tokens", count(of[SYMPTOM_CONTEXT_TOKENS]).text);
    if (trouble->cause == CAUSE_CONTEXT_TRUNCATED && row->input_tokens > 0)
        buf_printf(out, ", and %s of the prompt were kept", count(row->input_tokens).text);
    if (trouble->cause == CAUSE_CONTEXT_FULL)
        buf_printf(out, "; the prompt took %s, and the reply ended after %s",
                   count(row->input_tokens).text, count(of[SYMPTOM_PRODUCED]).text);
    if (trouble->cause == CAUSE_CONTEXT_FULL && of[SYMPTOM_MAX_TOKENS] > 0)
        buf_printf(out, " of the %s allowed", count(of[SYMPTOM_MAX_TOKENS]).text);
    buf_putc(out, '.');
}

static void write_kv(struct buf *out, const double *of)
{
    if (of[SYMPTOM_PREEMPTIONS] > 0)
        buf_printf(out, "The engine's count of preemptions rose by %s during one request.",
                   count(of[SYMPTOM_PREEMPTIONS]).text);
    else if (of[SYMPTOM_KV_USAGE] > 0)
        buf_printf(out, "It was %.0f%% used, and a request that did not fit had to wait.",
                   100 * of[SYMPTOM_KV_USAGE]);
}

static void write_runaway(struct buf *out, const struct trouble *trouble, const double *of)
{
    if (trouble->harmed == HARMED_WAIT)
        buf_puts(out, "Another request queued behind it");
    else
        buf_printf(out, "It had not stopped by itself after %s tokens",
                   count(of[SYMPTOM_PRODUCED]).text);
    buf_printf(out, "; answers usually have about %s tokens.", count(trouble->figure).text);
}

static void write_ruled_out(struct buf *out, const struct summary_row *row)
{
    if (row->symptoms.flags & SYMPTOM_WATCHED && isnan(row->symptoms.of[SYMPTOM_STARVED_SHARE]))
        buf_puts(out, " Its processes showed no long wait for a CPU.");
    if (row->concurrency == 1)
        buf_puts(out, " No other request was in flight here when it arrived.");
}

void trouble_write_evidence(struct buf *out, const struct trouble *trouble,
                            const struct summary_row *row, const struct engine_run *run)
{
    const double *of = row->symptoms.of;
    switch (trouble->cause) {
    case CAUSE_ENGINE_EXITED:
        write_exit(out, trouble, row, run);
        break;
    case CAUSE_ENGINE_HUNG:
        if (of[SYMPTOM_HUNG_S] > 0)
            buf_printf(out,
                       "Nobody had output for %s, and its processes or its probe showed no work.",
                       phrase_duration(of[SYMPTOM_HUNG_S]).text);
        break;
    case CAUSE_CONTEXT_TRUNCATED:
    case CAUSE_CONTEXT_OVERFLOW:
    case CAUSE_CONTEXT_FULL:
        write_context(out, trouble, row);
        break;
    case CAUSE_SLOTS_FULL:
        if (trouble->variant)
            buf_puts(out, "The limit was --engine-slots.");
        else if (row->concurrency > of[SYMPTOM_SLOTS])
            buf_printf(out, "%s requests were in flight, and the engine runs %s at once.",
                       count(row->concurrency).text, count(of[SYMPTOM_SLOTS]).text);
        else
            buf_printf(out, "The engine ran its limit of %s while others waited.",
                       count(of[SYMPTOM_SLOTS]).text);
        break;
    case CAUSE_KV_FULL:
        write_kv(out, of);
        break;
    case CAUSE_LONG_PREFILL:
        buf_printf(out, "A prompt of %s tokens was being computed meanwhile.",
                   count(trouble->figure).text);
        break;
    case CAUSE_RUNAWAY:
        write_runaway(out, trouble, of);
        break;
    case CAUSE_MODEL_LOAD:
        if (trouble->variant == RELOAD_IDLE)
            buf_printf(out, "It had not been used for %s.", phrase_duration(trouble->figure).text);
        else if (trouble->variant == RELOAD_OTHER_MODEL)
            buf_printf(out, "%s models were used in turn.", count(trouble->figure).text);
        break;
    case CAUSE_CPU_OFFLOAD:
        buf_printf(out, "%.0f%% of it was on a GPU.", 100 * of[SYMPTOM_GPU_SHARE]);
        break;
    case CAUSE_CPU_STARVED:
        buf_printf(out, "Its threads were ready to run, and had no CPU, for %.0f%% of the time.",
                   100 * of[SYMPTOM_STARVED_SHARE]);
        break;
    case CAUSE_CACHE_MISS:
        buf_puts(out, "Cache miss: ");
        struct cache_miss miss = miss_row_as_miss(&row->miss);
        cache_miss_name_cause(out, &miss);
        buf_putc(out, '.');
        cache_miss_describe_evidence(out, &miss, ' ');
        break;
    case CAUSE_UNEXPLAINED:
        if (trouble->harmed == HARMED_DECODE)
            buf_printf(out,
                       "Tokens were %s apart, and are usually %s apart at this load and length.",
                       phrase_duration(row->values[MEASURE_TPOT]).text,
                       phrase_duration(trouble->figure).text);
        else if (of[SYMPTOM_SILENT_S] > 0)
            buf_printf(out, "Nobody had output for %s.",
                       phrase_duration(of[SYMPTOM_SILENT_S]).text);
        else
            break;
        write_ruled_out(out, row);
        break;
    default:
        break;
    }
}

static bool is_in_request(const struct cure *cure)
{
    return cure->place == CURE_IN_CLIENT && cure->change_count && !cure->is_of_program;
}

void cure_describe(struct buf *out, const struct cure *cure)
{
    buf_puts(out, cure->text);
    for (size_t i = 0; i < cure->change_count; i++) {
        const struct cure_change *change = &cure->changes[i];
        buf_printf(out, "%s%s", i ? " and " : " Set ", change->setting);
        if (change->value[0])
            buf_printf(out, "%c%s", change->setting[0] == '-' ? ' ' : '=', change->value);
        if (change->was[0])
            buf_printf(out, " (was %s)", change->was);
    }
    if (cure->change_count)
        buf_puts(out, is_in_request(cure) ? " in the request." : ".");
    if (cure->cost)
        buf_printf(out, " %s", cure->cost);
}

void cure_write(struct buf *out, const struct cure *cure)
{
    if (!cure->place) {
        buf_puts(out, "null");
        return;
    }
    buf_putc(out, '{');
    emit_string(emit_key(out, "where"), text_of(cure_place_names[cure->place]));
    emit_string(emit_key(out, "text"), text_of(cure->text));
    emit_string(emit_key(out, "cost"), text_of(cure->cost));
    emit_bool(emit_key(out, "in_request"), is_in_request(cure));
    buf_putc(emit_key(out, "changes"), '[');
    for (size_t i = 0; i < cure->change_count; i++) {
        const struct cure_change *change = &cure->changes[i];
        buf_putc(emit_item(out), '{');
        emit_string(emit_key(out, "setting"), text_of(change->setting));
        emit_string(emit_key(out, "value"), change->value[0] ? text_of(change->value) : NO_TEXT);
        emit_string(emit_key(out, "was"), change->was[0] ? text_of(change->was) : NO_TEXT);
        buf_putc(out, '}');
    }
    buf_puts(out, "]}");
}
