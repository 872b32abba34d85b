#include "replay_checks.h"

#include "base/skim.h"
#include "json_checks.h"
#include "observe/framer.h"
#include "require.h"
#include "span_checks.h"

static bool is_only_usage(struct text event)
{
    struct text usage, choices;
    SKIM_FIELDS(event, SKIM(usage), SKIM(choices));
    return usage.data && choices.data && !skim_length(choices);
}

/* The stream's bytes without any of its usage events, and in `count` how many those were. */
static struct buf without_usage_events(struct text stream, size_t *count)
{
    struct buf kept = BUF(GIB);
    struct framer framer;
    size_t event_start = 0;
    framer_init(&framer, FRAMING_SSE, MAX_LABEL_BYTES);
    for (*count = 0; stream.len;) {
        struct frame frame = framer_next(&framer, stream);
        buf_add(&kept, (struct text){stream.data, frame.consumed});
        if (frame.kind == FRAME_EVENT && is_only_usage(frame.data)) {
            kept.len = event_start;
            ++*count;
        }
        if (frame.kind != FRAME_NONE)
            event_start = kept.len;
        stream = text_after(stream, frame.consumed);
    }
    framer_fini(&framer);
    return kept;
}

void check_traffic(const struct script *script, const struct replay *replay)
{
    bool spliced = !text_equals(buf_text(&replay->forwarded), script->request);
    REQUIRE(script->config.request_usage || !spliced);
    REQUIRE(spliced || !replay->edited);
    if (text_equals(buf_text(&replay->relayed), script->response))
        return;

    /* An edited reply that is cut short may also lose its unfinished event. */
    if (replay->edited && (script->client_leaves || script->engine_breaks)) {
        REQUIRE(replay->relayed.len < script->response.len);
        return;
    }
    /* Ollama's events also lose the usage of zeros that asking adds; `make interop` compares those.
     */
    if (text_contains(script->response, TEXT("fp_ollama"))) {
        REQUIRE(replay->edited && replay->relayed.len < script->response.len);
        return;
    }

    const struct text fingerprint = TEXT(",\"system_fingerprint\":"); /* which may be given back */
    size_t sent, received;
    struct buf original = without_usage_events(script->response, &sent);
    REQUIRE(replay->edited && sent > 0 && replay->relayed.len < script->response.len);
    struct buf relayed = without_usage_events(buf_text(&replay->relayed), &received);
    /* Removing one event can join a CR to an LF, or bring a BOM to the front. */
    if (!received)
        REQUIRE(replay->relayed.len >= original.len);
    if (replay->relayed.len == original.len)
        REQUIRE(text_equals(buf_text(&replay->relayed), buf_text(&original)));
    else
        REQUIRE(replay->relayed.len > original.len &&
                (received || memmem(original.data, original.len, "\xef\xbb\xbf", 3) ||
                 memmem(relayed.data, relayed.len, fingerprint.data, fingerprint.len)));
    buf_fini(&original);
    buf_fini(&relayed);
}

static void check_record(const struct replay *replay)
{
    json_t *record = replay_record_json(replay), *value;
    const char *key, *previous = "";
    json_object_foreach(record, key, value) {
        REQUIRE(strcmp(previous, key) < 0);
        REQUIRE(json_number_value(value) >= 0);
        previous = key;
    }
    REQUIRE(json_number_value(json_object_get(record, "ttft_s")) <=
            json_number_value(json_object_get(record, "latency_s")));
    json_decref(record);
}

static void check_content(const char *messages)
{
    json_t *parsed = parse_json(text_of(messages));
    REQUIRE(!messages || json_is_array(parsed));
    json_decref(parsed);
}

static int64_t span_time(const json_t *span, const char *key)
{
    int64_t ns;
    REQUIRE(text_to_int(text_of_json(json_object_get(span, key)), &ns));
    return ns;
}

static bool is_named(const json_t *span, const char *name)
{
    return text_is(text_of_json(json_object_get(span, "name")), name);
}

/* The phases follow each other as they are listed, but a queue may also come before a load. */
static void check_nesting(const json_t *spans)
{
    int64_t earlier_phases_end_ns = 0;
    for (size_t i = 1; i < json_array_size(spans); i++) {
        const json_t *span = json_array_get(spans, i), *parent = json_array_get(spans, i > 1);
        int64_t start_ns = span_time(span, "startTimeUnixNano");
        int64_t end_ns = span_time(span, "endTimeUnixNano");
        REQUIRE(
            json_equal(json_object_get(span, "parentSpanId"), json_object_get(parent, "spanId")));
        REQUIRE(span_time(parent, "startTimeUnixNano") <= start_ns && start_ns <= end_ns);
        REQUIRE(end_ns <= span_time(parent, "endTimeUnixNano"));
        const json_t *previous = json_array_get(spans, i - 1);
        if (is_named(span, "queue") && is_named(previous, "load") &&
            end_ns <= span_time(previous, "startTimeUnixNano"))
            continue;
        REQUIRE(start_ns >= earlier_phases_end_ns);
        if (i > 1 && !is_named(span, "decode"))
            earlier_phases_end_ns = end_ns;
    }
}

static void check_spans(const struct span_group *group)
{
    struct buf out = otlp_of(group, ENCODING_JSON);
    json_t *document = parse_json(buf_text(&out)), *spans;
    REQUIRE(json_unpack(document, "{s[{s[{so}]}]}", "resourceSpans", "scopeSpans", "spans",
                        &spans) == 0);
    REQUIRE(json_array_size(spans) == group->span_count);
    check_nesting(spans);
    json_decref(document);
    buf_fini(&out);
}

void check_telemetry(const struct replay *replay)
{
    check_record(replay);
    check_content(replay->group->content.system_instructions);
    check_content(replay->group->content.input_messages);
    check_content(replay->group->content.output_messages);
    check_spans(replay->group);
    check_read_back(replay->record);
}

void check_same_findings(const struct replay *a, const struct replay *b)
{
    const struct record *first = a->record, *second = b->record;
    REQUIRE(text_equals(buf_text(&a->relayed), buf_text(&b->relayed)));
    REQUIRE(first->outcome == second->outcome && text_equals(first->error, second->error));
    REQUIRE(memcmp(&first->tokens, &second->tokens, sizeof(first->tokens)) == 0);
    REQUIRE(memcmp(&first->reported, &second->reported, sizeof(first->reported)) == 0);
    REQUIRE(first->output_chunks == second->output_chunks);
    REQUIRE(first->choice_count == second->choice_count);
    REQUIRE(text_equals(record_finish_reason(first), record_finish_reason(second)));
    REQUIRE(text_equals(record_model(first), record_model(second)));
    REQUIRE(text_equals(text_of(a->group->content.output_messages),
                        text_of(b->group->content.output_messages)));
}
