#include "record/baggage.h"

#include "base/percent.h"

bool baggage_find(struct buf *out, struct text baggage, struct text key)
{
    while (baggage.data) {
        struct text member = text_split(&baggage, ',');
        struct text value = text_split(&member, ';');
        if (text_equals(text_trim(text_split(&value, '=')), key) && value.data) {
            percent_decode(out, text_trim(value));
            return true;
        }
    }
    return false;
}
