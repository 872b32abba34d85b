/* A list of strings that it owns, as execve takes them. A zeroed one is empty. Start-up cannot go
 * on without memory, so nothing here fails. */
#pragma once

#include "base/text.h"

struct string_list {
    char **items; /* ends in NULL, once there are any */
    size_t count;
};

void string_list_add(struct string_list *words, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void string_list_add_all(struct string_list *words, char *const *items, size_t count);
void string_list_remove(struct string_list *words, size_t position);
void string_list_fini(struct string_list *words);

/* The same list as an environment, of NAME=VALUE. NULL if the name is not there. */
const char *string_list_lookup(const struct string_list *variables, struct text name);
void string_list_set(struct string_list *variables, struct text name, struct text value);
/* Sets it to the comma-separated `list`, which may be NULL, and then `item`. */
void string_list_extend(struct string_list *variables, struct text name, const char *list,
                        const char *item);
void string_list_unset(struct string_list *variables, struct text name);
