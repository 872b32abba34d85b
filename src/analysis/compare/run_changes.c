#include "analysis/compare/run_changes.h"

#include "base/emit.h"
#include "engines/engine.h"

/* NULL unless it is an object. */
static json_t *parse_object(struct text json)
{
    json_t *parsed = json.data ? json_loadb(json.data, json.len, 0, NULL) : NULL;
    if (json_is_object(parsed))
        return parsed;
    json_decref(parsed);
    return NULL;
}

/* Under their usual names; of two spellings of one, the later applies. NULL if they are not known.
 */
static json_t *settings_of(const struct engine_run *run)
{
    const struct engine *engine = engine_named(text_of(run->kind));
    json_t *given = parse_object(run->settings), *value;
    json_t *settings = given ? json_object() : NULL;
    const char *key;
    json_object_foreach(given, key, value) {
        char dashed[MAX_LABEL_BYTES];
        size_t len = strnlen(key, sizeof(dashed));
        for (size_t i = 0; i < len; i++)
            dashed[i] = (char)(key[0] == '-' && key[i] == '_' ? '-' : key[i]);
        struct text name = engine_usual_spelling(engine, (struct text){dashed, len});
        json_object_setn(settings, name.data, name.len, value);
    }
    json_decref(given);
    return settings;
}

/* An object whose unknown members are null. NULL if memory ran out. */
static json_t *facts_of(const struct engine_run *run)
{
    struct buf json = BUF(4 * KIB);
    engine_limits_write(&json, &run->limits);
    json_t *facts = json.error ? NULL : parse_object(buf_text(&json));
    buf_fini(&json);
    /* Among the changes, false is a setting that was not given. */
    if (facts && run->limits.prefix_caching == TRISTATE_FALSE)
        json_object_set_new(facts, "prefix_caching", json_string("off"));
    if (facts && run->limits.prefix_caching == TRISTATE_TRUE)
        json_object_set_new(facts, "prefix_caching", json_string("on"));
    if (facts && run->kind)
        json_object_set_new(facts, "kind", json_string(run->kind));
    if (facts && run->version[0])
        json_object_set_new(facts, "version", json_string(run->version));
    return facts;
}

static bool note_if_changed(struct run_changes *changes, const char *name, json_t *before,
                            json_t *after)
{
    if (json_equal(before, after))
        return true;
    return json_object_set_new(changes->changed, name, json_pack("[OO]", before, after)) == 0;
}

static bool compare_facts(struct run_changes *changes, json_t *before, json_t *after)
{
    const char *name;
    json_t *value;
    json_object_foreach(before, name, value) {
        json_t *other = json_object_get(after, name);
        if (!other || json_is_null(value) || json_is_null(other))
            continue;
        if (!note_if_changed(changes, name, value, other))
            return false;
    }
    return true;
}

static bool compare_settings(struct run_changes *changes, json_t *before, json_t *after)
{
    const char *name;
    json_t *value;
    json_object_foreach(before, name, value) {
        json_t *other = json_object_get(after, name);
        bool is_hidden = json_is_null(value) && json_is_null(other);
        if (is_hidden && json_array_append_new(changes->hidden, json_string(name)) != 0)
            return false;
        if (!note_if_changed(changes, name, value, other ? other : json_false()))
            return false;
    }
    json_object_foreach(after, name, value) {
        if (!json_object_get(before, name) && !note_if_changed(changes, name, json_false(), value))
            return false;
    }
    return true;
}

bool run_changes_init(struct run_changes *changes, const struct engine_run *before,
                      const struct engine_run *after)
{
    json_t *facts[] = {facts_of(before), facts_of(after)};
    json_t *settings[] = {settings_of(before), settings_of(after)};
    *changes = (struct run_changes){.runs = {before, after},
                                    .changed = json_object(),
                                    .hidden = json_array(),
                                    .has_settings = settings[0] && settings[1]};
    bool ok = changes->changed && changes->hidden && facts[0] && facts[1];
    if (ok && changes->has_settings)
        ok = compare_settings(changes, settings[0], settings[1]);
    if (ok)
        ok = compare_facts(changes, facts[0], facts[1]);
    for (size_t side = 0; side < 2; side++) {
        json_decref(facts[side]);
        json_decref(settings[side]);
    }
    return ok;
}

void run_changes_fini(struct run_changes *changes)
{
    json_decref(changes->changed);
    json_decref(changes->hidden);
}

static int append_dumped(const char *bytes, size_t len, void *out)
{
    buf_add(out, (struct text){bytes, len});
    return 0;
}

static void write_value(struct buf *out, const json_t *value)
{
    json_dump_callback(value, append_dumped, out, JSON_ENCODE_ANY | JSON_COMPACT);
}

static void write_run(struct buf *out, const struct engine_run *run)
{
    buf_putc(out, '{');
    emit_hex(emit_key(out, "id"), &run->id, sizeof(run->id));
    emit_seconds(emit_key(out, "start_s"), run->start_unix_ns);
    buf_putc(out, '}');
}

void run_changes_write(struct buf *out, const struct run_changes *changes)
{
    if (!changes->changed) {
        buf_puts(out, "null");
        return;
    }
    buf_putc(out, '{');
    write_run(emit_key(out, "before"), changes->runs[0]);
    write_run(emit_key(out, "after"), changes->runs[1]);
    write_value(emit_key(out, "changes"), changes->changed);
    write_value(emit_key(out, "hidden"), changes->hidden);
    emit_bool(emit_key(out, "has_settings"), changes->has_settings);
    buf_putc(out, '}');
}
