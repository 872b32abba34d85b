/* What an engine says about itself on its own routes, and how to ask it. */
#pragma once

#include "base/skim.h"
#include "record/engine_state.h"

enum {
    MAX_LIMIT_ROUTES = 3,
    MAX_LOAD_ROUTES = 2,
};

/* What one answer shows. The rest stays unknown. */
struct engine_facts {
    char version[MAX_VERSION_BYTES];
    double start_time; /* of its process, so it differs between two runs */
    struct engine_limits limits;
    struct engine_load load;
    double progress; /* a figure that changes only when the engine computes something */
    struct loaded_models models;
    bool is_asleep;                    /* so the next request has to wait for a load */
    bool is_paused;                    /* on purpose, so its probe's failure is no hang */
    bool offers_load[MAX_LOAD_ROUTES]; /* that route exists, and is safe to ask */
};

/* Only a route that is known to change nothing in the engine belongs here. */
struct engine_route {
    const char *path;
    void (*read)(struct text body, struct engine_facts *facts); /* of a 200, or a probe's 503 */
    bool needs_key;
};

struct engine_routes {
    /* Asked in turn, once for each run. The first must be enough to tell two runs apart. */
    struct engine_route limits[MAX_LIMIT_ROUTES];
    /* Asked in turn while requests are in flight, once an answer has offered them. */
    struct engine_route load[MAX_LOAD_ROUTES];
    int64_t load_interval_ns;    /* if it has to be longer than a second */
    int64_t quickest_restart_ns; /* if that is less than a second */
    /* For an engine that loads models on demand. Asked after a reply that may have needed a load.
     */
    struct engine_route models;
    /* Answered with 200 only by the loop that runs the model, and with 503 if that does not
     * respond. Asked only once requests have had no output for a while. */
    struct engine_route probe;

    const char *key_flags, *key_variable; /* where its command has its API key */
    const char *key_file_flag;
    bool logs_requests;     /* so each question costs a line in its terminal */
    const char *quiet_flag; /* which keeps the paths in `quiet_words` out of that log */
    const char *quiet_words;
};

struct engine_facts facts_unknown(void);
/* `value` is JSON. A version with odd characters is not kept. */
void facts_set_version(struct engine_facts *facts, struct text value);
/* A count of at least 1, or else UNKNOWN. */
int64_t facts_size(struct text value);
/* Adds a count to a total, either of which may be UNKNOWN. */
void facts_add(int64_t *total, int64_t count);
/* Keeps the larger fraction, unless `fraction` is outside 0 to 1. */
void facts_note_usage(double *largest, double fraction);
/* Reads {"version": "..."}. */
void facts_read_version(struct text body, struct engine_facts *facts);
/* Reads the context size of the first model in the list of /v1/models. */
void facts_read_max_model_len(struct text body, struct engine_facts *facts);

/* One line of Prometheus' text format. */
struct metric_line {
    struct text name;
    struct text labels; /* without the braces */
    struct text value;
};

/* Takes the next line whose name has this prefix, and leaves the prefix off. */
bool facts_next_metric(struct text *rest, const char *prefix, struct metric_line *line);
/* Absent if there is no such label. Escapes stay as they are. */
struct text facts_metric_label(const struct metric_line *line, const char *name);
