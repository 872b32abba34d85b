#include "generation.h"

#include "clock.h"
#include "io/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_traced(const struct generation *generation)
{
    return generation->engine->exporter && generation->request->route != ROUTE_EMBEDDINGS;
}

static int64_t to_unix_ns(const struct generation *generation, uint64_t at_ns)
{
    return (int64_t)(generation->arrival_unix_ns + (at_ns - generation->entered_ns[PHASE_QUEUE]));
}

static void export_phase(const struct generation *generation, uint64_t end_ns)
{
    static const char *const names[] = {"queue", "prefill", "decode"};
    for (size_t i = 0; i < request_choice_count(generation->request); i++) {
        struct span span = {
            .name = text_of(names[generation->phase]),
            .kind = SPAN_INTERNAL,
            .trace_id = generation->choices[i].trace_id,
            .parent_id = generation->choices[i].root_span_id,
            .start_unix_ns = to_unix_ns(generation, generation->entered_ns[generation->phase]),
            .end_unix_ns = to_unix_ns(generation, end_ns),
        };
        random_fill(&span.id, sizeof(span.id));
        sim_exporter_submit(generation->engine->exporter, &span);
    }
}

static void export_roots(const struct generation *generation, uint64_t end_ns)
{
    for (size_t i = 0; i < request_choice_count(generation->request); i++) {
        /* vLLM's Rust front end, which openinfer uses, makes each id unique in this way. */
        char suffix[sizeof("2b7dfbb4")], *request_id;
        ids_random_hex(suffix, sizeof(suffix));
        if (asprintf(&request_id, "%s-%s", generation->request->id, suffix) < 0)
            return;
        struct attribute label = {TEXT("request_id"), VALUE_TEXT, .text = text_of(request_id)};
        struct span span = {
            .name = TEXT("request"),
            .kind = SPAN_INTERNAL,
            .trace_id = generation->choices[i].trace_id,
            .id = generation->choices[i].root_span_id,
            .attributes = &label,
            .attribute_count = 1,
            .start_unix_ns = (int64_t)generation->arrival_unix_ns,
            .end_unix_ns = to_unix_ns(generation, end_ns),
        };
        sim_exporter_submit(generation->engine->exporter, &span);
        free(request_id);
    }
}

static void enter(struct generation *generation, enum sim_phase phase)
{
    if (generation->phase == PHASE_ENDED)
        return;

    uint64_t now_ns = sim_clock_now_ns();
    if (phase == PHASE_ENDED && generation->phase != PHASE_QUEUE)
        scheduler_release_slot(&generation->engine->scheduler);
    if (is_traced(generation)) {
        export_phase(generation, now_ns);
        if (phase == PHASE_ENDED)
            export_roots(generation, now_ns);
    }
    generation->phase = phase;
    generation->entered_ns[phase] = now_ns;
}

static void cache_prompts(struct generation *generation)
{
    const struct request *request = generation->request;
    for (size_t i = 0; i < request->prompt_count; i++) {
        struct prefix sequence = {0};
        for (size_t at = 0; at < request->prompts[i].count; at++)
            prefix_cache_extend(&generation->engine->cache, &sequence, request->prompts[i].ids[at]);
        for (size_t sample = 0; sample < request->n; sample++)
            generation->choices[i * request->n + sample].sequence = sequence;
    }
}

static bool queue_and_prefill(struct generation *generation)
{
    struct sim_engine *engine = generation->engine;
    const struct request *request = generation->request;

    if (!scheduler_acquire_slot(&engine->scheduler, generation->client_fd))
        return false;
    enter(generation, PHASE_PREFILL);

    for (size_t i = 0; i < request->prompt_count; i++)
        generation->cached_tokens += prefix_cache_match(&engine->cache, &request->prompts[i]);
    size_t computed = request_prompt_tokens(request) - generation->cached_tokens;
    uint64_t duration_ns = engine->pacing.prefill_ns + computed * engine->pacing.prefill_token_ns;
    if (!scheduler_prefill(&engine->scheduler, duration_ns, generation->client_fd))
        return false;

    cache_prompts(generation);
    enter(generation, PHASE_DECODE);
    return true;
}

static bool decode(struct generation *generation)
{
    struct sim_engine *engine = generation->engine;
    return scheduler_decode(&engine->scheduler, generation->last_token_ns + engine->pacing.token_ns,
                            generation->client_fd);
}

static void produce_token(struct generation *generation)
{
    for (size_t i = 0; i < request_choice_count(generation->request); i++)
        prefix_cache_extend(&generation->engine->cache, &generation->choices[i].sequence,
                            generation_token(i, generation->produced_tokens));
    generation->produced_tokens++;
    generation->last_token_ns = sim_clock_now_ns();
}

struct generation *generation_new(struct sim_engine *engine, struct request *request, int client_fd)
{
    size_t choice_count = request_choice_count(request);
    struct generation *generation =
        calloc(1, sizeof(*generation) + choice_count * sizeof(struct sim_choice));
    if (!generation) {
        request_free(request);
        return NULL;
    }
    generation->engine = engine;
    generation->request = request;
    generation->client_fd = client_fd;
    generation->entered_ns[PHASE_QUEUE] = sim_clock_now_ns();
    generation->arrival_unix_ns = sim_clock_unix_ns();
    for (size_t i = 0; is_traced(generation) && i < choice_count; i++) {
        random_fill(&generation->choices[i].trace_id, sizeof(struct trace_id));
        random_fill(&generation->choices[i].root_span_id, sizeof(struct span_id));
    }
    return generation;
}

bool generation_step(struct generation *generation)
{
    size_t wanted = generation->request->output_tokens;
    bool client_waits =
        generation->phase == PHASE_QUEUE ? queue_and_prefill(generation) : decode(generation);
    if (client_waits && wanted > 0)
        produce_token(generation);
    if (!client_waits || generation->produced_tokens == wanted)
        enter(generation, PHASE_ENDED);
    return client_waits;
}

void generation_free(struct generation *generation)
{
    if (!generation)
        return;
    enter(generation, PHASE_ENDED);
    request_free(generation->request);
    free(generation);
}

const char *generation_word(size_t choice, size_t position)
{
    return tokens_filler_word(choice + position);
}

uint32_t generation_token(size_t choice, size_t position)
{
    const char *word = generation_word(choice, position) + 1; /* past the space */
    return tokens_id_of(word, strlen(word));
}
