#include "engines/engine.h"

extern const struct engine llama_cpp_engine, openinfer_engine, tgi_engine;

const struct engine *const engine_list[] = {
    &vllm_engine, &sglang_engine, &llama_cpp_engine, &ollama_engine,
    &tgi_engine,  &triton_engine, &openinfer_engine, NULL,
};

const struct engine engine_unknown = {.name = "the engine", .ready_path = "/health"};

const struct engine *engine_of_sign(enum reply_sign sign, struct text value)
{
    for (const struct engine *const *engine = engine_list; *engine; engine++) {
        if ((*engine)->has_sign && (*engine)->has_sign(sign, value))
            return *engine;
    }
    return NULL;
}

const struct engine *engine_named(struct text name)
{
    for (const struct engine *const *engine = engine_list; name.len && *engine; engine++) {
        if (text_is(name, (*engine)->name))
            return *engine;
    }
    return &engine_unknown;
}

struct text engine_usual_spelling(const struct engine *engine, struct text name)
{
    for (struct text rest = text_of(engine->synonyms); rest.data;) {
        struct text spellings = text_split(&rest, ' ');
        if (text_list_has(spellings, name))
            return text_split(&spellings, ',');
    }
    return name;
}

enum cause engine_cause_of_error(struct text message)
{
    for (const struct engine *const *each = engine_list; *each; each++) {
        for (const struct error_sign *sign = (*each)->error_signs; sign && sign->words; sign++) {
            if (text_contains(message, text_of(sign->words)))
                return sign->cause;
        }
    }
    return CAUSE_NONE;
}

const struct engine *engine_of_record(const struct record *record)
{
    const struct engine *named = engine_named(text_of(record->engine.kind));
    if (named != &engine_unknown)
        return named;
    return record->resembled_engine ? record->resembled_engine : &engine_unknown;
}

bool engine_is_resume_header(struct text name)
{
    for (const struct engine *const *engine = engine_list; *engine; engine++) {
        if ((*engine)->resume_header && text_is_nocase(name, (*engine)->resume_header))
            return true;
    }
    return false;
}

/* Most notice at their next write, and before the first one by polling. */
int64_t engine_work_after_cancel_ns(const struct engine *engine, const struct record *record)
{
    const int64_t longest_generation_ns = 300 * SECOND_NS;
    if (!engine)
        engine = &engine_unknown;
    if (record->demand.may_resume && (engine == &engine_unknown || engine->resume_header))
        return longest_generation_ns;
    if (engine->works_after_cancel_ns)
        return engine->works_after_cancel_ns;
    return record->first_output_ns ? 0 : 5 * SECOND_NS;
}
