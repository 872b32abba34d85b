#include "parameters.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/emit.h"
#include "history/reporting.h"
#include "io/clock.h"
#include "io/local_time.h"

enum {
    MAX_QUOTED_BYTES = 64
};

/* With label_keys, these are the filters. */
static const char filter_names[] = "since,until,ended_since,min_latency_s,outcome,status,"
                                   "cache_miss_reason,cause,request_id,trace_id,span_id";

struct text parameters_find(const struct query *query, const char *name)
{
    const char *value = MHD_lookup_connection_value(query->connection, MHD_GET_ARGUMENT_KIND, name);
    return value && value[0] ? text_of(value) : NO_TEXT;
}

static bool refuse(struct answer *answer, const char *name, const char *right)
{
    answer_error(answer, MHD_HTTP_BAD_REQUEST, "%s must be %s", name, right);
    return false;
}

static bool read_time(double *unix_s, const char *name, const struct query *query,
                      struct answer *answer)
{
    struct text value = parameters_find(query, name);
    if (value.data && !local_time_parse(value, seconds_of(clock_unix_ns()), unix_s))
        return refuse(answer, name, LOCAL_TIME_EXAMPLES);
    return true;
}

static bool read_times(struct filter *filter, const struct query *query, struct answer *answer)
{
    if (!read_time(&filter->since_s, "since", query, answer))
        return false;
    if (!read_time(&filter->until_s, "until", query, answer))
        return false;
    if (!read_time(&filter->ended_since_s, "ended_since", query, answer))
        return false;
    if (filter->since_s > filter->until_s)
        return refuse(answer, "since", "before until");
    return true;
}

/* `names` may have gaps. */
static bool match_choice(unsigned *choice, const char *name, const char *const *names, size_t count,
                         struct text value, struct answer *answer)
{
    char list[sizeof(answer->message)] = "";
    if (!value.data)
        return true;
    for (unsigned i = 0; i < count; i++) {
        if (!names[i])
            continue;
        if (text_is_nocase(value, names[i])) {
            *choice = i;
            return true;
        }
        size_t len = strlen(list);
        const char *separator = i + 1 == count ? " or " : ", ";
        snprintf(list + len, sizeof(list) - len, "%s%s", len ? separator : "", names[i]);
    }
    return refuse(answer, name, list);
}

static bool read_choice(unsigned *choice, const char *name, const char *const *names, size_t count,
                        const struct query *query, struct answer *answer)
{
    return match_choice(choice, name, names, count, parameters_find(query, name), answer);
}

/* No request has a malformed id, or one of zeros. */
static bool is_possible_id(uint8_t *id, size_t bytes, struct text digits)
{
    if (!digits.data)
        return true;
    if (!hex_decode(id, bytes, text_trim(digits)))
        return false;
    return memcmp(id, &(struct trace_id){0}, bytes) != 0;
}

static bool read_numbers(struct filter *filter, const struct query *query, struct answer *answer)
{
    struct text latency = parameters_find(query, "min_latency_s");
    struct text status = parameters_find(query, "status");
    char *end = NULL;
    int64_t code = 0;
    filter->min_latency_s = latency.data ? strtod(latency.data, &end) : 0;
    if (end && (*end || !isfinite(filter->min_latency_s)))
        return refuse(answer, "min_latency_s", "a number of seconds, such as 1.5");
    if (status.data && (!text_to_int(status, &code) || code < 100 || code > 999))
        return refuse(answer, "status", "an HTTP status, such as 502");
    filter->status = (int)code;
    return true;
}

