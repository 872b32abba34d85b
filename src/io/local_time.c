#include "io/local_time.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/quantity.h"
#include "base/units.h"

/* Greater numbers are most likely milliseconds, and smaller ones a year or an age with no unit. */
static const double least_unix_s = 1e5, most_unix_s = 1e11;

static bool parse_unix(const char *spelled, double *unix_s)
{
    char *end;
    *unix_s = strtod(spelled, &end);
    return isdigit((unsigned char)spelled[0]) && !*end && *unix_s < most_unix_s &&
           (*unix_s == 0 || *unix_s >= least_unix_s);
}

/* Returns what follows the time of day, or NULL. */
static const char *parse_clock(const char *at, struct tm *fields, double *fraction_s)
{
    fields->tm_sec = 0;
    at = strptime(at, "%H:%M", fields);
    if (at && *at == ':')
        at = strptime(at, ":%S", fields);
    if (at && *at == '.' && isdigit((unsigned char)at[1])) {
        *fraction_s = strtod(at, NULL);
        at += 1 + strspn(at + 1, "0123456789");
    }
    return at;
}

/* The library would take February 30 for a day in March. */
static bool is_real_date(struct tm fields)
{
    int day = fields.tm_mday;
    fields.tm_hour = fields.tm_min = fields.tm_sec = 0;
    timegm(&fields);
    return fields.tm_mday == day;
}

static bool parse_date(const char *spelled, double *unix_s)
{
    struct tm fields = {.tm_isdst = -1};
    double fraction_s = 0;
    const char *at = strptime(spelled, "%Y-%m-%d", &fields);
    if (at && (*at == 'T' || *at == ' '))
        at = parse_clock(at + 1, &fields, &fraction_s);
    if (!at || fields.tm_year < 70 || !is_real_date(fields))
        return false;
    if (!*at) {
        *unix_s = (double)mktime(&fields) + fraction_s;
        return true;
    }
    struct tm zone = {0};
    at += strspn(at, " ");
    at = strcmp(at, "UTC") == 0 ? "" : strptime(at, "%z", &zone);
    *unix_s = (double)(timegm(&fields) - zone.tm_gmtoff) + fraction_s;
    return at && !*at;
}

static bool parse_time_of_day(const char *spelled, double now_s, double *unix_s)
{
    for (int days_ago = 0; days_ago < 2; days_ago++) {
        struct tm fields;
        double fraction_s = 0;
        localtime_r(&(time_t){(time_t)now_s}, &fields);
        const char *end = parse_clock(spelled, &fields, &fraction_s);
        if (!end || *end)
            return false;
        fields.tm_mday -= days_ago;
        fields.tm_isdst = -1;
        *unix_s = (double)mktime(&fields) + fraction_s;
        if (*unix_s <= now_s)
            break;
    }
    return true;
}

/* A day's start, or a time of that day. */
static bool parse_named_day(const char *spelled, double now_s, double *unix_s)
{
    struct text rest = text_of(spelled), day = text_split(&rest, ' ');
    bool is_yesterday = text_is(day, "YESTERDAY");
    if (!is_yesterday && !text_is(day, "TODAY"))
        return false;
    struct tm fields;
    double fraction_s = 0;
    localtime_r(&(time_t){(time_t)now_s}, &fields);
    fields.tm_hour = fields.tm_min = fields.tm_sec = 0;
    const char *end = rest.data ? parse_clock(rest.data, &fields, &fraction_s) : "";
    fields.tm_mday -= is_yesterday;
    fields.tm_isdst = -1;
    *unix_s = (double)mktime(&fields) + fraction_s;
    return end && !*end;
}

bool local_time_parse(struct text text, double now_s, double *unix_s)
{
    char spelled[64] = "";
    double age_ns;
    text = text_trim(text);
    if (!text.len || text.len >= sizeof(spelled))
        return false;
    for (size_t i = 0; i < text.len; i++)
        spelled[i] = (char)toupper((unsigned char)text.data[i]);
    if (parse_unix(spelled, unix_s) || parse_date(spelled, unix_s) ||
        parse_time_of_day(spelled, now_s, unix_s) || parse_named_day(spelled, now_s, unix_s))
        return true;
    if (text_is_nocase(text, "now"))
        age_ns = 0;
    else if (!quantity_parse(text, quantity_time_units, &age_ns))
        return false;
    *unix_s = now_s - age_ns / SECOND_NS;
    return isfinite(*unix_s);
}

char *local_time_format(double unix_s, char out[LOCAL_TIME_TEXT_BYTES])
{
    struct tm fields;
    if (!(fabs(unix_s) < most_unix_s) || !localtime_r(&(time_t){(time_t)floor(unix_s)}, &fields) ||
        !strftime(out, LOCAL_TIME_TEXT_BYTES, "%Y-%m-%d %H:%M:%S", &fields))
        snprintf(out, LOCAL_TIME_TEXT_BYTES, "%g", unix_s);
    return out;
}

/* The last answer is cached: a zone changes its offset only on a quarter of an hour, and callers
 * mostly ask in order of time. */
int64_t local_time_zone_offset(int64_t unix_s)
{
    static _Thread_local int64_t known_quarter = INT64_MIN, offset_s;
    struct tm local;
    if (unix_s / 900 != known_quarter) {
        known_quarter = unix_s / 900;
        offset_s = localtime_r(&(time_t){unix_s}, &local) ? local.tm_gmtoff : 0;
    }
    return offset_s;
}
