/* The engine's present run: which engine it is, what it has said about itself, and how the run
 * ends. The monitor's lock guards it. */
#pragma once

#include "schedule.h"
#include "state/monitor.h"

struct known_engine {
    const struct monitor_config *config;
    struct engine_history *history;

    const struct engine *engine; /* the unknown one, until something shows which it is */
    struct engine_run run;
    bool is_stored; /* the run is in history */
    double start_time;
    struct schedule schedule;
    /* While this is set, the engine may have been restarted with other limits. */
    int64_t doubted_since_ns;
    int64_t last_doubt_ns;

    struct engine_load load;
    int64_t sampled_unix_ns; /* 0 if there is no sample */
    struct loaded_models models;

    bool is_starting;
    int64_t down_since_ns; /* 0 if it is not down */
    /* An upstream that keeps changing is a router to several engines, and is asked nothing. */
    int quick_replacements;
    int64_t replaced_ns;
};

void known_engine_init(struct known_engine *known, const struct monitor_config *config,
                       struct engine_history *history);
void known_engine_note_start(struct known_engine *known, const struct engine_start *start);
void known_engine_note_ready(struct known_engine *known, bool is_quiet);
/* Does nothing if the run has ended already. */
void known_engine_end_run(struct known_engine *known, enum run_ending ending);
void known_engine_store(struct known_engine *known);

void known_engine_note_refusal(struct known_engine *known, int64_t at_ns);
void known_engine_note_contact(struct known_engine *known, int64_t at_ns);
/* A reply has shown that it comes from this engine. */
void known_engine_note_sign(struct known_engine *known, const struct engine *engine, int64_t at_ns);
/* There has been a pause, or a broken connection, in which it may have been restarted. */
void known_engine_doubt(struct known_engine *known, int64_t at_ns);
/* False if the facts are those of another run, which has now begun. */
bool known_engine_note_facts(struct known_engine *known, const struct engine_facts *facts,
                             int64_t at_ns);
