#include "base/phrase.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 1, 2))) static struct phrase phrase_of(const char *format, ...)
{
    struct phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof(phrase.text), format, arguments);
    va_end(arguments);
    return phrase;
}

struct phrase phrase_duration(double seconds)
{
    double whole = round(seconds);
    if (seconds < 0.00005)
        return phrase_of("under 0.1 ms");
    if (seconds < 0.9995)
        return phrase_of(seconds < 0.00995 ? "%.1f ms" : "%.0f ms", 1000 * seconds);
    if (seconds < 59.95)
        return phrase_of(seconds < 9.995 ? "%.2f s" : "%.1f s", seconds);
    if (whole < 3600)
        return phrase_of("%.0f min %.0f s", floor(whole / 60), fmod(whole, 60));
    return phrase_of("%.0f h %.0f min", floor(whole / 3600), fmod(floor(whole / 60), 60));
}

struct phrase phrase_count(int64_t count)
{
    int64_t unit = 1;
    while (count / unit >= 1000)
        unit *= 1000;
    struct phrase phrase = phrase_of("%d", (int)(count / unit));
    for (unit /= 1000; unit; unit /= 1000)
        phrase = phrase_of("%s,%03d", phrase.text, (int)(count / unit % 1000));
    return phrase;
}

struct phrase phrase_counted(int64_t count, const char *noun)
{
    return phrase_of("%s %s%s", phrase_count(count).text, noun, count == 1 ? "" : "s");
}

struct phrase phrase_percent(double ratio)
{
    return ratio < 0.995 ? phrase_of("%.0f%%", 100 * ratio) : phrase_of("nearly all");
}

struct text phrase_short_id(struct text id)
{
    uint8_t generated[16]; /* the size of a trace id */
    return hex_decode(generated, sizeof(generated), id) ? text_clip(id, SHORT_ID_BYTES) : id;
}
