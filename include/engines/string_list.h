/* A list of strings that it owns, as execve takes them. A zeroed one is empty. Start-up cannot go
 * on without memory, so nothing here fails. */
#pragma once

#include "base/text.h"

struct words {
    char **items; /* ends in NULL, once there are any */
    size_t count;
};

void words_add(struct words *words, const char *format, ...) __attribute__((format(printf, 2, 3)));
void words_add_all(struct words *words, char *const *items, size_t count);
void words_remove(struct words *words, size_t position);
void words_fini(struct words *words);

/* The same list as an environment, of NAME=VALUE. NULL if the name is not there. */
const char *words_lookup(const struct words *variables, struct text name);
void words_set(struct words *variables, struct text name, struct text value);
/* Sets it to the comma-separated `list`, which may be NULL, and then `item`. */
void words_extend_list(struct words *variables, struct text name, const char *list,
                       const char *item);
void words_unset(struct words *variables, struct text name);
