#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONTEXT_TOKENS 32768

/* Starts zeroed. Never grows past CONTEXT_TOKENS: `overflowed` says that some were left out. */
struct tokens {
    uint32_t *ids;
    size_t count;
    size_t capacity;
    bool overflowed;
};

void tokens_add_id(struct tokens *tokens, uint32_t id);

/* One token for each word. */
void tokens_add_text(struct tokens *tokens, const char *text, size_t length);

void tokens_fini(struct tokens *tokens);

uint32_t tokens_id_of(const char *word, size_t length);

/* The endless text that stands in for output. Each word starts with a space. */
const char *tokens_filler_word(size_t position);
