/* Any flag may take a credential, under any name. So a value is shown only where both its name and
 * its shape are known to be harmless. */
#include "display.h"

#include <jansson.h>
#include <stdlib.h>

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

/* The last words of flags and variables. */
static const char harmless_numbers[] =
    "port,size,len,length,tokens,seqs,requests,count,delay,level,"
    "utilization,static,threads,layers,parallel,devices,bytes,space,ram,blocks,override,models,"
    "queue,predict,seconds,ctx,batch,threshold,conservativeness";
static const char harmless_texts[] = "model,path,dir,repository,repo,host,hostname,address,dtype,"
                                     "parser,backend,name,endpoint,sampler,ips,proxy,device,"
                                     "quantization,alive,policy";

static bool consists_of(struct text text, const char *characters)
{
    for (size_t i = 0; i < text.len; i++) {
        if (!strchr(characters, text.data[i]))
            return false;
    }
    return true;
}

/* A URL can hold a credential in any of its parts, so only those of tracecar's own ports pass. */
static bool is_plain(struct text value)
{
    const char *url = memmem(value.data, value.len, "://", strlen("://"));
    return consists_of(value, LETTERS "0123456789-_=/.,:+[]") &&
           (!url || strncmp(url, "://127.0.0.1:", strlen("://127.0.0.1:")) == 0);
}

static bool is_short_flag(struct text name)
{
    return name.len >= 2 && name.len <= strlen("-abcd") && name.data[0] == '-' &&
           consists_of(text_after(name, 1), LETTERS);
}

/* A key may start with a dash too, but then seldom looks like this. */
static bool is_flag(struct text name)
{
    return is_short_flag(name) || (text_starts_with(name, TEXT("--")) &&
                                   consists_of(name, "abcdefghijklmnopqrstuvwxyz0123456789-_."));
}

static bool may_show(const struct engine *engine, struct text name, struct text value)
{
    struct text last_word = name;
    for (size_t i = 0; i < name.len; i++) {
        if (name.data[i] == '-' || name.data[i] == '_')
            last_word = text_after(name, i + 1);
    }
    if (consists_of(value, "0123456789.,") &&
        (is_short_flag(name) || text_list_has(text_of(harmless_numbers), last_word)))
        return true;
    return is_plain(value) && (text_list_has(text_of(harmless_texts), last_word) ||
                               text_list_has(text_of(engine->harmless_settings), name) ||
                               text_is(name, "--config") || text_is(name, "-m"));
}

static void add_value(struct buf *line, struct text value, bool is_shown)
{
    buf_add(line, !is_shown ? TEXT("***") : value.len ? value : TEXT("''"));
}

/* `value` is absent for a flag that has none in the same word. */
static void add_setting(struct buf *line, const struct engine *engine, struct text name,
                        struct text value)
{
    buf_putc(line, ' ');
    buf_add(line, name);
    if (value.data) {
        buf_putc(line, '=');
        add_value(line, value, may_show(engine, name, value));
    }
}

static void add_environment(struct buf *line, const struct command *command,
                            const struct string_list *original)
{
    const struct string_list *now = &command->variables;
    bool has_env = false;
    for (size_t i = 0; i < original->count; i++) {
        struct text name = {original->items[i], strcspn(original->items[i], "=")};
        if (text_starts_with(name, TEXT("OTEL_")) && !string_list_lookup(now, name)) {
            buf_printf(line, "%s -u %.*s", has_env ? "" : " env", (int)name.len, name.data);
            has_env = true;
        }
    }
    for (size_t i = 0; i < now->count; i++) {
        struct text value = text_of(now->items[i]), name = text_split(&value, '=');
        const char *before = string_list_lookup(original, name);
        if (value.data && (!before || !text_is(value, before)))
            add_setting(line, command->engine, name, value);
    }
}

/* A program, its subcommand, or the model after that. */
static bool names_what_runs(const struct command *command, size_t at, bool follows_flag)
{
    if (command->engine == &engine_unknown)
        return at == 0;
    return at < command->program_at ? !follows_flag : at <= command->flags_at;
}

void display_command(struct buf *line, const struct command *command,
                     const struct string_list *original)
{
    struct text flag = NO_TEXT; /* the latest, which may take several values */
    add_environment(line, command, original);
    for (size_t at = 0; at < command->words.count; at++) {
        struct text word = text_of(command->words.items[at]);
        struct text value = word, name = text_split(&value, '=');
        if (is_flag(name)) {
            add_setting(line, command->engine, name, value);
            flag = name;
            continue;
        }
        buf_putc(line, ' ');
        add_value(line, word,
                  names_what_runs(command, at, flag.data != NULL)
                      ? is_plain(word)
                      : may_show(command->engine, flag, word));
    }
}

/* A switch is true, and a value that may not be shown is null. */
static void set_setting(json_t *settings, const struct engine *engine, struct text name,
                        struct text value)
{
    json_t *shown = json_true();
    if (value.data)
        shown = may_show(engine, name, value) ? json_stringn(value.data, value.len) : json_null();
    char *key = strndup(name.data, name.len);
    json_object_set_new(settings, key, shown);
    free(key);
}

static void set_flags(json_t *settings, const struct command *command)
{
    for (size_t at = command->flags_at; at < command->words.count; at++) {
        struct text value = text_of(command->words.items[at]), name = text_split(&value, '=');
        if (!is_flag(name))
            continue;
        struct text next = text_of(command->words.items[at + 1]), next_value = next;
        if (!value.data && next.data && !is_flag(text_split(&next_value, '=')))
            value = next;
        set_setting(settings, command->engine, name, value);
    }
}

void display_settings(struct buf *json, const struct command *command)
{
    json_t *settings = json_object();
    struct text prefix = text_of(command->engine->variable_prefix);
    for (size_t i = 0; prefix.data && i < command->variables.count; i++) {
        struct text value = text_of(command->variables.items[i]), name = text_split(&value, '=');
        if (text_starts_with(name, prefix) && value.data)
            set_setting(settings, command->engine, name, value);
    }
    set_flags(settings, command);
    char *written = json_dumps(settings, JSON_COMPACT);
    buf_puts(json, written ? written : "null");
    free(written);
    json_decref(settings);
}
