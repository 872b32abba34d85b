#include "analysis/summary/row_bytes.h"

#include <endian.h>

#include "base/pack.h"

/* The two lowest bits of a packed figure. Nearly every figure is a whole number of tokens or of
 * nanoseconds, which packs into fewer bytes than a double. */
enum figure_form {
    FORM_UNKNOWN,
    FORM_WHOLE,
    FORM_NANOSECONDS,
    FORM_IN_FULL, /* the eight bytes of the double follow */
};

enum {
    ROW_FAILED = 1,
    ROW_CANCELLED = 2,
    ROW_HAS_CLIENT = 64, /* its client and its agent come before its symptoms */
};

/* One number holds a miss's reason, its detail, its subject and the details that are possible, from
 * the lowest bits up. */
enum {
    MISS_FIELD_BITS = 5,
    MISS_FIELD_MASK = (1 << MISS_FIELD_BITS) - 1,
};

#define FIGURES(row)                                                                          \
    {                                                                                         \
        &(row)->arrival_s, &(row)->duration_s, &(row)->values[MEASURE_LATENCY],               \
            &(row)->values[MEASURE_TTFT], &(row)->values[MEASURE_TPOT],                       \
            &(row)->values[MEASURE_QUEUE], &(row)->values[MEASURE_PREFILL],                   \
            &(row)->values[MEASURE_DECODE], &(row)->values[MEASURE_CACHED_TOKENS],            \
            &(row)->values[MEASURE_OUTPUT_TOKENS], &(row)->input_tokens, &(row)->concurrency, \
            &(row)->miss.missed_tokens                                                        \
    }

_Static_assert(SUMMARISED_COUNT == 8 && LABEL_FILE == 7, "pack the new member, at the end");

static void pack_figure(struct buf *out, double figure)
{
    bool is_small = figure >= 0 && figure < 1e9;
    int64_t ns = is_small ? (int64_t)(figure * (double)SECOND_NS + 0.5) : 0;
    uint64_t bits;
    if (isnan(figure)) {
        pack_number(out, FORM_UNKNOWN);
    } else if (is_small && (double)(int64_t)figure == figure) {
        pack_number(out, (uint64_t)figure << 2 | FORM_WHOLE);
    } else if (is_small && seconds_of(ns) == figure) {
        pack_number(out, (uint64_t)ns << 2 | FORM_NANOSECONDS);
    } else {
        memcpy(&bits, &figure, sizeof(bits));
        pack_number(out, FORM_IN_FULL);
        pack_bytes(out, &(uint64_t){htole64(bits)}, sizeof(bits));
    }
}

static inline double unpack_figure(struct unpacker *in)
{
    uint64_t bits = unpack_number(in);
    double figure;
    switch (bits & 3) {
    case FORM_UNKNOWN:
        return NAN;
    case FORM_WHOLE:
        return (double)(int64_t)(bits >> 2);
    case FORM_NANOSECONDS:
        return seconds_of((int64_t)(bits >> 2));
    default:
        unpack_bytes(in, &bits, sizeof(bits));
        memcpy(&figure, &(uint64_t){le64toh(bits)}, sizeof(figure));
        return figure;
    }
}

static void write_figures(struct buf *out, const struct summary_row *row)
{
    const double *figures[] = FIGURES(row);
    for (size_t i = 0; i < ARRAY_COUNT(figures); i++)
        pack_figure(out, *figures[i]);
}

static void write_rest(struct buf *out, const struct summary_row *row, const struct text *labels)
{
    bool has_client = labels[LABEL_CLIENT].data || labels[LABEL_AGENT].data;
    pack_number(out, (uint64_t)row->status);
    pack_number(out, (row->failed ? ROW_FAILED : 0) | (row->cancelled ? ROW_CANCELLED : 0) |
                         (has_client ? ROW_HAS_CLIENT : 0));
    for (enum label label = 0; label < LABEL_CLIENT; label++)
        pack_text(out, labels[label]);
    pack_number(out, row->miss.reason | row->miss.detail << MISS_FIELD_BITS |
                         row->miss.subject << 2 * MISS_FIELD_BITS |
                         row->miss.possible << 3 * MISS_FIELD_BITS);
    if (miss_reason_is_miss(row->miss.reason)) {
        pack_text(out, text_of(row->miss.at));
        pack_number(out, (uint64_t)(row->miss.offset - UNKNOWN));
        pack_figure(out, row->miss.seconds);
    }
    for (enum label label = LABEL_CLIENT; has_client && label < LABEL_FILE; label++)
        pack_text(out, labels[label]);
}

