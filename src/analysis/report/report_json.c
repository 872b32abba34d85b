/* A report as the JSON of the command and the admin API. */
#include "analysis/causes/cause_words.h"
#include "analysis/report/report_words.h"
#include "base/emit.h"
#include "base/skim.h"

static void write_words(struct buf *out, struct buf *words)
{
    emit_string(out, buf_text(words));
    buf_fail(out, words->error);
    buf_fini(words);
}

static void write_lines(struct buf *out, struct buf *lines)
{
    buf_putc(out, '[');
    for (struct text rest = buf_text(lines); rest.len;)
        emit_string(emit_item(out), text_split(&rest, '\n'));
    buf_putc(out, ']');
    buf_fail(out, lines->error);
    buf_fini(lines);
}

static void write_time(struct buf *out, double seconds)
{
    emit_double(out, round(seconds * 1e6) / 1e6);
}

static struct text unless_empty(const char *string)
{
    return string[0] ? text_of(string) : NO_TEXT;
}

static void write_entry(struct buf *out, const struct report *report,
                        const struct report_entry *entry)
{
    struct buf words = BUF(MAX_REPORT_TEXT_BYTES), lines = BUF(MAX_REPORT_TEXT_BYTES);
    struct cure cure;
    report_describe_entry(&words, report, entry);
    report_list_evidence(&lines, report, entry);
    report_find_cure(&cure, report, entry);
    char variant[MAX_REPORT_NAME_BYTES];
    report_name_variant(variant, &entry->worst.trouble, text_of(entry->error_type));
    buf_putc(out, '{');
    emit_string(emit_key(out, "cause"), text_of(cause_names[entry->worst.trouble.cause]));
    emit_string(emit_key(out, "variant"), entry->is_mixed ? NO_TEXT : text_of(variant));
    write_words(emit_key(out, "text"), &words);
    emit_string(emit_key(out, "instance"), unless_empty(entry->engine->instance));
    emit_count(emit_key(out, "requests"), entry->requests);
    emit_bool(emit_key(out, "harmed_answers"), report_harms_answers(entry));
    write_time(emit_key(out, "seconds"), entry->seconds);
    write_time(emit_key(out, "start_s"), entry->start_s);
    write_time(emit_key(out, "end_s"), entry->end_s);
    write_lines(emit_key(out, "evidence"), &lines);
    emit_bool(emit_key(out, "inferred"), entry->is_inferred);
    buf_putc(emit_key(out, "examples"), '[');
    for (size_t i = 0; i < entry->example_count; i++) {
        if (!span_id_is_zero(&entry->examples[i].span_id))
            emit_hex(emit_item(out), &entry->examples[i].span_id, sizeof(struct span_id));
    }
    buf_putc(out, ']');
    cure_write(emit_key(out, "cure"), &cure);
    buf_putc(out, '}');
}

void report_write_causes(struct buf *out, const struct report *report)
{
    buf_putc(out, '[');
    for (size_t i = 0; i < report->entry_count; i++)
        write_entry(emit_item(out), report, &report->entries[i]);
    buf_putc(out, ']');
}

/* They come from a file, so they are written anew: damaged ones must not spoil the whole answer. */
static void write_settings(struct buf *out, struct text settings)
{
    struct buf name = BUF(MAX_REPORT_TEXT_BYTES), given = BUF(MAX_REPORT_TEXT_BYTES);
    struct skim_cursor cursor = skim_object(settings);
    buf_putc(out, '{');
    for (struct text key, value; skim_next_member(&cursor, &key, &value);) {
        buf_clear(&name);
        buf_clear(&given);
        skim_append(&name, key, MAX_LABEL_BYTES);
        skim_append(&given, value, MAX_LABEL_BYTES);
        emit_string(emit_item(out), name.len ? buf_text(&name) : TEXT(""));
        buf_putc(out, ':');
        if (skim_is_true(value))
            emit_bool(out, true);
        else
            emit_string(out, skim_is_string(value) ? buf_text(&given) : NO_TEXT);
    }
    buf_putc(out, '}');
    buf_fini(&name);
    buf_fini(&given);
}

static void write_engine(struct buf *out, const struct report *report,
                         const struct report_engine *engine)
{
    const struct engine_run *run = survey_run(report->survey, engine->run_id);
    buf_putc(out, '{');
    emit_string(emit_key(out, "kind"), text_of(engine->kind));
    emit_string(emit_key(out, "version"), unless_empty(engine->version));
    emit_string(emit_key(out, "instance"), unless_empty(engine->instance));
    emit_count(emit_key(out, "requests"), engine->requests);
    engine_limits_write(emit_key(out, "limits"), run ? &run->limits : &engine_limits_unknown);
    if (run && run->settings.data)
        write_settings(emit_key(out, "settings"), run->settings);
    else
        buf_puts(emit_key(out, "settings"), "null");
    buf_putc(out, '}');
}

void report_write_members(struct buf *out, const struct report *report)
{
    static const char *const verdicts[] = {
        [REPORT_OK] = "ok", [REPORT_TROUBLE] = "trouble", [REPORT_UNKNOWN] = "unknown"};
    struct buf words = BUF(MAX_REPORT_TEXT_BYTES), lines = BUF(MAX_REPORT_TEXT_BYTES);
    report_write_headline(&words, report);
    report_list_gaps(&lines, report, true);
    emit_string(emit_key(out, "verdict"), text_of(verdicts[report_verdict(report)]));
    write_words(emit_key(out, "headline"), &words);
    emit_count(emit_key(out, "requests"), report->requests);
    buf_putc(emit_key(out, "engines"), '[');
    for (size_t i = 0; i < report->engine_count; i++)
        write_engine(emit_item(out), report, &report->engines[i]);
    buf_putc(out, ']');
    report_write_causes(emit_key(out, "causes"), report);
    write_lines(emit_key(out, "cannot_tell"), &lines);
}
