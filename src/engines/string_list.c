#include "engines/string_list.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void string_list_add(struct string_list *words, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    words->items = reallocarray(words->items, words->count + 2, sizeof(char *));
    if (!words->items || vasprintf(&words->items[words->count], format, arguments) < 0)
        abort();
    va_end(arguments);
    words->items[++words->count] = NULL;
}

void string_list_add_all(struct string_list *words, char *const *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        string_list_add(words, "%s", items[i]);
}

void string_list_remove(struct string_list *words, size_t position)
{
    char **item = &words->items[position];
    free(*item);
    memmove(item, item + 1, (words->count-- - position) * sizeof(char *));
}

void string_list_fini(struct string_list *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
    *words = (struct string_list){0};
}

static const char *value_if_named(const char *variable, struct text name)
{
    struct text value = text_of(variable);
    return text_equals(text_split(&value, '='), name) ? value.data : NULL;
}

const char *string_list_lookup(const struct string_list *variables, struct text name)
{
    const char *value = NULL;
    for (size_t i = 0; i < variables->count && !value; i++)
        value = value_if_named(variables->items[i], name);
    return value;
}

void string_list_set(struct string_list *variables, struct text name, struct text value)
{
    /* Either text may lie in the variable that is replaced. */
    string_list_add(variables, "%.*s=%.*s", (int)name.len, name.data, (int)value.len, value.data);
    name.data = variables->items[variables->count - 1];
    for (size_t i = variables->count - 1; i-- > 0;) {
        if (value_if_named(variables->items[i], name))
            string_list_remove(variables, i);
    }
}

void string_list_extend(struct string_list *variables, struct text name, const char *list,
                        const char *item)
{
    char *value;
    if (asprintf(&value, "%s%s%s", list ? list : "", list && list[0] ? "," : "", item) < 0)
        abort();
    string_list_set(variables, name, text_of(value));
    free(value);
}

void string_list_unset(struct string_list *variables, struct text name)
{
    for (size_t i = variables->count; i-- > 0;) {
        if (value_if_named(variables->items[i], name))
            string_list_remove(variables, i);
    }
}
