#include "base/json_edit.h"

/* `whole` gets the member with the comma before it, or for the first the comma after it. */
static bool find(struct text object, const char *name, struct text *found, struct text *whole)
{
    struct skim_cursor cursor = skim_object(object);
    const char *previous_end = NULL;
    bool takes_next_comma = false;
    *found = *whole = NO_TEXT;
    for (struct text key, value; skim_next_member(&cursor, &key, &value);) {
        if (takes_next_comma)
            whole->len = (size_t)(key.data - whole->data);
        takes_next_comma = false;
        if (skim_string_is(key, name)) {
            const char *start = previous_end ? previous_end : key.data;
            *found = value;
            *whole = (struct text){start, (size_t)(value.data + value.len - start)};
            takes_next_comma = !previous_end;
        }
        previous_end = value.data + value.len;
    }
    return !cursor.failed;
}

bool json_edit_find(struct text object, const char *name, struct text *value)
{
    return find(object, name, value, &(struct text){0});
}

void json_edit_remove(struct buf *object, const char *name)
{
    struct text value, whole;
    if (find(buf_text(object), name, &value, &whole) && value.data)
        buf_replace(object, whole, TEXT(""));
}

void json_edit_replace(struct buf *object, const char *name, struct text value)
{
    struct text old;
    if (json_edit_find(buf_text(object), name, &old) && old.data)
        buf_replace(object, old, value);
}
