/* /api/requests */
#include <stdio.h>

#include "base/emit.h"
#include "dates.h"
#include "parameters.h"
#include "record/record_json.h"

enum {
    DEFAULT_LIMIT = 100,
    MAX_LIMIT = 10000, /* or --max-recent-requests, if that is more */
};

static const struct order {
    const char *name;
    size_t figure;
} orders[] = {
    {"slowest", ROW_FIGURE(duration_s)},
    {"ttft_s", ROW_FIGURE(values[MEASURE_TTFT])},
    {"tpot_s", ROW_FIGURE(values[MEASURE_TPOT])},
    {"queue_s", ROW_FIGURE(values[MEASURE_QUEUE])},
    {"prefill_s", ROW_FIGURE(values[MEASURE_PREFILL])},
    {"decode_s", ROW_FIGURE(values[MEASURE_DECODE])},
    {"input_length", ROW_FIGURE(input_tokens)},
    {"missed_tokens", ROW_FIGURE(miss.missed_tokens)},
};

struct listing {
    struct history *history;
    const struct order *order; /* NULL for the newest first */
    size_t limit;
    struct queue records;
};

static bool read_order(struct listing *listing, const struct query *query, struct answer *answer)
{
    struct text name = parameters_find(query, "order");
    for (size_t i = 0; i < ARRAY_COUNT(orders); i++) {
        if (text_is_nocase(name, orders[i].name))
            listing->order = &orders[i];
    }
    if (listing->order || !name.data || text_is_nocase(name, "newest"))
        return true;
    answer_error(answer, MHD_HTTP_BAD_REQUEST,
                 "order must be newest, slowest, ttft_s, tpot_s, queue_s, prefill_s, decode_s, "
                 "input_length or missed_tokens");
    return false;
}

static bool is_listed(const struct queue *records, size_t count, const struct record *record)
{
    for (size_t i = 0; i < count; i++) {
        const struct record *listed = queue_at(records, i);
        if (listed->arrival_ns + listed->unix_offset_ns ==
                record->arrival_ns + record->unix_offset_ns &&
            text_equals(listed->request_id, record->request_id))
            return true;
    }
    return false;
}

/* Adds them after those that the listing has, without repeating any. */
static bool append_new(struct listing *listing, const struct queue *found)
{
    size_t earlier = listing->records.count;
    for (size_t i = 0; i < found->count && listing->records.count < listing->limit; i++) {
        struct record *record = queue_at(found, i);
        if (is_listed(&listing->records, earlier, record))
            continue;
        if (!queue_push(&listing->records, record))
            return false;
        record_retain(record);
    }
    return true;
}

/* If requests that are dated ahead lead `newest`, this lists the others first. */
static bool list_others_before_those_ahead(struct listing *listing, const struct filter *filter,
                                           const struct queue *newest)
{
    struct filter others = *filter;
    others.until_s = dates_horizon_s();
    if (!newest->count || dates_arrival_s(queue_at(newest, 0)) < others.until_s)
        return true;
    struct queue found = {0};
    bool ok = history_records(listing->history, &others, listing->limit, &found);
    if (ok)
        ok = append_new(listing, &found);
    record_release_all(&found);
    return ok;
}

static bool extend(struct listing *listing, const struct filter *filter)
{
    struct queue found = {0};
    if (listing->records.count == listing->limit)
        return true;
    bool ok = listing->order ? history_greatest(listing->history, filter, listing->order->figure,
                                                listing->limit, &found)
                             : history_records(listing->history, filter, listing->limit, &found);
    if (ok && !listing->order)
        ok = list_others_before_those_ahead(listing, filter, &found);
    if (ok)
        ok = append_new(listing, &found);
    record_release_all(&found);
    return ok;
}

static bool extend_by_status(struct listing *listing, const struct filter *filter,
                             struct text words)
{
    int64_t status;
    if (filter->status || !text_to_int(words, &status) || status < 100 || status > 599)
        return true;
    struct filter narrowed = *filter;
    narrowed.status = (int)status;
    return extend(listing, &narrowed);
}

static bool extend_by_outcome(struct listing *listing, const struct filter *filter,
                              struct text words)
{
    struct filter narrowed = *filter;
    for (narrowed.outcome = 0; narrowed.outcome < OUTCOME_COUNT; narrowed.outcome++) {
        if (filter->outcome == OUTCOME_COUNT &&
            text_is_nocase(words, outcome_names[narrowed.outcome]))
            return extend(listing, &narrowed);
    }
    return true;
}

