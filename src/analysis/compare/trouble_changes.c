#include "analysis/compare/trouble_changes.h"

#include "base/emit.h"

void trouble_changes_add(struct trouble_changes *changes, size_t side, const struct report *report)
{
    changes->is_known = true;
    for (size_t i = 0; i < report->entry_count; i++) {
        const struct report_entry *entry = &report->entries[i];
        struct trouble_total *total = &changes->totals[entry->worst.trouble.cause][side];
        if (!total->is_reported || isnan(total->seconds))
            total->seconds = entry->seconds;
        else if (!isnan(entry->seconds))
            total->seconds += entry->seconds;
        total->requests += entry->requests;
        total->is_reported = true;
    }
}

static void write_total(struct buf *out, const struct trouble_total *total)
{
    if (!total->is_reported) {
        buf_puts(out, "null");
        return;
    }
    buf_putc(out, '{');
    emit_count(emit_key(out, "requests"), total->requests);
    emit_double(emit_key(out, "seconds"), total->seconds);
    buf_putc(out, '}');
}

void trouble_changes_write(struct buf *out, const struct trouble_changes *changes)
{
    if (!changes->is_known) {
        buf_puts(out, "null");
        return;
    }
    buf_putc(out, '[');
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++) {
        const struct trouble_total *totals = changes->totals[cause];
        if (!totals[0].is_reported && !totals[1].is_reported)
            continue;
        buf_putc(emit_item(out), '{');
        emit_string(emit_key(out, "cause"), text_of(cause_names[cause]));
        write_total(emit_key(out, "before"), &totals[0]);
        write_total(emit_key(out, "after"), &totals[1]);
        buf_putc(out, '}');
    }
    buf_putc(out, ']');
}
