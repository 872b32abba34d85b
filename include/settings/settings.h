/* All of tracecar's settings. They come from defaults, a file, the environment and flags. */
#pragma once

#include <stdio.h>

#include "admin/admin.h"
#include "launch/launch.h"
#include "settings/usage.h"

enum {
    MAX_OPTIONS = 96,
    MAX_RESOURCE_ATTRIBUTES = 129,
};

/* A later layer wins. */
enum settings_layer {
    LAYER_DEFAULT,
    LAYER_FILE,
    LAYER_OTEL,
    LAYER_ENVIRONMENT,
    LAYER_FLAG,
};

struct option_origin {
    enum settings_layer layer;
    char name[256]; /* as the user wrote it: a flag, a variable, or a file's line */
};

struct settings {
    struct proxy_config proxy;
    struct monitor_config monitor;
    struct pipeline_config pipeline;
    struct admin_config admin;
    struct stash_config stash;
    struct launch_config command;
    struct launch *launch; /* NULL without a command */
    struct launch_plan plan;
    struct allowance content_allowance;
    struct allowance reading_allowance;

    /* As given; settings_resolve turns them into the above. */
    char *upstream;
    char *listen;
    char *admin_listen;
    char *grpc_listen;
    char *otlp_endpoint;
    char *otlp_protocol;
    char *otlp_headers;
    char *otlp_compression;
    char *service_name;
    char *instance_name;
    char *resource_attributes;
    char *sampler;
    char *session_from;
    char *caller_from;
    char *slo;
    char *keep;
    bool preserve_host;
    bool tracing;
    bool span_usage;
    bool otlp_export;
    bool notices;

    int failure_status; /* to exit with, after SETTINGS_WRONG */
    struct attribute resource_storage[MAX_RESOURCE_ATTRIBUTES]; /* owns the values */
    struct option_origin origins[MAX_OPTIONS]; /* by position in the table of options */
};

enum option_type {
    OPTION_TEXT,
    OPTION_SWITCH,
    OPTION_COUNT,
    OPTION_SIZE,
    OPTION_DURATION,
    OPTION_RATIO,
    OPTION_CHOICE,
    OPTION_PAIRS, /* key=value,key=value */
};

struct option_spec {
    const char *name;
    const char *value_name;
    enum option_type type;
    size_t offset;
    const char *default_value; /* the default, as a user would write it */
    const char *help;
    double minimum; /* in bytes or nanoseconds for those types */
    double maximum; /* 0: the type's own */
    const char *choices;
    const char *if_empty; /* the consequence of an empty value, for a warning */
    bool refuses_empty_flag;
    bool takes_empty_variable; /* as a value; any other empty variable is unset */
    bool is_trimmed;           /* as a secret made from a file needs, which ends in a line feed */
    const char *heading;       /* of the group that it starts in --help */
};

static inline bool option_holds_text(const struct option_spec *option)
{
    return option->type == OPTION_TEXT || option->type == OPTION_CHOICE ||
           option->type == OPTION_PAIRS;
}

/* options.c */
extern const struct option_spec option_specs[];
extern const size_t option_count;
/* Letter case does not matter, and '_' stands for '-'. */
const struct option_spec *option_find(struct text name);

/* help.c */
void options_print_help(FILE *out, bool wants_all);

/* config_file.c. Returns false after logging every line that is wrong. */
bool settings_read_file(struct settings *settings, const char *path);

/* option_values.c */
/* Returns false for an invalid value, after logging what a valid one looks like. */
bool option_set(struct settings *settings, const struct option_spec *option, const char *value,
                enum settings_layer layer, const char *origin_name);
const struct option_origin *option_origin(const struct settings *settings, const char *name);
/* Takes the next pair off a list that option_set has accepted, and percent-decodes the value. */
bool option_pairs_next(struct text *list, struct text *key, struct buf *value);

/* otel_environment.c. Wrong values are reported and ignored, as OpenTelemetry prescribes. */
void settings_read_otel(struct settings *settings);
/* Call it once all layers are read. A platform often sets the protocol's variable for other
 * programs. So it counts only if the endpoint is from OTEL_* too, and could speak that protocol. */
void settings_read_otel_protocol(struct settings *settings, bool endpoint_is_for_http);

/* implied.c */
/* Gives the settings that the user left alone the values that the command implies. */
bool settings_follow_command(struct settings *settings);

/* resolve.c. Returns false after logging the first thing that is wrong. */
bool settings_resolve(struct settings *settings);

/* settings.c */
enum settings_result {
    SETTINGS_READY,
    SETTINGS_ANSWERED, /* --help or --version */
    SETTINGS_WRONG,
};

/* The settings are never freed: a thread that is stuck on the disk may use them until the process
 * ends. The caller calls launch_free whatever the result. */
enum settings_result settings_load(struct settings *settings, int argc, char **argv);
