#include "sidecar_source.h"

#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "admin_client.h"
#include "base/skim.h"
#include "history/disk/archive_source.h"
#include "io/log.h"
#include "record/record_json.h"

enum {
    PAGE_RECORDS = 10000, /* the most that every sidecar gives in one answer */
};

static const int64_t about_timeout_ns = 30 * SECOND_NS;
/* The sidecar rounds times differently. So it is asked for this much more on each side, and the
 * filter is applied here. */
static const double margin_s = 0.001;

struct sidecar_source {
    struct source source;
    struct extent extent;
    double until_s; /* of every question */
    bool has_warned;
};

typedef bool line_visitor(void *context, struct text line, const struct summary_row *row);

struct fetch {
    struct sidecar_source *sidecar;
    struct filter filter;
    line_visitor *visit;
    void *context;
    struct buf scratch;
};

/* The API takes no number of seconds outside these, and no request has one. */
static void add_time(struct buf *target, const char *name, double unix_s)
{
    if (unix_s > 1e6 && unix_s < 1e10)
        buf_printf(target, "&%s=%.6f", name, unix_s);
}

static void add_text(struct buf *target, const char *name, struct text value)
{
    if (!value.len)
        return;
    char *escaped = curl_easy_escape(NULL, value.data, (int)value.len);
    if (escaped)
        buf_printf(target, "&%s=%s", name, escaped);
    else
        buf_fail(target, ERROR_NO_MEMORY);
    curl_free(escaped);
}

/* Asks for those that pass the filter, and perhaps more. The caller finishes `reply`. */
static bool get_filtered(const char *url, const char *route, const struct filter *filter,
                         size_t limit, struct admin_reply *reply)
{
    struct buf target = BUF(MIB);
    buf_printf(&target, "%s?limit=%zu", route, limit);
    add_time(&target, "since", filter->since_s - margin_s);
    add_time(&target, "until", filter->until_s + margin_s);
    add_time(&target, "ended_since", filter->ended_since_s - margin_s);
    add_text(&target, label_keys[LABEL_INSTANCE], filter->labels[LABEL_INSTANCE]);
    add_text(&target, "q", filter->any_id.data ? filter->any_id : filter->search);
    if (filter->range.is_set && filter->range.figure == ROW_FIGURE(duration_s) &&
        filter->range.least > margin_s && isfinite(filter->range.least))
        buf_printf(&target, "&min_latency_s=%.6f", filter->range.least - margin_s);
    const char *text = buf_string(&target);
    *reply = (struct admin_reply){.problem = "out of memory"};
    bool ok = text ? admin_client_get(url, text, 0, reply) : false;
    buf_fini(&target);
    return ok;
}

static void pass_on_warning(struct sidecar_source *sidecar, struct text warnings)
{
    char text[512];
    size_t len = skim_decode(skim_first(warnings), text, sizeof(text));
    if (len && !sidecar->has_warned)
        log_line("%s: %.*s", sidecar->source.path, (int)len, text);
    sidecar->has_warned |= len > 0;
}

/* Sets `lines` to the array of the `limit` records that ended last. */
static bool get_page(struct fetch *fetch, const struct filter *filter, size_t limit,
                     struct admin_reply *reply, struct text *lines)
{
    struct source *source = &fetch->sidecar->source;
    struct text requests, warnings;
    if (!get_filtered(source->path, "/api/requests", filter, limit, reply))
        return source_fail(source, "%s", reply->problem);
    SKIM_FIELDS(buf_text(&reply->body), SKIM(requests), SKIM(warnings));
    if (!skim_is_array(requests))
        return source_fail(source, "%s gave no list of requests", source->path);
    pass_on_warning(fetch->sidecar, warnings);
    *lines = requests;
    return true;
}

static bool parse_row(struct fetch *fetch, struct text line, struct summary_row *row)
{
    struct source *source = &fetch->sidecar->source;
    const char *problem = summary_row_parse(row, line, &fetch->scratch);
    if (problem)
        return source_fail(source, "%s gave a record that is not valid: %s", source->path, problem);
    return true;
}

