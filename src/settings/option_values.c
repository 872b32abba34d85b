/* Reads one setting's value. */
#include <math.h>
#include <stdlib.h>

#include "base/percent.h"
#include "base/quantity.h"
#include "settings/settings.h"

static const struct quantity_unit no_units[] = {{"", 1}, {NULL, 0}};
static const struct quantity_unit size_units[] = {
    {"", 1},     {"B", 1},    {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"kB", 1e3},
    {"MB", 1e6}, {"GB", 1e9}, {"K", 0x1p10},   {"M", 0x1p20},   {"G", 0x1p30},   {NULL, 0}};

static const struct {
    const struct quantity_unit *units;
    double maximum;
    const char *base_unit;
    const char *expected;
} quantities[] = {
    [OPTION_COUNT] = {no_units, 1e9, "", "a whole number"},
    [OPTION_SIZE] = {size_units, 0x1p40, " bytes", "a size such as 512KiB, 64MiB or 1GiB"},
    [OPTION_DURATION] = {quantity_time_units, 1e16, " ns",
                         "a duration with a unit, such as 500ms, 30s or 2m"},
    [OPTION_RATIO] = {no_units, 1, "", "a number from 0 to 1"},
};

static bool set_quantity(void *field, const struct option_spec *option, const char *value,
                         const char *origin)
{
    double amount, maximum = option->maximum ? option->maximum : quantities[option->type].maximum;
    if (!quantity_parse(text_of(value), quantities[option->type].units, &amount) ||
        (option->type == OPTION_COUNT && amount != floor(amount))) {
        log_line("%s: \"%s\" is not %s", origin, value, quantities[option->type].expected);
        return false;
    }
    if (amount < option->minimum || amount > maximum) {
        log_line("%s: \"%s\" is out of range; give %.0f to %.0f%s", origin, value, option->minimum,
                 maximum, quantities[option->type].base_unit);
        return false;
    }
    if (option->type == OPTION_RATIO)
        *(double *)field = amount;
    else if (option->type == OPTION_DURATION)
        *(int64_t *)field = llround(amount);
    else
        *(size_t *)field = (size_t)amount;
    return true;
}

static bool set_switch(bool *field, const char *value, const char *origin)
{
    bool on = text_list_has(TEXT("true,yes,on,1"), text_of(value));
    if (!on && !text_list_has(TEXT("false,no,off,0"), text_of(value))) {
        log_line("%s: \"%s\" is neither true nor false", origin, value);
        return false;
    }
    *field = on;
    return true;
}

bool option_pairs_next(struct text *list, struct text *key, struct buf *value)
{
    while (list->data) {
        struct text pair = text_trim(text_split(list, ','));
        if (!pair.len)
            continue;
        *key = text_trim(text_split(&pair, '='));
        if (!pair.data)
            key->len = 0;
        buf_clear(value);
        percent_decode(value, text_trim(pair));
        return true;
    }
    return false;
}

static bool are_pairs(const char *value)
{
    struct text list = text_of(value), key;
    struct buf ignored = BUF(list.len);
    bool all_have_keys = true;
    while (option_pairs_next(&list, &key, &ignored)) {
        if (!key.len)
            all_have_keys = false;
    }
    buf_fini(&ignored);
    return all_have_keys;
}

/* An empty text is the same as none. */
static bool set_text(char **field, const struct option_spec *option, const char *value,
                     const char *origin)
{
    if (option->type == OPTION_CHOICE && !text_list_has(text_of(option->choices), text_of(value))) {
        log_line("%s: \"%s\" is not one of %s", origin, value, option->choices);
        return false;
    }
    /* The value is not repeated: it may hold a credential. */
    if (option->type == OPTION_PAIRS && !are_pairs(value)) {
        log_line("%s: write key=value pairs, separated by commas", origin);
        return false;
    }
    if (!value[0] && option->default_value) {
        log_line("%s: cannot be empty; the default is %s", origin, option->default_value);
        return false;
    }
    /* Such as --admin-token "$UNSET", which must not quietly leave the port open. */
    if (!value[0] && origin[0] == '-' && option->refuses_empty_flag) {
        log_line("%s: cannot be empty; leave the flag out to have none", origin);
        return false;
    }
    struct text kept = option->is_trimmed ? text_trim(text_of(value)) : text_of(value);
    free(*field);
    *field = kept.len ? strndup(kept.data, kept.len) : NULL;
    return *field || !kept.len;
}

bool option_set(struct settings *settings, const struct option_spec *option, const char *value,
                enum settings_layer layer, const char *origin_name)
{
    void *field = (char *)settings + option->offset;
    bool ok;
    if (option->type == OPTION_SWITCH)
        ok = set_switch(field, value, origin_name);
    else if (option_holds_text(option))
        ok = set_text(field, option, value, origin_name);
    else
        ok = set_quantity(field, option, value, origin_name);
    if (ok) {
        struct option_origin *origin = &settings->origins[option - option_specs];
        origin->layer = layer;
        snprintf(origin->name, sizeof(origin->name), "%s", origin_name);
    }
    return ok;
}

const struct option_origin *option_origin(const struct settings *settings, const char *name)
{
    return &settings->origins[option_find(text_of(name)) - option_specs];
}
