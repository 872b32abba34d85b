#include "observe/routes.h"

#include "observe/dialects/dialect.h"

/* Matched against the end of the path, in this order, so any prefix may come before. */
static const struct route inference_routes[] = {
    /* name, type, provider, dialect, engine id prefix, streams by default, usage option */
    {"/v1/chat/completions", REQUEST_CHAT, "openai", &openai_dialect, "chatcmpl-", false, true},
    {"/v1/completions", REQUEST_TEXT_COMPLETION, "openai", &openai_dialect, "cmpl-", false, true},
    {"/v1/embeddings", REQUEST_EMBEDDINGS, "openai", &pooling_dialect, "embd-", false, false},
    {"/v1/responses", REQUEST_CHAT, "openai", &responses_dialect, "", false, false},
    {"/v1/messages", REQUEST_CHAT, "anthropic", &anthropic_dialect, "chatcmpl-", false, false},
    {"/inference/v1/generate", REQUEST_TEXT_COMPLETION, "vllm", &openai_dialect, NULL, false, true},
    {"/api/chat", REQUEST_CHAT, "ollama", &ollama_dialect, "", true, false},
    {"/api/generate", REQUEST_TEXT_COMPLETION, "ollama", &ollama_dialect, "", true, false},
    {"/api/embed", REQUEST_EMBEDDINGS, "ollama", &ollama_dialect, "", false, false},
    {"/api/embeddings", REQUEST_EMBEDDINGS, "ollama", &ollama_dialect, "", false, false},
    {"/chat/completions", REQUEST_CHAT, "openai", &openai_dialect, "chatcmpl-", false, true},
    {"/embeddings", REQUEST_EMBEDDINGS, "openai", &pooling_dialect, "", false, false},
    {"/completion", REQUEST_TEXT_COMPLETION, "llama.cpp", &llama_cpp_dialect, "", false, false},
    {"/completions", REQUEST_TEXT_COMPLETION, "llama.cpp", &llama_cpp_dialect, "", false, false},
    {"/infill", REQUEST_TEXT_COMPLETION, "llama.cpp", &llama_cpp_dialect, "", false, false},
    {"/generate", REQUEST_TEXT_COMPLETION, "unknown", &generate_dialect, "", false, false},
    {"/generate_stream", REQUEST_TEXT_COMPLETION, "tgi", &tgi_dialect, "", true, false},
    {"/v1/chat/completions/batch", REQUEST_CHAT, "vllm", &openai_dialect, "chatcmpl-", false,
     false},
    {"/responses", REQUEST_CHAT, "openai", &responses_dialect, "", false, false},
    {"/cohere/v2/chat", REQUEST_CHAT, "cohere", &cohere_dialect, "chatcmpl-", false, false},
    {"/api/v1/chat", REQUEST_CHAT, "lm_studio", &lm_studio_dialect, "", false, false},
    {"/vertex", REQUEST_TEXT_COMPLETION, "tgi", &vertex_dialect, "", false, false},
    {"/vertex_generate", REQUEST_TEXT_COMPLETION, "sglang", &vertex_dialect, "", false, false},
    {"/v1/audio/transcriptions", REQUEST_TRANSCRIPTION, "openai", &media_dialect, "transcribe-",
     false, false},
    {"/v1/audio/translations", REQUEST_TRANSLATION, "openai", &media_dialect, "translate-", false,
     false},
    {"/v1/audio/speech", REQUEST_GENERATE_CONTENT, "openai", &media_dialect, "", false, false},
    {"/v1/images/generations", REQUEST_GENERATE_CONTENT, "openai", &media_dialect, "", false,
     false},
    {"/v1/images/edits", REQUEST_GENERATE_CONTENT, "openai", &media_dialect, "", false, false},
    {"/v1/images/variations", REQUEST_GENERATE_CONTENT, "openai", &media_dialect, "", false, false},
    {"/v2/embed", REQUEST_EMBEDDINGS, "cohere", &pooling_dialect, "embd-", false, false},
    {"/embed", REQUEST_EMBEDDINGS, "tei", &pooling_dialect, "", false, false},
    {"/embed_all", REQUEST_EMBEDDINGS, "tei", &pooling_dialect, "", false, false},
    {"/embed_sparse", REQUEST_EMBEDDINGS, "tei", &pooling_dialect, "", false, false},
    {"/similarity", REQUEST_SCORE, "tei", &pooling_dialect, "", false, false},
    {"/embedding", REQUEST_EMBEDDINGS, "llama.cpp", &pooling_dialect, "", false, false},
    {"/encode", REQUEST_EMBEDDINGS, "sglang", &pooling_dialect, "", false, false},
    {"/v1/rerank", REQUEST_RERANK, "unknown", &pooling_dialect, "score-", false, false},
    {"/v2/rerank", REQUEST_RERANK, "cohere", &pooling_dialect, "score-", false, false},
    {"/rerank", REQUEST_RERANK, "unknown", &pooling_dialect, "score-", false, false},
    {"/v1/reranking", REQUEST_RERANK, "llama.cpp", &pooling_dialect, "", false, false},
    {"/reranking", REQUEST_RERANK, "llama.cpp", &pooling_dialect, "", false, false},
    {"/v1/score", REQUEST_SCORE, "unknown", &pooling_dialect, "score-", false, false},
    {"/score", REQUEST_SCORE, "vllm", &pooling_dialect, "score-", false, false},
    {"/generative_scoring", REQUEST_SCORE, "vllm", &pooling_dialect, "", false, false},
    {"/v1/classify", REQUEST_CLASSIFY, "sglang", &pooling_dialect, "", false, false},
    {"/classify", REQUEST_CLASSIFY, "unknown", &pooling_dialect, "classify-", false, false},
    {"/v1/decisions", REQUEST_CLASSIFY, "unknown", &pooling_dialect, "", false, false},
    {"/v1/systemone", REQUEST_CLASSIFY, "unknown", &pooling_dialect, "", false, false},
    {"/pooling", REQUEST_POOLING, "vllm", &pooling_dialect, "pooling-", false, false},
    {"/predict", REQUEST_INFER, "unknown", &pooling_dialect, "", false, false},
    {"/v1/actions/generations", REQUEST_INFER, "sglang", &pooling_dialect, "", false, false},
    {"/invocations", REQUEST_INFER, "unknown", &pooling_dialect, "", false, false},
};