static bool is_label_of_any(const struct queue *records, enum label label, struct text words)
{
    for (size_t i = 0; i < records->count; i++) {
        struct summary_row row;
        summary_row_of_record(&row, queue_at(records, i));
        if (text_equals(row.labels[label], words))
            return true;
    }
    return false;
}

/* A label that is equal to the words also has them as a part. So unless `partial` is cut short, it
 * shows which labels are worth another reading of history. */
static bool extend_by_labels(struct listing *listing, const struct filter *filter,
                             struct text words, const struct listing *partial)
{
    for (enum label label = 0; label < LABEL_FILE; label++) {
        if (filter->labels[label].data)
            continue;
        if (partial->records.count < partial->limit &&
            !is_label_of_any(&partial->records, label, words))
            continue;
        struct filter narrowed = *filter;
        narrowed.labels[label] = words;
        if (!extend(listing, &narrowed))
            return false;
    }
    return true;
}

/* Whether they are the id of a trace or a span that is listed. */
static bool is_span_or_trace_id(const struct queue *records, struct text words)
{
    for (size_t i = 0; i < records->count; i++) {
        const struct record *record = queue_at(records, i);
        if (!text_equals(record->request_id, words))
            return true;
    }
    return false;
}

static bool search_exact_first(struct listing *listing, const struct filter *filter,
                               struct text words)
{
    struct filter narrowed = *filter;
    narrowed.any_id = words;
    if (!extend(listing, &narrowed))
        return false;
    /* Those have a fixed length, so no other extends them, and history need not be read through. */
    if (is_span_or_trace_id(&listing->records, words))
        return true;
    if (!extend_by_status(listing, filter, words))
        return false;
    if (!extend_by_outcome(listing, filter, words))
        return false;
    if (listing->records.count == listing->limit)
        return true;

    struct listing partial = {.history = listing->history, .limit = listing->limit};
    narrowed = *filter;
    narrowed.search = words;
    bool ok = extend(&partial, &narrowed);
    if (ok)
        ok = extend_by_labels(listing, filter, words, &partial);
    if (ok)
        ok = append_new(listing, &partial.records);
    record_release_all(&partial.records);
    return ok;
}

/* The matches that lack the order's figure come last. */
static bool search_in_order(struct listing *listing, const struct filter *filter, struct text words)
{
    struct filter narrowed = *filter;
    narrowed.search = words;
    if (!extend(listing, &narrowed))
        return false;
    if (!listing->order)
        return true;
    listing->order = NULL;
    return extend(listing, &narrowed);
}

static bool fill(struct listing *listing, const struct filter *filter, const struct query *query)
{
    struct text words = text_trim(parameters_find(query, "q"));
    if (!words.len)
        return extend(listing, filter);
    if (parameters_find(query, "order").data)
        return search_in_order(listing, filter, words);
    return search_exact_first(listing, filter, words);
}

static void write_listing(struct buf *out, const struct listing *listing, size_t amendments)
{
    if (amendments)
        buf_printf(emit_key(out, "amendments"), "%zu", amendments);
    buf_putc(emit_key(out, "requests"), '[');
    for (size_t i = 0; i < listing->records.count; i++)
        record_json_write(emit_item(out), queue_at(&listing->records, i));
    buf_putc(out, ']');
}

void api_requests(const struct query *query, struct answer *answer)
{
    const struct services *services = query->services;
    struct listing listing = {.history = services->history};
    struct filter filter;
    size_t asked = DEFAULT_LIMIT, most = services->config->max_recent_requests;
    if (!parameters_read_filter(&filter, query, answer))
        return;
    if (!parameters_read_limit(&asked, query, answer))
        return;
    if (!read_order(&listing, query, answer))
        return;
    most = most > MAX_LIMIT ? most : MAX_LIMIT;
    listing.limit = asked < most ? asked : most;

    size_t amendments =
        services->pipeline ? recent_stats(pipeline_recent(services->pipeline)).replaced : 0;
    if (fill(&listing, &filter, query)) {
        char cut[96];
        snprintf(cut, sizeof(cut), "one answer has at most %zu requests; narrow it with until",
                 most);
        buf_putc(&answer->body, '{');
        write_listing(&answer->body, &listing, amendments);
        parameters_write_warnings(&answer->body, query, "limit,order,q",
                                  asked > most && listing.records.count == most ? cut : NULL);
        buf_puts(&answer->body, "}\n");
    } else {
        answer_history_problem(query, answer);
    }
    record_release_all(&listing.records);
}
