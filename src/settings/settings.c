/* Reads the layers in order: defaults, file, OTEL_*, TRACECAR_*, flags. */
#include "settings/settings.h"

#include <getopt.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/version.h"

enum {
    FLAG_CONFIG = MAX_OPTIONS + 256,
    FIRST_FLAG = 256,
};

/* Kubernetes sets these for a Service that is named tracecar. */
static bool is_service_link(struct text name)
{
    return text_starts_with(name, TEXT("PORT")) || text_starts_with(name, TEXT("SERVICE_"));
}

static char *text_in(const struct settings *settings, const struct option_spec *option)
{
    return *(char *const *)(const void *)((const char *)settings + option->offset);
}

static bool lacks_secret(const struct settings *settings, const struct option_spec *option)
{
    return option->if_empty && !text_in(settings, option);
}

/* A deployment whose secret is missing leaves its variable, or its line in a generated file, empty.
 */
static void warn_of_empty_secrets(const struct settings *settings)
{
    for (size_t i = 0; i < option_count; i++) {
        if (settings->origins[i].layer > LAYER_DEFAULT && lacks_secret(settings, &option_specs[i]))
            log_line("warning: %s is set but empty, so %s", settings->origins[i].name,
                     option_specs[i].if_empty);
    }
}

/* Most empty variables are unset, but one that should hold a secret is noted as empty. */
static bool heeds_empty_variable(const struct settings *settings, const struct option_spec *option)
{
    return option->takes_empty_variable || lacks_secret(settings, option);
}

static bool read_environment(struct settings *settings)
{
    const struct text prefix = TEXT("TRACECAR_");
    bool ok = true;
    for (char **entry = environ; *entry; entry++) {
        struct text value = text_of(*entry), variable = text_split(&value, '=');
        if (!text_starts_with(variable, prefix))
            continue;
        struct text name = text_after(variable, prefix.len);
        const struct option_spec *option = option_find(name);
        if (!value.len && !(value.data && option && heeds_empty_variable(settings, option)))
            continue;
        char origin[sizeof(settings->origins[0].name)];
        snprintf(origin, sizeof(origin), "%.*s", (int)variable.len, variable.data);
        if (option)
            ok &= option_set(settings, option, value.data, LAYER_ENVIRONMENT, origin);
        else if (!text_is(name, "CONFIG") && !is_service_link(name))
            log_line("warning: %s is no setting, and is ignored", origin);
    }
    return ok;
}

struct flags {
    const char *values[MAX_OPTIONS];
    const char *config_path;
};

static void list_flags(struct option *list)
{
    for (size_t i = 0; i < option_count; i++) {
        int takes = option_specs[i].type == OPTION_SWITCH ? optional_argument : required_argument;
        *list++ = (struct option){option_specs[i].name, takes, NULL, FIRST_FLAG + (int)i};
    }
    *list++ = (struct option){"config", required_argument, NULL, FLAG_CONFIG};
    *list++ = (struct option){"help", optional_argument, NULL, 'h'};
    *list++ = (struct option){"version", no_argument, NULL, 'V'};
    *list = (struct option){0};
}

static enum settings_result parse_flags(struct flags *flags, int argc, char **argv)
{
    struct option list[MAX_OPTIONS + 4];
    const char *last_flag = NULL;
    list_flags(list);
    for (int code, index; (code = getopt_long(argc, argv, "+:hV", list, &index)) != -1;) {
        if (code == 'h' && optarg && strcmp(optarg, "all") != 0) {
            log_line("--help takes no value but all, as in --help=all");
            return SETTINGS_WRONG;
        }
        if (code == 'h') {
            options_print_help(stdout, optarg != NULL);
            return SETTINGS_ANSWERED;
        }
        if (code == 'V') {
            puts("tracecar " TRACECAR_VERSION);
            return SETTINGS_ANSWERED;
        }
        if (code == ':' || code == '?') {
            usage_report_bad_flag(code, argv, "tracecar --help=all");
            return SETTINGS_WRONG;
        }
        last_flag = list[index].name;
        if (code == FLAG_CONFIG)
            flags->config_path = optarg;
        else
            flags->values[code - FIRST_FLAG] = optarg ? optarg : "true";
    }
    if (optind == argc)
        return SETTINGS_READY;
    /* After a flag, the word may be the rest of a credential that was not quoted. */
    if (last_flag)
        log_line("unexpected argument after --%s: a value with spaces needs quotes, a switch takes "
                 "its value as --name=false, and the engine's command goes after --",
                 last_flag);
    else
        log_line("unexpected argument \"%.*s\": the engine's command goes after --, its URL after "
                 "--upstream, and the commands are status, report, explain, compare, summary and "
                 "view",
                 (int)strcspn(argv[optind], "=:"), argv[optind]);
    return SETTINGS_WRONG;
}

static bool apply_values(struct settings *settings, const char *const *values,
                         enum settings_layer layer)
{
    bool ok = true;
    for (size_t i = 0; i < option_count; i++) {
        const char *value = values ? values[i] : option_specs[i].default_value;
        char origin[64];
        snprintf(origin, sizeof(origin), "--%s", option_specs[i].name);
        if (value)
            ok &= option_set(settings, &option_specs[i], value, layer, origin);
    }
    return ok;
}

enum settings_result settings_load(struct settings *settings, int argc, char **argv)
{
    struct flags flags = {.config_path = getenv("TRACECAR_CONFIG")};
    *settings = (struct settings){.failure_status = EXIT_USAGE};
    int own_count = 1;
    while (own_count < argc && strcmp(argv[own_count], "--") != 0)
        own_count++;
    if (own_count + 1 < argc)
        settings->command.argv = argv + own_count + 1;
    enum settings_result result = parse_flags(&flags, own_count, argv);
    if (result != SETTINGS_READY)
        return result;

    bool ok = apply_values(settings, NULL, LAYER_DEFAULT);
    if (flags.config_path && flags.config_path[0])
        ok &= settings_read_file(settings, flags.config_path);
    settings_read_otel(settings);
    ok &= read_environment(settings);
    ok &= apply_values(settings, flags.values, LAYER_FLAG);
    warn_of_empty_secrets(settings);
    if (ok && settings->command.argv)
        ok = settings_follow_command(settings);
    if (ok)
        ok = settings_resolve(settings);
    return ok ? SETTINGS_READY : SETTINGS_WRONG;
}
