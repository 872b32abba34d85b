/* What to change so that a trouble goes away. Each engine's file chooses its own settings. */
#pragma once

#include "record/cache_miss.h"
#include "record/cause.h"
#include "record/engine_state.h"

enum {
    MAX_CURE_CHANGES = 3,
    MAX_SETTING_VALUE_BYTES = 48,
};

enum cure_place {
    CURE_NONE,
    CURE_IN_ENGINE,
    CURE_IN_CLIENT,
    CURE_IN_HOST,
    CURE_IN_TRACECAR,
    CURE_PLACE_COUNT,
};

struct cure_change {
    const char *setting;
    char value[MAX_SETTING_VALUE_BYTES]; /* empty for a switch */
    char was[MAX_SETTING_VALUE_BYTES];   /* empty if it is not known */
};

/* Zeroed, there is none. */
struct cure {
    enum cure_place place;
    const char *text;
    const char *cost; /* or NULL */
    struct cure_change changes[MAX_CURE_CHANGES];
    size_t change_count;
    bool
        is_of_program; /* in the client, the changes are its variables or flags, not request keys */
};

/* The limits that the cures of one engine raise, or UNKNOWN. A setting that depends on several of
 * them must get the same value in each cure, since a user applies the cures together. */
struct cure_plan {
    int64_t context_tokens;
    int64_t slots;
    int64_t kv_tokens;
    bool has_queue; /* for a slot, so no cure may take slots away */
};

#define EMPTY_CURE_PLAN ((struct cure_plan){UNKNOWN, UNKNOWN, UNKNOWN, false})

/* A trouble, and how the engine was set up when it had it. */
struct cure_need {
    enum cause cause;
    enum reload_reason reload_reason;
    enum miss_detail miss_detail;
    enum miss_subject miss_subject;
    bool lacked_slots;     /* what evicted the prompt, and not a lack of KV cache */
    bool is_set_by_client; /* the requests gave the context size, or the limit on the answer */
    /* What the traffic needed: tokens of context, of KV cache, in a prefill batch or in an answer;
     * slots; models in memory; or seconds for which to keep one. */
    int64_t wanted;
    struct cure_plan plan; /* this cure's part included */
    struct engine_limits limits;
    struct text settings; /* as in struct engine_run */
};

/* `names` are the spellings of one setting, comma-separated. These give its value in JSON, or
 * absent; and as a whole number, or UNKNOWN. */
struct text cure_setting(struct text settings, const char *names);
int64_t cure_setting_number(struct text settings, const char *names);

void cure_begin(struct cure *cure, enum cure_place place, const char *text, const char *cost);
/* `value` is NULL for a switch, and `was` is in JSON or absent. */
void cure_set_text(struct cure *cure, const char *setting, const char *value, struct text was);
/* `was` may be UNKNOWN. */
void cure_set_number(struct cure *cure, const char *setting, int64_t value, int64_t was);

/* The cures that several engines have, under different names. */
void cure_raise_context(struct cure *cure, const char *setting, int64_t value, int64_t was);
/* For an engine that by default allows the model's whole context, and does not start with more.
 * False if it is known to be at that default, so that nothing can be raised. */
bool cure_raise_context_limit(struct cure *cure, const struct cure_need *need, const char *flag);
void cure_raise_slots(struct cure *cure, const char *setting, int64_t value, int64_t was);
void cure_enlarge_kv(struct cure *cure, const char *setting, int64_t value, int64_t was);
/* These two do nothing if the setting is that low already. */
void cure_quantize_kv(struct cure *cure, const struct cure_need *need, const char *type);
void cure_split_prefill(struct cure *cure, const char *setting, int64_t value, int64_t was);
void cure_limit_answers(struct cure *cure, enum cure_place place);
void cure_turn_on_caching(struct cure *cure, const char *flag);

extern const char *const cure_place_names[CURE_PLACE_COUNT];
