#include "base/quantity.h"

#include <ctype.h>
#include <stdlib.h>

const struct quantity_unit quantity_time_units[] = {
    {"us", 1e3},       {"ms", 1e6},      {"s", 1e9},        {"sec", 1e9},     {"second", 1e9},
    {"seconds", 1e9},  {"m", 60e9},      {"min", 60e9},     {"minute", 60e9}, {"minutes", 60e9},
    {"h", 3600e9},     {"hour", 3600e9}, {"hours", 3600e9}, {"d", 86400e9},   {"day", 86400e9},
    {"days", 86400e9}, {NULL, 0}};

bool quantity_parse(struct text text, const struct quantity_unit *units, double *amount)
{
    char value[64] = "", *end;
    if (!text.len || text.len >= sizeof(value))
        return false;
    memcpy(value, text.data, text.len);
    if (!isdigit((unsigned char)value[0]) && value[0] != '.')
        return false;
    double number = strtod(value, &end);
    if (end == value)
        return false;
    struct text unit = text_trim(text_after(text, (size_t)(end - value)));
    *amount = 0;
    for (; units->name; units++) {
        if (text_is_nocase(unit, units->name)) {
            *amount = number * units->scale;
            return true;
        }
    }
    return number == 0 && !unit.len;
}