/* It comes last, because it reads history. */
static bool read_cause(struct filter *filter, const struct query *query, struct answer *answer)
{
    unsigned cause = CAUSE_NONE;
    struct slo slo;
    struct text variant = parameters_find(query, "cause");
    struct text name = variant.data ? text_split(&variant, ':') : NO_TEXT;
    if (!match_choice(&cause, "cause", cause_names, CAUSE_COUNT, name, answer))
        return false;
    if (cause == CAUSE_NONE)
        return true;
    if (!parameters_read_slo(&slo, query, answer))
        return false;
    const char *problem = history_filter_by_cause(query->services->history, filter, &slo,
                                                  (enum cause)cause, variant, query->cause_filter);
    if (problem)
        answer_error(answer, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", problem);
    return !problem;
}

bool parameters_read_filter(struct filter *filter, const struct query *query, struct answer *answer)
{
    *filter = FILTER_ALL;
    for (enum label label = 0; label < LABEL_COUNT; label++)
        filter->labels[label] = parameters_find(query, label_keys[label]);
    filter->request_id = parameters_find(query, "request_id");
    filter->allows_nothing = !is_possible_id(filter->trace_id.bytes, sizeof(filter->trace_id),
                                             parameters_find(query, "trace_id")) ||
                             !is_possible_id(filter->span_id.bytes, sizeof(filter->span_id),
                                             parameters_find(query, "span_id"));
    if (!read_times(filter, query, answer))
        return false;
    if (!read_choice(&filter->outcome, "outcome", outcome_names, OUTCOME_COUNT, query, answer))
        return false;
    if (!read_choice(&filter->miss_reason, "cache_miss_reason", miss_reason_names,
                     MISS_REASON_COUNT, query, answer))
        return false;
    if (!read_numbers(filter, query, answer))
        return false;
    return read_cause(filter, query, answer);
}

bool parameters_read_limit(size_t *limit, const struct query *query, struct answer *answer)
{
    struct text value = parameters_find(query, "limit");
    int64_t number = (int64_t)*limit;
    if (value.data && (!text_to_int(value, &number) || number < 0))
        return refuse(answer, "limit", "a whole number, such as 100");
    *limit = (size_t)number;
    return true;
}

struct warnings {
    struct buf *out;
    const char *own;
    size_t count;
};

static void warn(struct warnings *warnings, const char *text)
{
    if (!warnings->count++)
        buf_putc(emit_key(warnings->out, "warnings"), '[');
    emit_string(emit_item(warnings->out), text_of(text));
}

static bool is_listed(const char *names, struct text name)
{
    for (struct text rest = text_of(names); rest.data;) {
        if (text_equals(text_split(&rest, ','), name))
            return true;
    }
    return false;
}

static enum MHD_Result warn_if_unknown(void *context, enum MHD_ValueKind kind, const char *key,
                                       const char *value)
{
    (void)kind, (void)value;
    struct warnings *warnings = context;
    struct text name = text_clip(text_of(key), MAX_QUOTED_BYTES);
    bool is_known = !name.len || is_listed(filter_names, name) || is_listed(warnings->own, name);
    for (enum label label = 0; label < LABEL_COUNT; label++)
        is_known |= text_is(name, label_keys[label]);
    char text[2 * MAX_QUOTED_BYTES];
    snprintf(text, sizeof(text), "the parameter \"%.*s\" is not known, and was ignored",
             (int)name.len, name.data);
    if (!is_known)
        warn(warnings, text);
    return MHD_YES;
}

void parameters_write_these_warnings(struct buf *out, const struct query *query, const char *own,
                                     const char *const *texts, size_t count)
{
    struct warnings warnings = {.out = out, .own = own};
    MHD_get_connection_values(query->connection, MHD_GET_ARGUMENT_KIND, warn_if_unknown, &warnings);
    for (size_t i = 0; i < count; i++) {
        if (texts[i] && texts[i][0])
            warn(&warnings, texts[i]);
    }
    buf_puts(out, warnings.count ? "]" : "");
}

void parameters_write_warnings(struct buf *out, const struct query *query, const char *own,
                               const char *also)
{
    const char *texts[] = {history_gap(query->services->history), also};
    parameters_write_these_warnings(out, query, own, texts, ARRAY_COUNT(texts));
}

bool parameters_read_slo(struct slo *slo, const struct query *query, struct answer *answer)
{
    struct text spec = parameters_find(query, "slo");
    *slo = query->services->config->slo;
    const char *problem = spec.data ? slo_parse(slo, spec) : NULL;
    if (problem)
        answer_error(answer, MHD_HTTP_BAD_REQUEST, "slo %s", problem);
    return !problem;
}