static bool visit_page(struct fetch *fetch, const struct filter *filter, struct text lines)
{
    struct skim_cursor cursor = skim_array(lines);
    for (struct text line; skim_next_element(&cursor, &line);) {
        struct summary_row row;
        if (!parse_row(fetch, line, &row))
            return false;
        if (filter_passes_row(filter, &row) && !fetch->visit(fetch->context, line, &row))
            return false;
    }
    return true;
}

/* A full page has every request that arrived after the first end in it. This finds that time, or,
 * if they were all in flight at once, the middle of their arrivals. */
static bool find_cut(struct fetch *fetch, const struct filter *part, struct text lines,
                     double *cut_s, bool *is_complete)
{
    double first_s = INFINITY, last_s = -INFINITY, first_end_s = INFINITY;
    struct skim_cursor cursor = skim_array(lines);
    for (struct text line; skim_next_element(&cursor, &line);) {
        struct summary_row row;
        if (!parse_row(fetch, line, &row))
            return false;
        first_s = fmin(first_s, row.arrival_s);
        last_s = fmax(last_s, row.arrival_s);
        first_end_s = fmin(first_end_s, row.arrival_s + row.duration_s);
    }
    first_end_s = fmax(first_end_s, part->since_s);
    *is_complete = first_end_s + 3 * margin_s < last_s;
    *cut_s = *is_complete ? first_end_s + margin_s : (first_s + last_s) / 2;
    if (*cut_s > part->since_s && *cut_s < part->until_s && last_s - first_s > 4 * margin_s)
        return true;
    struct source *source = &fetch->sidecar->source;
    return source_fail(source, "%s has over %d requests that arrived at once; read its files",
                       source->path, PAGE_RECORDS);
}

/* Visits the latest part of the time from `since_s` to `*until_s`, and moves that back past it. */
static bool fetch_latest_part(struct fetch *fetch, double since_s, double *until_s)
{
    struct filter part = fetch->filter;
    part.since_s = since_s;
    part.until_s = *until_s;
    bool ok = true, is_complete = false;
    while (ok && !is_complete) {
        struct admin_reply reply;
        struct text lines = NO_TEXT;
        double cut_s = part.since_s;
        ok = get_page(fetch, &part, PAGE_RECORDS, &reply, &lines);
        is_complete = skim_length(lines) < PAGE_RECORDS;
        if (ok && !is_complete)
            ok = find_cut(fetch, &part, lines, &cut_s, &is_complete);
        part.since_s = cut_s;
        if (ok && is_complete)
            ok = visit_page(fetch, &part, lines);
        admin_reply_fini(&reply);
    }
    *until_s = part.since_s;
    return ok;
}

static bool fetch_one_page(struct fetch *fetch, size_t limit)
{
    struct admin_reply reply;
    struct text lines = NO_TEXT;
    bool ok = get_page(fetch, &fetch->filter, limit, &reply, &lines);
    if (ok)
        ok = visit_page(fetch, &fetch->filter, lines);
    admin_reply_fini(&reply);
    return ok;
}

/* Visits at least the `limit` that ended last, of those whose rows pass. */
static bool fetch_lines(struct source *source, const struct filter *filter, size_t limit,
                        line_visitor *visit, void *context)
{
    enum {
        SPARE_RECORDS = 100 /* for those in the margins */
    };
    struct sidecar_source *sidecar = (struct sidecar_source *)source;
    struct fetch fetch = {sidecar, *filter, visit, context, BUF(GIB)};
    double until_s = fetch.filter.until_s = fmin(filter->until_s, sidecar->until_s);
    bool ok = true;
    if (filter->since_s < until_s && limit <= PAGE_RECORDS && !filter->range.is_set) {
        ok = fetch_one_page(&fetch, MIN(limit + SPARE_RECORDS, (size_t)PAGE_RECORDS));
    } else {
        while (ok && filter->since_s < until_s)
            ok = fetch_latest_part(&fetch, filter->since_s, &until_s);
    }
    buf_fini(&fetch.scratch);
    return ok;
}

struct sidecar_pass {
    const struct filter *filter;
    row_visitor *visit_row; /* one of these two */
    record_visitor *visit_record;
    void *context;
};

