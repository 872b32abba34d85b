#include "analysis/summary/filter.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/skim.h"

static bool is_zero(const void *id, size_t bytes)
{
    return memcmp(id, &(struct trace_id){0}, bytes) == 0;
}

#define IS_SET(id) (!is_zero(&(id), sizeof(id)))
#define IS_SAME(a, b) (memcmp(&(a), &(b), sizeof(a)) == 0)

bool filter_needs_record(const struct filter *filter)
{
    return filter->request_id.data || filter->any_id.data || filter->search.data ||
           IS_SET(filter->trace_id) || IS_SET(filter->span_id);
}

bool filter_is_only_times(const struct filter *filter)
{
    for (enum label label = 0; label < LABEL_COUNT; label++) {
        if (filter->labels[label].data)
            return false;
    }
    return filter->min_latency_s <= 0 && filter->outcome == OUTCOME_COUNT && !filter->miss_reason &&
           !filter->status && !filter->range.is_set && !filter->allows_nothing &&
           !filter->symptom_test && !filter_needs_record(filter);
}

static bool allows(struct text wanted, struct text actual)
{
    return !wanted.data || text_equals(wanted, actual);
}

/* A row with no time passes only where no time is asked for. */
static bool is_in_time(const struct filter *filter, const struct summary_row *row)
{
    return (filter->since_s == -INFINITY || row->arrival_s >= filter->since_s) &&
           (filter->until_s == INFINITY || row->arrival_s < filter->until_s) &&
           (filter->ended_since_s == -INFINITY ||
            row->arrival_s + row->duration_s >= filter->ended_since_s);
}

static bool is_in_range(const struct figure_range *range, const struct summary_row *row)
{
    return !range->is_set || (row_figure(row, range->figure) >= range->least &&
                              row_figure(row, range->figure) <= range->most);
}

bool filter_passes_row(const struct filter *filter, const struct summary_row *row)
{
    if (filter->allows_nothing || !is_in_time(filter, row))
        return false;
    for (enum label label = 0; label < LABEL_FILE; label++) {
        if (!allows(filter->labels[label], row->labels[label]))
            return false;
    }
    return (filter->outcome == OUTCOME_COUNT || filter->outcome == summary_row_outcome(row)) &&
           (!filter->miss_reason || filter->miss_reason == row->miss.reason) &&
           (!filter->status || filter->status == row->status) &&
           (filter->min_latency_s <= 0 || row->duration_s >= filter->min_latency_s) &&
           is_in_range(&filter->range, row);
}

bool filter_passes_symptoms(const struct filter *filter, const struct summary_row *row)
{
    return !filter->symptom_test || filter->symptom_test->passes(filter->symptom_test, row);
}

enum {
    WINDOW_BYTES = 4 * MAX_LABEL_BYTES
};

static void copy_in_lower_case(char *to, const char *from, size_t len)
{
    for (size_t i = 0; i < len; i++)
        to[i] = (char)tolower((unsigned char)from[i]);
}

/* In any letter case. `part` is not empty, and is never found if it is longer than any label. */
static bool has_part(struct text text, struct text part)
{
    char wanted[MAX_LABEL_BYTES], window[WINDOW_BYTES];
    if (part.len > sizeof(wanted))
        return false;
    copy_in_lower_case(wanted, part.data, part.len);
    /* The windows overlap, so that the part lies whole in one of them. */
    for (size_t at = 0; at + part.len <= text.len; at += sizeof(window) - part.len + 1) {
        size_t len = MIN(text.len - at, sizeof(window));
        copy_in_lower_case(window, text.data + at, len);
        if (memmem(window, len, wanted, part.len))
            return true;
    }
    return false;
}

bool filter_finds_in(const struct filter *filter, struct text text)
{
    return has_part(text, filter->search);
}

/* 0 unless the words are an HTTP status. */
static int status_named(struct text words)
{
    int64_t status;
    return text_to_int(words, &status) && status >= 100 && status <= 599 ? (int)status : 0;
}

static bool is_outcome_name(struct text words)
{
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        if (text_is_nocase(words, outcome_names[outcome]))
            return true;
    }
    return false;
}

bool filter_may_name_ending(const struct filter *filter)
{
    return status_named(filter->search) || is_outcome_name(filter->search);
}

bool filter_names_ending(const struct filter *filter, int status, enum outcome outcome)
{
    return (status && status == status_named(filter->search)) ||
           text_is_nocase(filter->search, outcome_names[outcome]);
}

struct hex_digits {
    char text[2 * sizeof(struct trace_id)];
};

/* Absent for a zero id. */
static struct text hex_of(struct hex_digits *digits, const void *id, size_t bytes)
{
    hex_encode(digits->text, id, bytes);
    return is_zero(id, bytes) ? NO_TEXT : (struct text){digits->text, 2 * bytes};
}

