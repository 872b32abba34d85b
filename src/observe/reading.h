/* What a dialect has read from a reply so far, and the functions with which it records that. Values
 * are raw JSON, as the skimmer returns it. An absent value changes nothing. */
#pragma once

#include "base/skim.h"
#include "engines/engine.h"
#include "observe/reply_digest.h"
#include "pacing.h"
#include "transcript.h"

struct reading {
    struct record *record;
    struct transcript *transcript; /* NULL unless content is captured */
    struct text own_request_id;    /* from the body; the record holds it */
    int64_t prompt_count;
    struct text plain_prompt; /* within the body, if it is in OpenAI's shape and not empty */
    bool streamed;
    bool digests_reply;
    struct reply_digest digest; /* of the first choice */

    /* Of the current event. */
    int64_t now_ns;
    bool has_output;
    bool only_usage;
    bool has_added_usage; /* beside a choice, and there only because usage was asked for */
    bool has_first_choices_output;
    int64_t output_bytes; /* of that choice */

    bool end_mark;
    bool failed;
    bool rejected; /* the failure is the request's own fault */
    bool missed;   /* something could not be read, so the lack of a finish proves nothing */
    struct text error_detail; /* a name or a code */
    char *error_message;      /* content, which the reading's owner takes or frees */
    int64_t seen_choices;
    int64_t finished_choices;
    int64_t last_finished; /* a choice's index, or UNKNOWN */
    int64_t first_to_output;
    bool counts_are_per_choice; /* so one choice's count is never the total */
    bool input_unconfirmed;
    size_t choice_capacity;
    struct choice untracked;
    struct pacing pacing;
};

void reading_init(struct reading *reading, struct record *record);

/* Marks the choice as seen. The pointer is valid until the next call. */
struct choice *reading_choice(struct reading *reading, int64_t index);
/* An absent or unusable index is the first choice. */
int64_t reading_index(struct text value);
int64_t reading_expected_choices(const struct reading *reading);
bool reading_all_finished(const struct reading *reading);
/* The count so far of the choice that gave the first output, or UNKNOWN. */
int64_t reading_first_choices_tokens(const struct reading *reading);

/* Notes the engine that this part of a reply is typical of, if any. `value` has no quotes. */
void reading_note_sign(struct reading *reading, enum reply_sign sign, struct text value);
void reading_identify(struct reading *reading, struct text id, struct text model);
/* Notes an event that engines send once they have a token, even if it has no text. */
void reading_opening(struct reading *reading);
/* Output that is not for the transcript; `value` may be absent. */
void reading_count_output(struct reading *reading, int64_t index, struct text value);
void reading_mark_output(struct reading *reading, int64_t index);
/* Output, if `value` is not empty. */
void reading_output(struct reading *reading, int64_t index, enum output_kind kind,
                    struct text value);
void reading_count_tool_output(struct reading *reading, int64_t index, struct text value);
void reading_tool_call(struct reading *reading, int64_t index, const struct tool_call_piece *piece);
/* `reason` may be absent. An engine's own "abort" or the like is a failure, and its "load" or
 * "unload" means that nothing was generated. */
void reading_finish(struct reading *reading, int64_t index, struct text reason);
/* `holder` is the object that has the `error` member, or is itself the error. */
void reading_fail(struct reading *reading, struct text holder);

/* In these, a zero never replaces a larger value, because engines send zero for a figure that this
 * event does not report. */
void reading_count(int64_t *count, struct text value);
void reading_duration(int64_t *duration_ns, struct text value, int64_t unit_ns);

static inline void reading_update(int64_t *value, int64_t newer)
{
    if (newer > 0 || *value == UNKNOWN)
        *value = newer;
}

/* Combines the choices' counts into the record's, and sets the lag of its first output. */
void reading_settle(struct reading *reading);

/* For a count that an engine gives as 0 when it has not counted. */
static inline void reading_forget_zero(int64_t *count)
{
    if (*count == 0)
        *count = UNKNOWN;
}
