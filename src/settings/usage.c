#include "settings/usage.h"

#include <getopt.h>
#include <string.h>

void usage_report_bad_flag(int code, char **argv, const char *help_command)
{
    const char *flag = argv[optind - 1];
    int name_len = (int)strcspn(flag, "="); /* the value may be a credential */
    if (code == ':')
        log_line("%s needs a value (see %s)", flag, help_command);
    else if (strncmp(flag, "--", 2) == 0)
        log_line("unknown flag %.*s (see %s)", name_len, flag, help_command);
    else
        log_line("unknown flag -%c; flags start with two dashes (see %s)", optopt, help_command);
}
