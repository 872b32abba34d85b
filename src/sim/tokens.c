#include "tokens.h"

#include <ctype.h>
#include <stdlib.h>

#define VOCABULARY_SIZE 131071

void tokens_add_id(struct tokens *tokens, uint32_t id)
{
    if (tokens->count == tokens->capacity) {
        size_t capacity = tokens->capacity ? tokens->capacity * 2 : 64;
        uint32_t *ids =
            capacity <= CONTEXT_TOKENS ? realloc(tokens->ids, capacity * sizeof(*ids)) : NULL;
        if (!ids) {
            tokens->overflowed = true;
            return;
        }
        tokens->ids = ids;
        tokens->capacity = capacity;
    }
    tokens->ids[tokens->count++] = id;
}

void tokens_add_text(struct tokens *tokens, const char *text, size_t length)
{
    size_t start = 0;
    for (size_t end = 0; end <= length; end++) {
        if (end < length && !isspace((unsigned char)text[end]))
            continue;
        if (end > start)
            tokens_add_id(tokens, tokens_id_of(text + start, end - start));
        start = end + 1;
    }
}

void tokens_fini(struct tokens *tokens)
{
    free(tokens->ids);
}

uint32_t tokens_id_of(const char *word, size_t length)
{
    uint32_t id = 0;
    for (size_t i = 0; i < length; i++)
        id = (id * 257 + (unsigned char)word[i]) % VOCABULARY_SIZE;
    return id;
}

const char *tokens_filler_word(size_t position)
{
    static const char *const words[] = {
        " This",    " reply", " is",    " simulated:", " no",  " model", " read", " the",
        " prompt,", " and",   " these", " words",      " are", " paced", " only", " to",
        " give",    " the",   " trace", " something",  " to",  " show.",
    };
    return words[position % (sizeof(words) / sizeof(words[0]))];
}
