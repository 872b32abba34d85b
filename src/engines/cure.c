#include "engines/cure.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/skim.h"

const char *const cure_place_names[CURE_PLACE_COUNT] = {
    [CURE_IN_ENGINE] = "engine",
    [CURE_IN_CLIENT] = "client",
    [CURE_IN_HOST] = "host",
    [CURE_IN_TRACECAR] = "tracecar",
};

/* Variables come before flags, so the last match is the one that applies. */
struct text cure_setting(struct text settings, const char *names)
{
    struct text found = NO_TEXT;
    struct skim_cursor cursor = skim_object(settings);
    for (struct text key, value; skim_next_member(&cursor, &key, &value);) {
        char name[64];
        size_t len = skim_decode(key, name, sizeof(name));
        for (size_t i = 0; i < len && name[0] == '-'; i++)
            name[i] = (char)(name[i] == '_' ? '-' : name[i]);
        if (text_list_has(text_of(names), (struct text){name, len}))
            found = value;
    }
    return found;
}

int64_t cure_setting_number(struct text settings, const char *names)
{
    char digits[MAX_SETTING_VALUE_BYTES];
    size_t len = skim_decode(cure_setting(settings, names), digits, sizeof(digits));
    int64_t number;
    bool is_valid = text_to_int((struct text){digits, len}, &number);
    return is_valid && number > 0 && number < INT64_MAX / 1024 ? number : UNKNOWN;
}

void cure_begin(struct cure *cure, enum cure_place place, const char *text, const char *cost)
{
    *cure = (struct cure){.place = place, .text = text, .cost = cost};
}

static struct cure_change *add_change(struct cure *cure, const char *setting)
{
    assert(cure->change_count < MAX_CURE_CHANGES);
    struct cure_change *change = &cure->changes[cure->change_count++];
    *change = (struct cure_change){.setting = setting};
    return change;
}

void cure_set_text(struct cure *cure, const char *setting, const char *value, struct text was)
{
    struct cure_change *change = add_change(cure, setting);
    snprintf(change->value, sizeof(change->value), "%s", value ? value : "");
    skim_decode(was, change->was, sizeof(change->was) - 1);
}

void cure_set_number(struct cure *cure, const char *setting, int64_t value, int64_t was)
{
    struct cure_change *change = add_change(cure, setting);
    snprintf(change->value, sizeof(change->value), "%" PRId64, value);
    if (was != UNKNOWN)
        snprintf(change->was, sizeof(change->was), "%" PRId64, was);
}

void cure_raise_context(struct cure *cure, const char *setting, int64_t value, int64_t was)
{
    cure_begin(cure, CURE_IN_ENGINE, "Raise the context size.",
               "It takes more memory, and one request's context cannot exceed what the model was "
               "trained for.");
    if (setting && value != UNKNOWN)
        cure_set_number(cure, setting, value, was);
}

bool cure_raise_context_limit(struct cure *cure, const struct cure_need *need, const char *flag)
{
    bool is_the_models = need->settings.data && !cure_setting(need->settings, flag).data &&
                         !cure_setting(need->settings, "--config").data;
    if (is_the_models)
        cure_begin(cure, CURE_IN_CLIENT,
                   "Send shorter prompts, or use a model with a longer context. The engine already "
                   "allows all that this one has.",
                   NULL);
    else
        cure_raise_context(cure, flag, need->wanted, need->limits.context_tokens);
    return !is_the_models;
}

void cure_raise_slots(struct cure *cure, const char *setting, int64_t value, int64_t was)
{
    cure_begin(cure, CURE_IN_ENGINE, "Let more requests run at once.",
               "It takes more memory, and each request decodes more slowly.");
    if (setting)
        cure_set_number(cure, setting, value, was);
}

void cure_enlarge_kv(struct cure *cure, const char *setting, int64_t value, int64_t was)
{
    cure_begin(cure, CURE_IN_ENGINE, "Give the KV cache more room.", "It takes more memory.");
    if (setting)
        cure_set_number(cure, setting, value, was);
}

void cure_quantize_kv(struct cure *cure, const struct cure_need *need, const char *type)
{
    struct text was = cure_setting(need->settings, "--kv-cache-dtype");
    bool has_16_bits = !was.data || skim_string_is(was, "auto") || text_contains(was, TEXT("16"));
    if (!need->settings.data || !has_16_bits)
        return;
    cure_begin(cure, CURE_IN_ENGINE, "Keep the KV cache in 8 bits, which doubles its room.",
               "It can change answers, and not every device supports it.");
    cure_set_text(cure, "--kv-cache-dtype", type, was.data ? was : TEXT("\"auto\""));
}

void cure_split_prefill(struct cure *cure, const char *setting, int64_t value, int64_t was)
{
    if (was != UNKNOWN && was <= value)
        return;
    cure_begin(cure, CURE_IN_ENGINE,
               "Compute long prompts in smaller steps, so that the pauses of others are shorter.",
               "A long prompt takes longer, and others still slow down while it is computed.");
    cure_set_number(cure, setting, value, was);
}

void cure_limit_answers(struct cure *cure, enum cure_place place)
{
    cure_begin(cure, place, "Limit the length of an answer.",
               "An answer that needs more tokens is cut short.");
}

void cure_turn_on_caching(struct cure *cure, const char *flag)
{
    cure_begin(cure, CURE_IN_ENGINE, "Turn prefix caching on.", NULL);
    if (flag)
        cure_set_text(cure, flag, NULL, NO_TEXT);
}
