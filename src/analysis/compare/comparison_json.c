#include "analysis/compare/comparison.h"
#include "base/emit.h"

static void write_change(struct buf *out, const struct figure_change *change)
{
    static const char *const verdicts[] = {"untested", "noise", "better", "worse", "differs"};
    double before = change->values[BEFORE], after = change->values[AFTER];
    buf_printf(emit_item(out), "\"%s%s%s\":{", change->figure.key, change->statistic ? "." : "",
               change->statistic ? change->statistic : "");
    emit_double(emit_key(out, "before"), before);
    emit_double(emit_key(out, "after"), after);
    emit_double(emit_key(out, "change"), after - before);
    emit_double(emit_key(out, "relative_change"), (after - before) / before);
    emit_double(emit_key(out, "p_value"), change->p_value);
    emit_bool(emit_key(out, "significant"), figure_change_is_significant(change));
    emit_string(emit_key(out, "verdict"), text_of(verdicts[change->verdict]));
    buf_putc(out, '}');
}

void comparison_write(struct buf *out, const struct comparison *comparison,
                      const struct run_changes *engine, const struct trouble_changes *troubles)
{
    buf_putc(out, '{');
    for (size_t side = BEFORE; side <= AFTER; side++) {
        buf_putc(emit_key(out, side == BEFORE ? "before" : "after"), '{');
        summary_write_members(out, &comparison->runs[side]);
        buf_putc(out, '}');
    }
    buf_putc(emit_key(out, "changes"), '{');
    for (size_t i = 0; i < comparison->count; i++)
        write_change(out, &comparison->changes[i]);
    buf_putc(out, '}');
    buf_putc(emit_key(out, "warnings"), '[');
    for (size_t i = 0; i < comparison->count; i++) {
        if (comparison->changes[i].warning)
            emit_string(emit_item(out), text_of(comparison->changes[i].warning));
    }
    if (comparison->mix_differs)
        emit_string(emit_item(out), TEXT(MIX_WARNING));
    buf_putc(out, ']');
    run_changes_write(emit_key(out, "engine"), engine);
    trouble_changes_write(emit_key(out, "causes"), troubles);
    emit_string(emit_key(out, "method"), TEXT(COMPARISON_METHOD));
    buf_putc(out, '}');
}
