#include "notice_words.h"

#include <errno.h>

#include "analysis/causes/cause_words.h"
#include "analysis/report/report_words.h"
#include "base/phrase.h"
#include "base/shell.h"
#include "io/local_time.h"
#include "io/log.h"

/* Frees the words. */
static void say(enum style style, const char *label, struct buf *words)
{
    if (!words->error)
        log_notice(style, label, buf_text(words));
    buf_fini(words);
}

void notice_say_start(const struct report *report, const struct report_entry *entry)
{
    struct buf words = BUF(MAX_REPORT_TEXT_BYTES), evidence = BUF(MAX_REPORT_TEXT_BYTES);
    const struct report_case *worst = &entry->worst;
    report_describe_entry(&words, report, entry);
    trouble_write_evidence(&evidence, &worst->trouble, &worst->row,
                           survey_run(report->survey, worst->row.symptoms.run_id));
    if (evidence.len)
        buf_putc(&words, ' ');
    buf_add(&words, buf_text(&evidence));
    buf_fini(&evidence);
    buf_printf(&words, " [%s%s]", cause_names[worst->trouble.cause],
               entry->is_inferred ? ", inferred" : "");
    say(STYLE_BAD, "trouble", &words);

    struct cure cure;
    report_find_cure(&cure, report, entry);
    if (!cure.place)
        return;
    struct buf advice = BUF(MAX_REPORT_TEXT_BYTES);
    cure_describe(&advice, &cure);
    say(STYLE_WARNING, "try", &advice);
}

void notice_say_unexplained_queue(const struct report_gaps *gaps)
{
    struct buf words = BUF(MAX_REPORT_TEXT_BYTES);
    buf_printf(&words,
               "%s waited %s in all while the engine served others, and its limit on concurrent "
               "requests is not known. [%s]",
               phrase_counted(gaps->queued, "request").text, phrase_duration(gaps->queued_s).text,
               cause_names[CAUSE_UNEXPLAINED]);
    say(STYLE_BAD, "trouble", &words);
    buf_puts(&words, "Start the engine with `tracecar -- COMMAND`, so that its limit is known.");
    say(STYLE_WARNING, "try", &words);
}

void notice_say_end(enum cause cause)
{
    struct buf words = BUF(MAX_REPORT_TEXT_BYTES);
    buf_printf(&words, "There is no more sign of %s.",
               cause == CAUSE_UNEXPLAINED ? "the unexplained delay" : cause_names[cause]);
    say(STYLE_GOOD, "over", &words);
}

static void list_causes(struct buf *words, const char *opening, unsigned causes)
{
    if (!causes)
        return;
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++) {
        if (causes & 1u << cause) {
            buf_printf(words, "%s%s", opening, cause_names[cause]);
            opening = ", ";
        }
    }
    buf_putc(words, '.');
}

void notice_say_headline(const struct report *report, size_t requests, unsigned earlier_causes)
{
    struct buf words = BUF(MAX_REPORT_TEXT_BYTES);
    bool is_part = (int64_t)requests > report->requests;
    unsigned causes = 0;
    for (size_t i = 0; i < report->entry_count; i++)
        causes |= 1u << report->entries[i].worst.trouble.cause;
    if (is_part)
        buf_printf(&words, "%s. The latest: ", phrase_counted((int64_t)requests, "request").text);
    report_write_headline(&words, report);
    list_causes(&words, " Found: ", causes);
    if (is_part)
        list_causes(&words, " Earlier: ", earlier_causes & ~causes);
    say(STYLE_BOLD, "this run", &words);
}

void notice_say_command(const char *source, const char *slo, int64_t since_unix_ns)
{
    struct buf command = BUF(MAX_REPORT_TEXT_BYTES);
    if (!source) {
        buf_puts(&command, "Nothing was kept. To keep the next run, give --data-dir DIR.");
        say(STYLE_BOLD, "for the rest", &command);
        return;
    }
    char since[LOCAL_TIME_TEXT_BYTES];
    shell_add_word(&command, program_invocation_name);
    buf_printf(&command, " report --since '%s' ",
               local_time_format(seconds_of(since_unix_ns), since));
    if (slo) {
        buf_puts(&command, "--slo ");
        shell_add_word(&command, slo);
        buf_putc(&command, ' ');
    }
    shell_add_word(&command, source);
    if (!command.error)
        log_command("for the rest", buf_text(&command));
    buf_fini(&command);
}
