#include "record/span.h"

/* A byte that is not UTF-8 will become one character. */
static void clip_characters(struct text *text, size_t max_characters)
{
    struct text rest = *text;
    for (size_t kept = 0; rest.len && kept < max_characters; kept++) {
        size_t len = text_char_len(rest);
        rest = text_after(rest, len ? len : 1);
    }
    text->len -= rest.len;
}

static void remove_usage(struct span *span)
{
    size_t kept = 0;
    for (size_t i = 0; i < span->attribute_count; i++) {
        if (!text_starts_with(span->attributes[i].key, TEXT("gen_ai.usage.")))
            span->attributes[kept++] = span->attributes[i];
    }
    span->attribute_count = kept;
}

void span_apply_limits(struct span *span, const struct span_limits *limits)
{
    if (limits->without_usage)
        remove_usage(span);
    if (limits->max_attributes && span->attribute_count > limits->max_attributes) {
        span->dropped_attributes = span->attribute_count - limits->max_attributes;
        span->attribute_count = limits->max_attributes;
    }
    for (size_t i = 0; limits->max_characters && i < span->attribute_count; i++) {
        struct attribute *attribute = &span->attributes[i];
        if (attribute->type == VALUE_TEXT)
            clip_characters(&attribute->text, limits->max_characters);
        for (size_t j = 0; attribute->type == VALUE_TEXTS && j < attribute->texts.count; j++)
            clip_characters(&attribute->texts.items[j], limits->max_characters);
    }
}