#define HEX_OF(id) hex_of(&(struct hex_digits){""}, &(id), sizeof(id))

/* Of these characters, no writer of JSON escapes any. */
static bool is_written_as_is(struct text text)
{
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if (!isalnum(c) && (!c || !strchr("-_.: ", c)))
            return false;
    }
    return text.len > 0;
}

static bool has_capital(struct text text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (isupper((unsigned char)text.data[i]))
            return true;
    }
    return false;
}

/* NAN unless the key is followed by a number and another member. */
static double number_after(struct text line, struct text key)
{
    const char *found = memmem(line.data, line.len, key.data, key.len);
    struct text rest = found ? text_after(line, (size_t)(found - line.data) + key.len) : TEXT("");
    double number;
    return skim_number(text_trim(text_split(&rest, ',')), &number) && rest.data ? number : NAN;
}

/* A line that was cut short passes, so that it is warned of. */
static bool may_be_in_time(const struct filter *filter, struct text line)
{
    if (filter->ended_since_s == -INFINITY || !text_ends_with(line, TEXT("}")))
        return true;
    double arrival_s = number_after(line, TEXT("\"trace_timestamp_s\":"));
    return !(arrival_s >= filter->until_s ||
             arrival_s + number_after(line, TEXT("\"latency_s\":")) < filter->ended_since_s);
}

bool filter_may_pass_line(const struct filter *filter, struct text line)
{
    if (!may_be_in_time(filter, line))
        return false;
    bool has_either_case = has_capital(filter->any_id);
    const struct text exact[] = {filter->request_id, HEX_OF(filter->trace_id),
                                 HEX_OF(filter->span_id),
                                 has_either_case ? NO_TEXT : filter->any_id};
    for (size_t i = 0; i < ARRAY_COUNT(exact); i++) {
        if (exact[i].data && is_written_as_is(exact[i]) &&
            !memmem(line.data, line.len, exact[i].data, exact[i].len))
            return false;
    }
    struct text part = has_either_case ? filter->any_id : filter->search;
    /* Another program's line may have no outcome. */
    return !is_written_as_is(part) || is_outcome_name(part) || has_part(line, part);
}

static bool has_id(const struct record *record, struct text id)
{
    return text_equals(id, record->request_id) ||
           text_equals_nocase(id, HEX_OF(record->trace_id)) ||
           text_equals_nocase(id, HEX_OF(record->engine_span_id)) ||
           text_equals_nocase(id, HEX_OF(record->server_span_id));
}

static bool is_random_id(struct text id)
{
    struct trace_id bytes;
    return hex_decode(bytes.bytes, sizeof(bytes), id) ||
           hex_decode(bytes.bytes, sizeof(struct span_id), id);
}

/* One random id in a hundred has the three digits of any status in it, by chance. */
static bool is_found_in_ids(const struct record *record, struct text part)
{
    const struct text ids[] = {record->request_id, HEX_OF(record->trace_id),
                               HEX_OF(record->engine_span_id)};
    for (size_t i = 0; i < ARRAY_COUNT(ids); i++) {
        if (has_part(ids[i], part) && !(status_named(part) && is_random_id(ids[i])))
            return true;
    }
    return false;
}

static bool is_found(const struct filter *filter, const struct record *record)
{
    struct text part = filter->search;
    if (filter_names_ending(filter, record->status, record->outcome))
        return true;
    if (is_found_in_ids(record, part))
        return true;
    const struct text places[] = {
        record_model(record),   record->session_id, record->caller,
        record->client,         record->agent_id,   record->instance,
        text_of(record->route), record->error,      record->error_type,
    };
    for (size_t i = 0; i < ARRAY_COUNT(places); i++) {
        if (has_part(places[i], part))
            return true;
    }
    return false;
}

bool filter_passes_ids(const struct filter *filter, const struct record *record)
{
    if (!allows(filter->request_id, record->request_id))
        return false;
    if (IS_SET(filter->trace_id) && !IS_SAME(filter->trace_id, record->trace_id))
        return false;
    if (IS_SET(filter->span_id) && !IS_SAME(filter->span_id, record->engine_span_id) &&
        !IS_SAME(filter->span_id, record->server_span_id))
        return false;
    if (filter->any_id.len && !has_id(record, filter->any_id))
        return false;
    return !filter->search.len || is_found(filter, record);
}

bool filter_passes_record(const struct filter *filter, const struct record *record)
{
    if (!filter_passes_ids(filter, record))
        return false;
    struct summary_row row;
    summary_row_of_record(&row, record);
    return filter_passes_row(filter, &row) && filter_passes_symptoms(filter, &row);
}
