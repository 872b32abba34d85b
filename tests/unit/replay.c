#include "replay.h"

#include "io/clock.h"
#include "json_checks.h"
#include "observe/outcome.h"
#include "record/record_json.h"
#include "record/spans.h"
#include "record/stages.h"
#include "require.h"

struct player {
    const struct script *script;
    struct record *record;
    struct observer *observer;
    struct content content;
    int64_t now_ns;
};

static struct record *arrive(const struct script *script, const struct route *route,
                             struct text model)
{
    struct record *record = record_new();
    REQUIRE(record);
    record->trace_id.bytes[0] = record->server_span_id.bytes[0] = 1;
    record->engine_span_id.bytes[0] = 2;
    record->recorded = record->kept = true;
    record->method = TEXT("POST");
    record->path = record_keep(record, script->path);
    record->model = record_keep(record, model);
    record->route = route->name;
    record->provider = route->provider;
    record->type = route->type;
    record->waited_for_slot = script->waits_for_slot;
    record->arrival_ns = SECOND_NS;
    /* A recording's clock starts when its request leaves. */
    int64_t step_ns = script->total_ns ? 0 : MILLISECOND_NS;
    record->received_ns = record->arrival_ns + step_ns;
    record->dispatch_ns = record->received_ns + step_ns;
    return record;
}

static void begin_reply(struct player *player)
{
    player->record->status = player->record->engine_status = player->script->status;
    player->record->head_ns = player->now_ns + player->script->head_ns;
    for (struct text rest = player->script->headers; rest.len;) {
        struct text value = text_split(&rest, '\n');
        struct text name = text_split(&value, ':');
        if (value.data)
            observer_read_header(player->observer, name, text_trim(value));
    }
    observer_begin_reply(player->observer, player->script->status);
}

/* The first ending wins. */
static void end(struct player *player, bool body_complete,
                const struct outcome_interruption *interruption)
{
    struct record *record = player->record;
    if (record->end_ns)
        return;
    record->end_ns = player->now_ns + player->script->pause_ns;
    struct outcome_ending ending = {player->script->status, body_complete, interruption, false};
    outcome_settle(record, player->observer, ending, &player->content);
    timeline_derive(&record->timeline, record);
}

static void play_read(struct player *player, struct buf *relayed, struct text read)
{
    buf_add(relayed, observer_read_body(player->observer, read, player->now_ns));
    if (observer_saw_end_mark(player->observer))
        end(player, false, NULL);
}

static void play_body(struct player *player, struct buf *relayed)
{
    const struct script *script = player->script;
    struct text read, rest = script->response;
    if (!script->total_ns) {
        for (struct reads reads = {.rest = rest, .splits = script->splits};
             reads_next(&reads, &read);) {
            player->now_ns += script->read_gap_ns;
            play_read(player, relayed, read);
        }
        return;
    }
    for (size_t i = 0; i < script->timed_read_count; i++) {
        read = (struct text){rest.data, script->timed_reads[i].bytes};
        REQUIRE(read.len <= rest.len);
        rest = text_after(rest, read.len);
        player->now_ns = player->record->dispatch_ns + script->timed_reads[i].after_ns;
        play_read(player, relayed, read);
    }
    REQUIRE(!rest.len);
    player->now_ns = player->record->dispatch_ns + script->total_ns;
}

static const struct outcome_interruption *interruption_of(const struct script *script)
{
    static const struct outcome_interruption left = {OUTCOME_CANCELLED, true, NULL, "cancelled"};
    static const struct outcome_interruption broke = {OUTCOME_ERROR, true, "engine_disconnected",
                                                      "broke"};
    return script->client_leaves ? &left : script->engine_breaks ? &broke : NULL;
}

struct replay replay_run(const struct script *script)
{
    struct text model;
    const struct route *route = route_find(TEXT("POST"), script->path, &model);
    REQUIRE(route);
    struct record *record = arrive(script, route, model);
    struct observer *observer = observer_new(route, &script->config, record);
    REQUIRE(observer);
    struct player player = {script, record, observer, {0}, record->dispatch_ns + script->pause_ns};
    struct replay replay = {.record = record, .forwarded = BUF(GIB), .relayed = BUF(GIB)};

    buf_add(&replay.forwarded, script->request);
    observer_read_request(observer, &replay.forwarded);
    const struct outcome_interruption *interruption = interruption_of(script);
    if (script->status) {
        begin_reply(&player);
        replay.edited = observer_edits_reply(observer);
        play_body(&player, &replay.relayed);
        buf_add(&replay.relayed, observer_end_body(observer, !interruption, player.now_ns));
    } else {
        player.now_ns += script->total_ns;
    }
    end(&player, !interruption, interruption);
    observer_free(observer);

    replay.group = span_group_of_record(record, &player.content, spans_count(record));
    REQUIRE(replay.group);
    return replay;
}

void replay_fini(struct replay *replay)
{
    span_group_release(replay->group);
    record_release(replay->record);
    buf_fini(&replay->forwarded);
    buf_fini(&replay->relayed);
}

json_t *replay_record_json(const struct replay *replay)
{
    struct buf line = BUF(GIB);
    record_json_write(&line, replay->record);
    json_t *parsed = parse_json(buf_text(&line));
    REQUIRE(json_is_object(parsed) && !memchr(line.data, '\n', line.len));
    buf_fini(&line);
    return parsed;
}
