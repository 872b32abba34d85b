/* Messages to someone at the command line. */
#pragma once

#include "io/log.h"

enum {
    EXIT_USAGE = 2
};

/* For the ':' or '?' that getopt_long has just returned. */
void usage_report_bad_flag(int code, char **argv, const char *help_command);