/* A mask says which figures follow. */
static void write_symptoms(struct buf *out, const struct symptoms *symptoms)
{
    uint64_t known = 0;
    for (enum symptom_figure figure = 0; figure < SYMPTOM_FIGURE_COUNT; figure++)
        known |= (uint64_t)!isnan(symptoms->of[figure]) << figure;
    pack_number(out, symptoms->flags);
    pack_number(out, symptoms->harm);
    pack_bytes(out, &symptoms->run_id, sizeof(symptoms->run_id));
    pack_text(out, symptoms->engine);
    pack_text(out, symptoms->version);
    pack_text(out, symptoms->error_type);
    pack_number(out, known);
    for (; known; known &= known - 1)
        pack_figure(out, symptoms->of[__builtin_ctzll(known)]);
    pack_bytes(out, &symptoms->span_id, sizeof(symptoms->span_id));
}

void row_bytes_write(struct buf *out, const struct summary_row *row)
{
    write_figures(out, row);
    write_rest(out, row, row->labels);
    if (row->symptoms.flags)
        write_symptoms(out, &row->symptoms);
}

void row_bytes_write_unlabelled(struct buf *out, const struct summary_row *row)
{
    static const struct text absent[LABEL_COUNT];
    if (row->packed_figures.data)
        buf_add(out, row->packed_figures);
    else
        write_figures(out, row);
    write_rest(out, row, absent);
}

bool row_bytes_read(struct summary_row *row, struct text bytes)
{
    struct unpacker in = {bytes, false};
    double *figures[] = FIGURES(row);
    for (size_t i = 0; i < ARRAY_COUNT(figures); i++)
        *figures[i] = unpack_figure(&in);
    row->packed_figures = (struct text){bytes.data, bytes.len - in.rest.len};
    row->status = (int)unpack_number(&in);
    uint64_t ending = unpack_number(&in);
    row->failed = ending & ROW_FAILED;
    row->cancelled = ending & ROW_CANCELLED;
    for (enum label label = 0; label < LABEL_CLIENT; label++)
        row->labels[label] = unpack_text(&in);
    row->labels[LABEL_FILE] = NO_TEXT;
    row->kind = 0;

    struct miss_row *miss = &row->miss;
    uint64_t fields = unpack_number(&in), reason = fields & MISS_FIELD_MASK;
    uint64_t detail = fields >> MISS_FIELD_BITS & MISS_FIELD_MASK;
    uint64_t subject = fields >> 2 * MISS_FIELD_BITS & MISS_FIELD_MASK;
    miss->possible = (fields >> 3 * MISS_FIELD_BITS) % (1u << DETAIL_COUNT);
    miss->detail = detail < DETAIL_COUNT ? (enum miss_detail)detail : DETAIL_UNKNOWN;
    miss->subject = subject < SUBJECT_COUNT ? (enum miss_subject)subject : SUBJECT_UNKNOWN;
    miss->reason = reason < MISS_REASON_COUNT ? (enum miss_reason)reason : MISS_UNKNOWN;
    miss->at[0] = '\0';
    miss->offset = UNKNOWN;
    miss->seconds = NAN;
    if (reason > MISS_NONE) {
        miss_row_set_path(miss, unpack_text(&in));
        miss->offset = (int64_t)(unpack_number(&in) - 1);
        miss->seconds = unpack_figure(&in);
    }
    for (enum label label = LABEL_CLIENT; label < LABEL_FILE; label++)
        row->labels[label] = ending & ROW_HAS_CLIENT ? unpack_text(&in) : NO_TEXT;
    row->packed_symptoms = in.rest;
    symptoms_forget(&row->symptoms);
    return !in.failed;
}

bool row_bytes_read_symptoms(struct summary_row *row)
{
    struct unpacker in = {row->packed_symptoms, false};
    struct symptoms *symptoms = &row->symptoms;
    if (!in.rest.len)
        return true;
    symptoms->flags = (unsigned)unpack_number(&in);
    uint64_t harm = unpack_number(&in);
    symptoms->harm = harm < CAUSE_COUNT ? (enum cause)harm : CAUSE_ERRORS;
    unpack_bytes(&in, &symptoms->run_id, sizeof(symptoms->run_id));
    symptoms->engine = unpack_text(&in);
    symptoms->version = unpack_text(&in);
    symptoms->error_type = unpack_text(&in);
    for (enum symptom_figure figure = 0; figure < SYMPTOM_FIGURE_COUNT; figure++)
        symptoms->of[figure] = NAN;
    for (uint64_t known = unpack_number(&in); known; known &= known - 1) {
        double value = unpack_figure(&in);
        if (__builtin_ctzll(known) < SYMPTOM_FIGURE_COUNT)
            symptoms->of[__builtin_ctzll(known)] = value;
    }
    unpack_bytes(&in, &symptoms->span_id, sizeof(symptoms->span_id));
    return !in.failed;
}