static const struct route root_route = {"/", REQUEST_INFER, "unknown", &pooling_dialect,
                                        "",  false,         false};

/* What a request to / or /invocations turns out to be, by the first key that is present. */
static const struct {
    const char *key;
    struct route route;
} routes_by_key[] = {
    {"messages",
     {"/invocations", REQUEST_CHAT, "openai", &chat_or_pooling_dialect, "chatcmpl-", false, true}},
    {"prompt",
     {"/invocations", REQUEST_TEXT_COMPLETION, "openai", &openai_dialect, "cmpl-", false, true}},
    {"inputs",
     {"/invocations", REQUEST_TEXT_COMPLETION, "tgi", &tgi_or_tei_dialect, "", false, false}},
    {"input", {"/invocations", REQUEST_EMBEDDINGS, "openai", &pooling_dialect, "", false, false}},
    {"documents", {"/invocations", REQUEST_RERANK, "unknown", &pooling_dialect, "", false, false}},
    {"texts", {"/invocations", REQUEST_RERANK, "tei", &pooling_dialect, "", false, false}},
    {"inputs", {"/", REQUEST_TEXT_COMPLETION, "tgi", &tgi_or_tei_dialect, "", false, false}},
    {"texts", {"/", REQUEST_RERANK, "tei", &pooling_dialect, "", false, false}},
};

#define TRITON_PREFIX "/v2/models/{model}"

static const struct route triton_routes[] = {
    {TRITON_PREFIX "/generate", REQUEST_TEXT_COMPLETION, "triton", &triton_dialect, "", false,
     false},
    {TRITON_PREFIX "/generate_stream", REQUEST_TEXT_COMPLETION, "triton", &triton_dialect, "", true,
     false},
    {TRITON_PREFIX "/infer", REQUEST_INFER, "triton", &triton_dialect, "", false, false},
};

