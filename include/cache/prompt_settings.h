/* The members of a request, other than its prompt, that decide what the engine can reuse. */
#pragma once

#include "cache/fingerprint.h"

enum {
    PROMPT_SETTING_COUNT = 27
};

/* Zeroed, the request has none of them. */
struct prompt_settings {
    uint16_t hashes[PROMPT_SETTING_COUNT];
    bool refuses_caching;
};

/* The weakest first. */
enum setting_effect {
    SETTING_UNCHANGED,
    SETTING_SELDOM_MATTERS, /* it steers sampling, and few templates write it into the prompt */
    SETTING_MAY_MATTER,     /* that is up to the engine and its chat template */
    SETTING_MATTERS,
    SETTING_IS_CONTENT, /* a part of the prompt whose place in it is not known */
};

struct setting_change {
    enum setting_effect effect;
    const char *key;
};

/* Does nothing for a member that is not one of them. */
void prompt_settings_add(struct prompt_settings *settings, struct fingerprinter *fingerprinter,
                         struct text key, struct text value);
/* The change with the strongest effect. */
struct setting_change prompt_settings_compare(const struct prompt_settings *a,
                                              const struct prompt_settings *b);