static bool take_line(void *context, struct text line, const struct summary_row *row)
{
    const struct sidecar_pass *pass = context;
    if (pass->visit_row && !filter_needs_record(pass->filter) && !pass->filter->wants_symptoms)
        return pass->visit_row(pass->context, row);
    struct record *record = record_new();
    if (!record)
        return false;
    bool ok = record_json_read(record, line) == NO_ERROR;
    if (ok && filter_passes_ids(pass->filter, record)) {
        struct summary_row completed = *row;
        symptoms_of_record(&completed.symptoms, record);
        ok = pass->visit_row ? pass->visit_row(pass->context, &completed)
                             : pass->visit_record(pass->context, record);
    }
    record_release(record);
    return ok;
}

static bool sidecar_rows(struct source *source, const struct filter *filter, row_visitor *visit,
                         void *context)
{
    struct sidecar_pass pass = {.filter = filter, .visit_row = visit, .context = context};
    return fetch_lines(source, filter, SIZE_MAX, take_line, &pass);
}

static bool sidecar_records(struct source *source, const struct filter *filter, size_t limit,
                            record_visitor *visit, void *context)
{
    struct sidecar_pass pass = {.filter = filter, .visit_record = visit, .context = context};
    return fetch_lines(source, filter, limit, take_line, &pass);
}

static bool sidecar_extent(struct source *source, struct extent *extent)
{
    const struct extent *own = &((struct sidecar_source *)source)->extent;
    extent->requests += own->requests;
    if (own->has_times) {
        extent_include(extent, own->first_s);
        extent_include(extent, own->last_s);
    }
    return true;
}

static void sidecar_free(struct source *source)
{
    free(source);
}

/* Prints the reason before it returns false. */
static bool read_about(struct sidecar_source *sidecar, struct text about)
{
    struct text requests, first_s, last_s, now_s, dated_ahead;
    struct extent *extent = &sidecar->extent;
    SKIM_FIELDS(about, SKIM(requests), SKIM(first_s), SKIM(last_s), SKIM(now_s), SKIM(dated_ahead));
    extent->requests = skim_count(requests);
    if (extent->requests < 0) {
        log_line("%s is not tracecar's admin port, which has the viewer", sidecar->source.path);
        return false;
    }
    extent->has_times =
        skim_number(first_s, &extent->first_s) && skim_number(last_s, &extent->last_s);
    /* The sidecar lists those out of their order. */
    if (skim_is_true(dated_ahead) && skim_number(now_s, &sidecar->until_s))
        log_line("%s: leaving out requests that are dated in the future", sidecar->source.path);
    return true;
}

struct source *sidecar_source_open(const char *url)
{
    /* Only the viewer asks for traces and clones, and it is given a copy. */
    static const struct source_methods methods = {.rows = sidecar_rows,
                                                  .records = sidecar_records,
                                                  .extent = sidecar_extent,
                                                  .free = sidecar_free};
    struct sidecar_source *sidecar = malloc(sizeof(*sidecar));
    if (!sidecar) {
        log_line("out of memory");
        return NULL;
    }
    *sidecar =
        (struct sidecar_source){.source = {.methods = &methods, .path = url}, .until_s = INFINITY};
    struct admin_reply reply;
    bool ok = admin_client_get(url, "/api/about", about_timeout_ns, &reply);
    if (ok)
        ok = read_about(sidecar, buf_text(&reply.body));
    else
        log_line("%s", reply.problem);
    admin_reply_fini(&reply);
    if (ok)
        return &sidecar->source;
    free(sidecar);
    return NULL;
}

struct source *sidecar_source_copy(const char *url)
{
    struct source *sidecar = sidecar_source_open(url);
    if (!sidecar)
        return NULL;
    struct source *copy = archive_copy_new(url);
    bool ok = copy != NULL;
    if (ok)
        ok = fetch_lines(sidecar, &FILTER_ALL, SIZE_MAX, archive_copy_add, copy);
    if (ok)
        ok = archive_copy_finish(copy);
    if (!ok) {
        const char *problem = copy && copy->problem[0] ? copy->problem : sidecar->problem;
        log_line("%s", problem[0] ? problem : "out of memory");
        if (copy)
            copy->methods->free(copy);
    }
    sidecar_free(sidecar);
    return ok ? copy : NULL;
}
