/* Decides what happens to the first batch of a lane after each attempt to send it.
 *
 * A status does not show whose fault a refusal is. The Collector answers 400 to a body that is too
 * large, a backend can answer 500 to one span, and a broken gateway can answer either to anything.
 * So spans are dropped only on evidence: the collector refused them alone, then took other spans,
 * and then went on refusing them. Until then they wait. */
#pragma once

#include "delivery.h"

enum retry_step {
    RETRY_LATER, /* pause, with back-off */
    RETRY_SPLIT, /* send fewer spans, at once */
    RETRY_PROBE, /* offer some other span, and pause unless it is taken */
    RETRY_AGAIN, /* send the same spans, at once */
    RETRY_DROP,
};

struct retry {
    size_t max_spans; /* of the next batch */
    size_t configured_max_spans;
    bool grows_slowly;    /* since the batch's size may be what failed */
    unsigned unavailable; /* attempts in a row that ended in DELIVERY_UNAVAILABLE */
    bool is_suspect;      /* the first spans were refused alone */
    bool took_others;     /* since then */
    unsigned refusals_since;
    size_t dropped_in_a_row;
};

struct retry retry_begin(size_t max_batch_spans);

/* The lane's first `span_count` spans were sent, and not accepted. */
enum retry_step retry_after_failure(struct retry *retry, enum delivery_result result,
                                    size_t span_count);
/* They were accepted. */
void retry_note_accepted(struct retry *retry);
/* The collector took some other spans, of any lane. */
void retry_note_others_accepted(struct retry *retry);
/* The lane's first spans have left it unsent, so what was learnt of them no longer holds. */
void retry_forget_batch(struct retry *retry);
