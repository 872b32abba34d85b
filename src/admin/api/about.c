/* /api/about: what the viewer needs to know of this process, and of what it keeps. */
#include "admin/handlers.h"
#include "base/emit.h"
#include "base/version.h"
#include "dates.h"
#include "engines/engine.h"
#include "io/clock.h"

static void write_process(struct buf *out, const struct services *services)
{
    const struct admin_config *config = services->config;
    char address[ADDRESS_TEXT_BYTES];
    if (services->proxy)
        address_format(config->proxy_listen, address);
    emit_string(emit_key(out, "version"), TEXT(TRACECAR_VERSION));
    emit_bool(emit_key(out, "live"), services->proxy);
    emit_bool(emit_key(out, "draining"), services->proxy && proxy_is_draining(services->proxy));
    emit_bool(emit_key(out, "starting"), services->proxy && proxy_is_starting(services->proxy));
    emit_seconds(emit_key(out, "now_s"), clock_unix_ns());
    emit_string(emit_key(out, "listen"), services->proxy ? text_of(address) : NO_TEXT);
    emit_string(emit_key(out, "instance"), services->resource->instance);
}

static void write_settings(struct buf *out, const struct admin_config *config)
{
    buf_putc(emit_key(out, "files"), '[');
    for (size_t i = 0; i < config->file_count; i++)
        emit_string(emit_item(out), text_of(config->files[i]));
    buf_putc(out, ']');
    emit_string(emit_key(out, "data_dir"), text_of(config->data_dir));
    emit_bool(emit_key(out, "capture_content"), config->capture_content);
    emit_bool(emit_key(out, "explain_cache"), config->explain_cache);
    emit_bool(emit_key(out, "join_engine_spans"),
              config->joins_engine_spans && *config->joins_engine_spans);
    if (slo_is_set(&config->slo))
        slo_write_bounds(emit_key(out, "slo"), &config->slo);
    else
        buf_puts(emit_key(out, "slo"), "null");
    emit_count(emit_key(out, "max_recent_requests"),
               config->files ? UNKNOWN : (int64_t)config->max_recent_requests);
}

/* For each engine that reports cached tokens only when asked to, the flag that asks. */
static void write_cached_flags(struct buf *out)
{
    buf_putc(out, '{');
    for (const struct engine *const *engine = engine_list; *engine; engine++) {
        if ((*engine)->hints.cached_flag)
            emit_string(emit_key(out, (*engine)->name), text_of((*engine)->hints.cached_flag));
    }
    buf_putc(out, '}');
}

void api_about(const struct query *query, struct answer *answer)
{
    const struct services *services = query->services;
    struct buf *out = &answer->body;
    struct extent extent = {0};
    bool has_dates_ahead;
    if (!dates_extent(services->history, &extent, &has_dates_ahead)) {
        answer_history_problem(query, answer);
        return;
    }
    buf_putc(out, '{');
    write_process(out, services);
    write_settings(out, services->config);
    write_cached_flags(emit_key(out, "cached_tokens_flags"));
    history_write_omissions(services->history, emit_key(out, "omitted"));
    emit_count(emit_key(out, "requests"), extent.requests);
    emit_double(emit_key(out, "first_s"), extent.has_times ? extent.first_s : NAN);
    emit_double(emit_key(out, "last_s"), extent.has_times ? extent.last_s : NAN);
    emit_bool(emit_key(out, "dated_ahead"), has_dates_ahead);
    struct recent_stats recent = services->pipeline
                                     ? recent_stats(pipeline_recent(services->pipeline))
                                     : (struct recent_stats){0};
    emit_count(emit_key(out, "changes"), (int64_t)(recent.added + recent.replaced));
    buf_puts(out, "}\n");
}
