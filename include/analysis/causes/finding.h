/* A finding says where one part of a request's time went. It holds only figures and ids, so that
 * findings can be added up. finding_words.h makes its sentences. */
#pragma once

#include "analysis/causes/diagnosis.h"
#include "analysis/causes/interval.h"

enum {
    MAX_CULPRITS = 32
};

/* The categories that users see. */
enum finding_kind {
    FINDING_LOAD,
    FINDING_QUEUE,
    FINDING_CACHE_MISS,
    FINDING_PREFILL,
    FINDING_STALL,
    FINDING_DECODE,
    FINDING_CLIENT,
    FINDING_TIME_TO_FIRST_TOKEN,
    FINDING_COMPUTE,
    FINDING_ENDING,
    FINDING_UNKNOWN,
    FINDING_CONDITION,
    FINDING_KIND_COUNT,
};

/* What exactly was found. Each belongs to one kind. A name in backticks is the member of the
 * finding's `evidence` that it fills in. */
enum finding_subkind {
    SUBKIND_SLOW_UPLOAD,
    SUBKIND_SLOW_READER,
    SUBKIND_LOAD,
    SUBKIND_SLOT_WAIT,        /* for one of --engine-slots */
    SUBKIND_QUEUE_BEHIND,     /* in the engine, while earlier requests ran */
    SUBKIND_QUEUE_REPORTED,   /* `wait`: the engine reported it, and no request accounts for it */
    SUBKIND_QUEUE_UNTIL_END,  /* a stream ended with no output, while earlier requests ran */
    SUBKIND_WAIT_UNEXPLAINED, /* `wait`: time before the prefill, with no sign of a queue */
    SUBKIND_FIRST_TOKEN,      /* `wait` */
    SUBKIND_NO_OUTPUT,        /* `wait`: a stream ended with no output, and no sign of a queue */
    SUBKIND_CACHE_MISS,       /* `cache_miss` */
    SUBKIND_PREFILL,          /* `prefill` */
    SUBKIND_COMPUTE,          /* prefill and decode together */
    SUBKIND_STALL,            /* `stall` */
    SUBKIND_DECODE,           /* `decode` */
    SUBKIND_NO_TIMINGS,       /* `wait`: the engine had it, and reported no phases */
    SUBKIND_OUTSIDE_PHASES,   /* time that the known phases do not cover */
    SUBKIND_NO_DURATION,      /* the record does not say how long the request took */
    SUBKIND_ENDING,           /* `ending`: it failed or was cancelled */
    SUBKIND_CONDITION,        /* a cause that belongs to no other finding */
    SUBKIND_COUNT,
};

struct culprit {
    struct text request_id;
    struct span_link span; /* zero if not known */
};

/* What a request was doing that may have kept the engine from decoding. The time of the first three
 * is known, and that of the others is only bounded. */
enum work {
    WORK_PREFILL,
    WORK_LOAD,
    WORK_ONE_PASS,    /* an embedding or the like, which is all prompt */
    WORK_ABANDONED,   /* a stream that was cancelled before any output */
    WORK_WHOLE_REPLY, /* a reply that is not streamed */
    WORK_UNSPLIT,     /* queue and prefill together */
    WORK_MIXED,       /* several requests, which were not all doing the same */
    WORK_COUNT,
};

/* The result of looking for the requests that were ahead during a wait. */
enum ahead {
    AHEAD_NOT_SOUGHT, /* the wait was short, or the queue has a finding of its own */
    AHEAD_FOUND,      /* they are the culprits */
    AHEAD_NONE,
    /* The rest are the reasons for which it cannot be told. */
    AHEAD_NO_ARRIVAL_TIME,
    AHEAD_TOO_MANY,
    AHEAD_UNRECORDED,
};

struct wait_evidence {
    enum ahead ahead;
    int64_t unrecorded; /* requests that were in flight at its arrival, and have no record here */
    bool may_include_queue;
};

struct prefill_evidence {
    double whole_s;
    double missed_s; /* the part of that which the cache miss's finding has */
    double shared_s; /* the time for which the culprits were computing far longer prompts */
};

struct stall_evidence {
    double longest_s;
    double accounted_s;      /* the length of the stalls that have culprits */
    enum work work;          /* of those culprits */
    bool may_be_held_output; /* there are enough more tokens than outputs to fill the stalls */
    int64_t output_chunks;
    bool never_resumed;
};

struct decode_evidence {
    bool excludes_stalls;
    bool excludes_slow_reader;
    int64_t tpot_ns;
    bool ended_at_length;
    int64_t max_tokens;
    double shared_s; /* the time for which the culprits were in prefill */
};

struct ending_evidence {
    enum outcome outcome;
    enum phase phase;
    double latency_s;
    struct text error;
};

/* Its texts are borrowed from the records that it was made from. */
struct finding {
    enum finding_kind kind;
    enum finding_subkind subkind;
    double seconds; /* NAN if unknown */
    enum timing_source source;
    struct token_counts tokens; /* the request's */
    enum extra_work extra_work; /* that the request asked for, and that may be part of this time */
    union {
        struct wait_evidence wait;
        struct cache_miss cache_miss;
        struct prefill_evidence prefill;
        struct stall_evidence stall;
        struct decode_evidence decode;
        struct ending_evidence ending;
    } evidence;

    struct trouble trouble; /* its cause is CAUSE_NONE if there is none */
    struct cure cure;
    const struct summary_row *row; /* this and the next have the trouble's evidence */
    const struct engine_run *run;

    bool is_inferred;       /* the culprits come from overlap in time, which proves no cause */
    int64_t involved_count; /* the number of culprits, including those that are not listed */
    struct culprit culprits[MAX_CULPRITS];
    size_t culprit_count;
    struct interval intervals[MAX_STALLS]; /* of stalls, in order of time */
    size_t interval_count;
};

extern const char *const finding_names[FINDING_KIND_COUNT];
extern const enum finding_kind finding_kinds[SUBKIND_COUNT];
