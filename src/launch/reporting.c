#include "reporting.h"

#include <ctype.h>
#include <stdio.h>

#define OTLP "OTEL_EXPORTER_OTLP_"

static bool continues_word(char c)
{
    return isalnum((unsigned char)c) || c == '-' || c == '_';
}

static bool has_word(struct text help, struct text word)
{
    for (size_t at = 0; at + word.len <= help.len; at++) {
        size_t end = at + word.len;
        if (text_starts_with(text_after(help, at), word) &&
            (end == help.len || !continues_word(help.data[end])))
            return true;
    }
    return false;
}

bool reporting_help_has(struct text help, const char *words)
{
    for (struct text rest = text_of(words); rest.data;) {
        if (!has_word(help, text_split(&rest, ',')))
            return false;
    }
    return true;
}

static bool mentions(struct text text, struct text name)
{
    for (size_t at = 0; at + name.len <= text.len; at++) {
        if (text_equals_nocase((struct text){text.data + at, name.len}, name))
            return true;
    }
    return false;
}

static bool names_any(const struct command *command, const char *names)
{
    for (struct text rest = text_of(names); rest.data;) {
        struct text name = text_split(&rest, ',');
        if (mentions(command->config, name) || mentions(command->model_config, name))
            return true;
        for (size_t at = command->flags_at; at < command->words.count; at++) {
            if (mentions(text_of(command->words.items[at]), name))
                return true;
        }
    }
    return false;
}

static bool is_wanted(const struct command *command, const struct reporting_flag *addition)
{
    return addition->flag && !command_find(command, addition->flag).data &&
           !command_find(command, addition->unless).data &&
           !names_any(command, addition->unless_named);
}

bool reporting_wants_flags(const struct command *command)
{
    bool wants = false;
    for (size_t i = 0; i < ARRAY_COUNT(command->engine->reporting); i++)
        wants |= is_wanted(command, &command->engine->reporting[i]);
    return wants;
}

struct undo_list reporting_add_flags(struct command *command, struct text help, bool has_spans)
{
    struct undo_list undo = {0};
    for (size_t i = 0; i < ARRAY_COUNT(command->engine->reporting); i++) {
        const struct reporting_flag *addition = &command->engine->reporting[i];
        if (!is_wanted(command, addition) || !reporting_help_has(help, addition->flag) ||
            (has_spans && addition->spans_give_the_same))
            continue;
        command_add(command, text_of(addition->flag));
        undo.functions[undo.count++] = addition->undo;
    }
    return undo;
}

static struct text stated_protocol(const struct command *command)
{
    return text_of(string_list_lookup(&command->variables, TEXT(OTLP "TRACES_PROTOCOL")));
}

static bool starts_with_any(struct text variable, const char *prefixes)
{
    for (struct text rest = text_of(prefixes); rest.data;) {
        if (text_starts_with(variable, text_split(&rest, ',')))
            return true;
    }
    return false;
}

/* The settings of the exporter, its batches and its limits were meant for tracecar, and the
 * engine's SDK refuses to start with some values that are valid. `variable` is NAME=VALUE. */
static bool is_withheld(const struct span_export *spans, struct text variable)
{
    if (text_is(variable, OTLP "TRACES_PROTOCOL=grpc") ||
        text_is(variable, OTLP "TRACES_PROTOCOL=http/protobuf") ||
        starts_with_any(variable, OTLP "METRICS_," OTLP "LOGS_"))
        return false;
    return starts_with_any(variable, spans->withheld) ||
           starts_with_any(variable, OTLP ",OTEL_PYTHON_EXPORTER_OTLP_,OTEL_BSP_,OTEL_ATTRIBUTE_,"
                                          "OTEL_SPAN_,OTEL_EVENT_,OTEL_LINK_");
}

bool reporting_claim_spans(struct command *command)
{
    const struct span_export *spans = &command->engine->spans;
    if (!spans->words || command_find(command, spans->own).data)
        return false;
    for (size_t i = command->variables.count; i--;) {
        if (is_withheld(spans, text_of(command->variables.items[i])))
            string_list_remove(&command->variables, i);
    }
    return !command_find(command, spans->unless).data;
}

bool reporting_uses_grpc(const struct command *command)
{
    return command->engine->spans.uses_python_sdk &&
           !text_is(stated_protocol(command), "http/protobuf");
}

/* Without this, the spans and the intake's token would go to any proxy in the environment. */
static void bypass_proxy(struct command *command)
{
    struct string_list *variables = &command->variables;
    if (!command_find(command, "http_proxy,HTTP_PROXY,https_proxy,all_proxy,ALL_PROXY,grpc_proxy")
             .data)
        return;
    /* gRPC has a list of its own, which leaves the engine's other calls as they were. */
    bool uses_grpc = reporting_uses_grpc(command);
    struct text name = uses_grpc ? TEXT("no_grpc_proxy") : TEXT("no_proxy");
    const char *hosts = string_list_lookup(variables, name);
    if (!hosts)
        hosts = string_list_lookup(variables, uses_grpc ? TEXT("no_proxy") : TEXT("NO_PROXY"));
    if (!text_is(text_of(hosts), "*"))
        string_list_extend(variables, name, hosts, "127.0.0.1");
}

void reporting_add_spans(struct command *command, const char *address, const char *token)
{
    const struct span_export *spans = &command->engine->spans;
    char url[128], line[512];
    snprintf(url, sizeof(url), "http://%s%s", address,
             reporting_uses_grpc(command) ? "" : "/v1/traces");
    snprintf(line, sizeof(line), spans->words, url);
    for (struct text rest = text_of(line); rest.data;)
        command_add(command, text_split(&rest, ' '));

    /* Python's older SDKs refuse a space there, and the older ones for C++ do not decode %20. */
    string_list_add(&command->variables, OTLP "TRACES_HEADERS=authorization=Bearer%s%s",
                    spans->uses_python_sdk ? "%20" : " ", token);
    for (struct text rest = text_of(spans->variables); rest.data;) {
        struct text variable = text_split(&rest, ','), value = variable;
        if (!string_list_lookup(&command->variables, text_split(&value, '=')))
            string_list_add(&command->variables, "%.*s", (int)variable.len, variable.data);
    }
    /* The figures of every request are wanted. tracecar itself drops spans that are not sampled. */
    if (spans->uses_python_sdk)
        string_list_set(&command->variables, TEXT("OTEL_TRACES_SAMPLER"), TEXT("always_on"));
    bypass_proxy(command);
}

struct pinned_query reporting_pinned_level(const struct command *command)
{
    const struct span_export *spans = &command->engine->spans;
    struct pinned_query pinned = {spans->level_path, spans->level_name, 1};
    text_to_int(text_of(command_value(command, NULL, spans->level_variable)), &pinned.value);
    return pinned;
}

bool reporting_disable_poll_logging(struct command *command, struct text help)
{
    const struct engine_routes *routes = &command->engine->routes;
    if (!routes->quiet_flag || !reporting_help_has(help, routes->quiet_flag) ||
        command_find(command, routes->quiet_flag).data)
        return false;
    command_add(command, text_of(routes->quiet_flag));
    for (struct text rest = text_of(routes->quiet_words); rest.data;)
        command_add(command, text_split(&rest, ' '));
    return true;
}
