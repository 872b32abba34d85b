#include "cache/prompt_settings.h"

/* Of two that have the same effect, the first is the likelier cause of a miss. */
static const struct setting_change settings_by_key[] = {
    {SETTING_MATTERS, "cache_salt"},
    {SETTING_MATTERS, "extra_key"},
    {SETTING_MATTERS, "lora"},
    {SETTING_MATTERS, "lora_path"},
    {SETTING_MATTERS, "chat_template"},
    {SETTING_MATTERS, "template"},
    {SETTING_MATTERS, "raw"},
    {SETTING_MAY_MATTER, "reasoning_effort"},
    {SETTING_MAY_MATTER, "reasoning"},
    {SETTING_MAY_MATTER, "output_config"},
    {SETTING_MAY_MATTER, "chat_template_kwargs"},
    {SETTING_MAY_MATTER, "think"},
    {SETTING_MAY_MATTER, "thinking"},
    {SETTING_MAY_MATTER, "id_slot"},
    {SETTING_SELDOM_MATTERS, "tool_choice"},
    {SETTING_SELDOM_MATTERS, "parallel_tool_calls"},
    {SETTING_SELDOM_MATTERS, "response_format"},
    {SETTING_IS_CONTENT, "audio_data"},
    {SETTING_IS_CONTENT, "documents"},
    {SETTING_IS_CONTENT, "functions"},
    {SETTING_IS_CONTENT, "image_data"},
    {SETTING_IS_CONTENT, "images"},
    {SETTING_IS_CONTENT, "input_extra"},
    {SETTING_IS_CONTENT, "input_prefix"},
    {SETTING_IS_CONTENT, "input_suffix"},
    {SETTING_IS_CONTENT, "suffix"},
    {SETTING_IS_CONTENT, "video_data"},
};

_Static_assert(ARRAY_COUNT(settings_by_key) == PROMPT_SETTING_COUNT, "a hash for each setting");

void prompt_settings_add(struct prompt_settings *settings, struct fingerprinter *fingerprinter,
                         struct text key, struct text value)
{
    if (text_is(key, "cache_prompt"))
        settings->refuses_caching = text_is(value, "false");
    for (size_t i = 0; i < PROMPT_SETTING_COUNT; i++) {
        if (text_is(key, settings_by_key[i].key))
            settings->hashes[i] =
                (uint16_t)(fingerprint_json(fingerprinter, value) % UINT16_MAX + 1);
    }
}

struct setting_change prompt_settings_compare(const struct prompt_settings *a,
                                              const struct prompt_settings *b)
{
    struct setting_change change = {SETTING_UNCHANGED, NULL};
    for (size_t i = 0; i < PROMPT_SETTING_COUNT; i++) {
        if (a->hashes[i] != b->hashes[i] && settings_by_key[i].effect > change.effect)
            change = settings_by_key[i];
    }
    return change;
}