/* What load balancers, routers and scrapers poll. */
static const struct route probe_routes[] = {
    {.name = "/health"},
    {.name = "/healthz"},
    {.name = "/livez"},
    {.name = "/readyz"},
    {.name = "/ready"},
    {.name = "/live"},
    {.name = "/ping"},
    {.name = "/metrics"},
    {.name = "/v1/models"},
    {.name = "/models"},
    {.name = "/api/version"},
    {.name = "/version"},
    {.name = "/api/tags"},
    {.name = "/api/ps"},
    {.name = "/props"},
    {.name = "/slots"},
    {.name = "/info"},
    {.name = "/load"},
    {.name = "/health_generate"},
    {.name = "/get_model_info"},
    {.name = "/get_server_info"},
    {.name = "/model_info"},
    {.name = "/server_info"},
    {.name = "/get_load"},
    {.name = "/v1/loads"},
    {.name = "/api/status"},
    {.name = "/is_sleeping"},
    {.name = "/is_paused"},
    {.name = "/is_scaling_elastic_ep"},
    {.name = "/checkpoint/status"},
    {.name = "/fault_tolerance/status"},
    {.name = "/v2"},
    {.name = "/stats"},
};

static const struct route root_probe = {.name = "/"};

static const struct route *match_ending(const struct route *routes, size_t count, struct text path)
{
    for (size_t i = 0; i < count; i++) {
        if (text_ends_with(path, text_of(routes[i].name)))
            return &routes[i];
    }
    return NULL;
}

/* /v2/models/NAME[/versions/V]/ACTION */
static const struct route *match_triton(struct text path, struct text *model)
{
    const struct text marker = TEXT("/v2/models/");
    const char *found = memmem(path.data, path.len, marker.data, marker.len);
    if (!found)
        return NULL;
    struct text rest = text_after(path, (size_t)(found - path.data) + marker.len);
    struct text name = text_split(&rest, '/');
    if (text_starts_with(rest, TEXT("versions/"))) {
        text_split(&rest, '/');
        text_split(&rest, '/');
    }
    for (size_t i = 0; i < ARRAY_COUNT(triton_routes); i++) {
        if (text_is(rest, triton_routes[i].name + strlen(TRITON_PREFIX "/"))) {
            *model = name;
            return &triton_routes[i];
        }
    }
    return NULL;
}

static bool ends_with_any(struct text path, const char *const *endings)
{
    while (*endings && !text_ends_with(path, text_of(*endings)))
        endings++;
    return *endings;
}

const struct route *route_find(struct text method, struct text path, struct text *model)
{
    static const char *const posted_probes[] = {"/ping", "/is_scaling_elastic_ep", NULL};
    static const char *const put_by_sglang[] = {"/generate", "/encode", "/classify", "/v1/rerank",
                                                NULL};
    static const char *const tokenizers[] = {"/token/encode", "/v1/encode", NULL};
    bool is_post = text_is(method, "POST");
    *model = NO_TEXT;
    if (text_is(method, "GET") || text_is(method, "HEAD") ||
        (is_post && ends_with_any(path, posted_probes))) {
        if (text_is(path, "/"))
            return &root_probe;
        return match_ending(probe_routes, ARRAY_COUNT(probe_routes), path);
    }

    if (!is_post && !(text_is(method, "PUT") && ends_with_any(path, put_by_sglang)))
        return NULL;
    if (text_is(path, "/"))
        return &root_route;
    if (ends_with_any(path, tokenizers))
        return NULL;
    const struct route *route = match_triton(path, model);
    return route ? route : match_ending(inference_routes, ARRAY_COUNT(inference_routes), path);
}

const struct route *route_for_body(const struct route *route, struct text json)
{
    for (size_t i = 0; i < ARRAY_COUNT(routes_by_key) && route->type == REQUEST_INFER; i++) {
        if (strcmp(routes_by_key[i].route.name, route->name) == 0 &&
            skim_member(json, routes_by_key[i].key).data)
            return &routes_by_key[i].route;
    }
    return route;
}
