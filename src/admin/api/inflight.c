/* /api/inflight and /api/status: how things are now. */
#include <stdlib.h>

#include "admin/handlers.h"
#include "analysis/report/report_words.h"
#include "base/emit.h"
#include "io/clock.h"
#include "present/present.h"

static int64_t age_ns(int64_t instant_ns, int64_t now_ns)
{
    return instant_ns ? now_ns - instant_ns : UNKNOWN;
}

/* Until its reply, nothing shows whether such an engine is loading the model or using it. */
static enum phase shown_phase(const struct attempt_view *view, bool loads_models)
{
    bool is_before_output = view->phase == PHASE_PREFILL || view->phase == PHASE_COMPUTE;
    return loads_models && is_before_output ? PHASE_WAITING : view->phase;
}

static void write_attempt(struct buf *out, const struct attempt_view *view, bool loads_models,
                          int64_t now_ns)
{
    const struct record *record = view->record;
    buf_putc(out, '{');
    emit_string(emit_key(out, "request_id"), record->request_id);
    emit_hex(emit_key(out, "trace_id"), &record->trace_id, sizeof(record->trace_id));
    emit_hex(emit_key(out, "span_id"), &record->engine_span_id, sizeof(record->engine_span_id));
    emit_string(emit_key(out, "phase"), text_of(phase_names[shown_phase(view, loads_models)]));
    emit_string(emit_key(out, "route"), text_of(record->route));
    emit_string(emit_key(out, "model"), view->phase == PHASE_UPLOAD ? NO_TEXT : record->model);
    bool is_named = view->phase != PHASE_UPLOAD || !record->identity.awaits_body;
    emit_string(emit_key(out, "session_id"), is_named ? record->session_id : NO_TEXT);
    emit_string(emit_key(out, "caller"), is_named ? record->caller : NO_TEXT);
    emit_string(emit_key(out, "client"), record->client);
    emit_string(emit_key(out, "user_agent"), record->user_agent);
    emit_string(emit_key(out, "agent_id"), record->agent_id);
    emit_seconds(emit_key(out, "trace_timestamp_s"), record->arrival_ns + record->unix_offset_ns);
    emit_seconds(emit_key(out, "age_s"), now_ns - record->arrival_ns);
    emit_seconds(emit_key(out, "phase_age_s"), age_ns(view->entered_ns[view->phase], now_ns));
    bool is_read = view->phase != PHASE_UPLOAD;
    tristate_write(emit_key(out, "stream"),
                   is_read ? tristate_of(record->demand.wants_stream) : TRISTATE_UNKNOWN);
    emit_count(emit_key(out, "output_chunks"),
               view->output_chunks > 0 ? view->output_chunks : UNKNOWN);
    /* While the engine is not being read, there is no telling whether it is silent. */
    emit_seconds(emit_key(out, "silent_s"),
                 view->blocked_since_ns ? UNKNOWN : age_ns(view->last_output_ns, now_ns));
    emit_seconds(emit_key(out, "blocked_s"), age_ns(view->blocked_since_ns, now_ns));
    buf_putc(out, '}');
}

static void write_requests(const struct query *query, struct answer *answer)
{
    struct stash *stash = query->services->stash;
    size_t count;
    struct attempt_view *views = stash ? stash_list(stash, &count) : NULL;
    bool loads_models = views && monitor_engine_loads_models(query->services->monitor);
    int64_t now_ns = clock_now_ns();
    buf_putc(emit_key(&answer->body, "requests"), '[');
    for (size_t i = 0; views && i < count; i++) {
        write_attempt(emit_item(&answer->body), &views[i], loads_models, now_ns);
        record_release(views[i].record);
    }
    buf_putc(&answer->body, ']');
    if (stash && !views)
        buf_fail(&answer->body, ERROR_NO_MEMORY);
    free(views);
}

void api_inflight(const struct query *query, struct answer *answer)
{
    buf_putc(&answer->body, '{');
    write_requests(query, answer);
    buf_puts(&answer->body, "}\n");
}

static void write_causes(struct buf *out, const struct services *services)
{
    struct present_sources sources = {services->monitor, pipeline_recent(services->pipeline),
                                      &services->config->slo};
    struct present present;
    present_init(&present, &sources);
    if (present_diagnose_now(&present, &sources))
        report_write_causes(out, present.report);
    else
        buf_fail(out, ERROR_NO_MEMORY);
    present_fini(&present);
}

void api_status(const struct query *query, struct answer *answer)
{
    monitor_check_connection(query->services->monitor);
    buf_putc(&answer->body, '{');
    enum engine_state state =
        monitor_write_status(query->services->monitor, emit_key(&answer->body, "engine"));
    if (state != ENGINE_SERVING)
        answer->status = MHD_HTTP_SERVICE_UNAVAILABLE;
    write_requests(query, answer);
    write_causes(emit_key(&answer->body, "causes"), query->services);
    buf_puts(&answer->body, "}\n");
}
