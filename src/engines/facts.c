#include "engines/facts.h"

#include <math.h>

struct engine_facts facts_unknown(void)
{
    return (struct engine_facts){.start_time = NAN,
                                 .limits = engine_limits_unknown,
                                 .load = engine_load_unknown,
                                 .progress = NAN};
}

void facts_set_version(struct engine_facts *facts, struct text value)
{
    static const char allowed[] = "0123456789abcdefghijklmnopqrstuvwxyz"
                                  "ABCDEFGHIJKLMNOPQRSTUVWXYZ.-+_";
    size_t len = skim_decode(value, facts->version, sizeof(facts->version) - 1);
    facts->version[len] = '\0';
    if (strspn(facts->version, allowed) != len)
        facts->version[0] = '\0';
}

int64_t facts_size(struct text value)
{
    int64_t count = skim_count(value);
    return count > 0 ? count : UNKNOWN;
}

void facts_add(int64_t *total, int64_t count)
{
    if (*total == UNKNOWN)
        *total = count;
    else if (count != UNKNOWN && *total < INT64_MAX - count)
        *total += count;
}

void facts_note_usage(double *largest, double fraction)
{
    if (fraction >= 0 && fraction <= 1)
        *largest = fmax(*largest, fraction);
}

void facts_read_version(struct text body, struct engine_facts *facts)
{
    facts_set_version(facts, skim_member(body, "version"));
}

void facts_read_max_model_len(struct text body, struct engine_facts *facts)
{
    struct text model = skim_first(skim_member(body, "data"));
    facts->limits.context_tokens = facts_size(skim_member(model, "max_model_len"));
}

bool facts_next_metric(struct text *rest, const char *prefix, struct metric_line *line)
{
    while (rest->data) {
        struct text text = text_trim(text_split(rest, '\n'));
        if (!text_starts_with(text, text_of(prefix)))
            continue;
        text = text_after(text, strlen(prefix));
        const char *open = memchr(text.data, '{', text.len);
        const char *close = memrchr(text.data, '}', text.len);
        if (open && close && close > open) {
            line->name = (struct text){text.data, (size_t)(open - text.data)};
            line->labels = (struct text){open + 1, (size_t)(close - open - 1)};
            text = text_after(text, (size_t)(close + 1 - text.data));
        } else {
            line->name = text_split(&text, ' ');
            line->labels = NO_TEXT;
        }
        text = text_trim(text);
        line->value = text_split(&text, ' '); /* a timestamp may follow */
        return true;
    }
    return false;
}

struct text facts_metric_label(const struct metric_line *line, const char *name)
{
    for (struct text rest = line->labels; rest.len;) {
        struct text found = text_trim(text_split(&rest, '='));
        size_t end = 1;
        while (end < rest.len && rest.data[end] != '"')
            end += rest.data[end] == '\\' ? 2 : 1;
        if (end >= rest.len)
            break;
        if (text_is(found, name))
            return (struct text){rest.data + 1, end - 1};
        rest = text_after(rest, end + 1);
        text_split(&rest, ',');
    }
    return NO_TEXT;
}
