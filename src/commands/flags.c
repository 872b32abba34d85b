#include "flags.h"

#include <getopt.h>

#include "commands/text/cells.h"
#include "io/clock.h"
#include "io/log.h"
#include "settings/usage.h"

bool flags_read_slo(struct slo *slo, const char *value)
{
    const char *problem = slo_parse(slo, text_of(value));
    if (problem)
        log_line("--slo: \"%s\" %s", value, problem);
    return !problem;
}

bool flags_read_time(double *unix_s, const char *flag, const char *value)
{
    bool ok = local_time_parse(text_of(value), seconds_of(clock_unix_ns()), unix_s);
    if (!ok)
        log_line("%s: \"%s\" is not " LOCAL_TIME_EXAMPLES, flag, value);
    return ok;
}

bool flags_read_shared(struct filter *filter, struct slo *slo, int code, char **argv,
                       const char *help_command)
{
    switch (code) {
    case 's':
        return flags_read_time(&filter->since_s, "--since", optarg);
    case 'u':
        return flags_read_time(&filter->until_s, "--until", optarg);
    case 'o':
        return flags_read_slo(slo, optarg);
    default:
        usage_report_bad_flag(code, argv, help_command);
        return false;
    }
}

bool flags_check_range(const struct filter *filter)
{
    if (filter->since_s >= filter->until_s)
        log_line("--since (%s) must be before --until (%s), as in --since 2h --until 1h",
                 cell_local_time(filter->since_s).text, cell_local_time(filter->until_s).text);
    return filter->since_s < filter->until_s;
}
