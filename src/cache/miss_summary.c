#include "cache/miss_summary.h"

#include <math.h>
#include <stdlib.h>

#include "base/emit.h"
#include "cache/miss_words.h"

void miss_row_set_path(struct miss_row *row, struct text at)
{
    memset(row->at, 0, sizeof(row->at));
    if (at.len && at.len < sizeof(row->at))
        memcpy(row->at, at.data, at.len);
    if (row->at[strspn(row->at, "abcdefghijklmnopqrstuvwxyz_[]0123456789")])
        row->at[0] = '\0';
}

struct cache_miss miss_row_as_miss(const struct miss_row *row)
{
    return (struct cache_miss){.reason = row->reason,
                               .detail = row->detail,
                               .subject = row->subject,
                               .possible = row->possible,
                               .at = text_of(row->at),
                               .offset = row->offset};
}

static bool is_place_of(const struct miss_place *place, const struct miss_row *row)
{
    return place->detail == row->detail && place->subject == row->subject &&
           strcmp(place->at, row->at) == 0;
}

/* The slot that has the row's place, or else the one to replace. */
static struct miss_place *find_place(struct miss_cause *cause, const struct miss_row *row)
{
    struct miss_place *lowest = cause->places;
    for (size_t i = 0; i < MAX_MISS_PLACES; i++) {
        struct miss_place *place = &cause->places[i];
        if (is_place_of(place, row))
            return place;
        if (place->rank < lowest->rank)
            lowest = place;
    }
    return lowest;
}

/* The Space-Saving algorithm: a place that has a large share of the misses is sure to be kept. */
static void count_place(struct miss_cause *cause, const struct miss_row *row)
{
    struct miss_place *place = find_place(cause, row);
    if (!is_place_of(place, row)) {
        place->detail = row->detail;
        place->subject = row->subject;
        memcpy(place->at, row->at, sizeof(place->at));
        place->possible = 0;
        place->count = 0;
    }
    place->possible |= row->possible;
    if (!place->count || row->offset < place->offset)
        place->offset = row->offset;
    place->count++;
    place->rank++;
}

bool miss_summary_add(struct miss_summary *summary, const struct miss_row *row)
{
    if (!isnan(row->missed_tokens)) {
        summary->counted++;
        summary->missed_tokens += row->detail == DETAIL_EXPECTED ? 0 : row->missed_tokens;
    }
    summary->diagnosed += row->reason != MISS_UNKNOWN;
    if (!miss_is_avoidable(row->reason, row->detail))
        return true;
    summary->missed++;
    if (!summary->causes)
        summary->causes = calloc(MISS_REASON_COUNT, sizeof(*summary->causes));
    if (!summary->causes)
        return false;
    struct miss_cause *cause = &summary->causes[row->reason];
    cause->reason = row->reason;
    cause->count++;
    if (!isnan(row->missed_tokens)) {
        cause->counted++;
        cause->missed_tokens += row->missed_tokens;
    }
    if (!isnan(row->seconds)) {
        cause->timed++;
        cause->seconds += row->seconds;
    }
    if (row->at[0] || row->reason == MISS_NOT_REUSED)
        count_place(cause, row);
    return true;
}

void miss_summary_fini(struct miss_summary *summary)
{
    free(summary->causes);
}

double miss_summary_ratio(const struct miss_summary *summary)
{
    return summary->diagnosed ? (double)summary->missed / (double)summary->diagnosed : NAN;
}

static int by_cost(const void *first, const void *second)
{
    const struct miss_cause *a = first, *b = second;
    if (a->missed_tokens != b->missed_tokens)
        return a->missed_tokens < b->missed_tokens ? 1 : -1;
    if (a->count != b->count)
        return a->count < b->count ? 1 : -1;
    return (int)a->reason - (int)b->reason;
}

size_t miss_summary_rank(const struct miss_summary *summary,
                         struct miss_cause ranked[MISS_REASON_COUNT])
{
    size_t count = 0;
    for (enum miss_reason reason = 0; summary->causes && reason < MISS_REASON_COUNT; reason++) {
        if (summary->causes[reason].count)
            ranked[count++] = summary->causes[reason];
    }
    qsort(ranked, count, sizeof(*ranked), by_cost);
    return count;
}

const struct miss_place *miss_cause_place(const struct miss_cause *cause)
{
    const struct miss_place *commonest = cause->places;
    for (size_t i = 1; i < MAX_MISS_PLACES; i++) {
        if (cause->places[i].count > commonest->count)
            commonest = &cause->places[i];
    }
    return commonest;
}

struct cache_miss miss_cause_as_miss(const struct miss_cause *cause)
{
    const struct miss_place *place = miss_cause_place(cause);
    return (struct cache_miss){.reason = cause->reason,
                               .detail = place->detail,
                               .subject = place->subject,
                               .possible = place->possible,
                               .at = place->at[0] ? text_of(place->at) : NO_TEXT,
                               .offset = place->count ? place->offset : UNKNOWN};
}

void miss_summary_write_members(struct buf *out, const struct miss_summary *summary)
{
    struct miss_cause ranked[MISS_REASON_COUNT];
    size_t count = miss_summary_rank(summary, ranked);
    emit_double(emit_key(out, "total_missed_tokens"),
                summary->counted ? summary->missed_tokens : NAN);
    emit_double(emit_key(out, "cache_miss_ratio"), miss_summary_ratio(summary));
    buf_putc(emit_key(out, "cache_misses"), '{');
    for (const struct miss_cause *cause = ranked; cause < ranked + count; cause++) {
        struct cache_miss commonest = miss_cause_as_miss(cause);
        buf_putc(emit_key(out, miss_reason_names[cause->reason]), '{');
        emit_count(emit_key(out, "count"), cause->count);
        emit_double(emit_key(out, "missed_tokens"), cause->counted ? cause->missed_tokens : NAN);
        emit_double(emit_key(out, "estimated_s"),
                    cause->timed ? round(1e3 * cause->seconds) / 1e3 : NAN);
        emit_string(emit_key(out, "detail"), text_of(miss_detail_names[commonest.detail]));
        emit_string(emit_key(out, "at"), commonest.at);
        emit_count(emit_key(out, "offset"), commonest.offset);
        emit_string(emit_key(out, "advice"), text_of(cache_miss_advice(&commonest)));
        buf_putc(out, '}');
    }
    buf_putc(out, '}');
}
