/* What the monitor shows on /api/status and /metrics. */
#include <stdio.h>

#include "base/emit.h"
#include "io/clock.h"
#include "monitor_parts.h"

static void write_processes(struct buf *out, const struct monitor *monitor)
{
    const struct process_usage *usage = &monitor->reading.usage;
    if (!monitor->read_ns) {
        buf_puts(out, "null");
        return;
    }
    const char *last_exit = monitor->reading.last_exit;
    buf_putc(out, '{');
    emit_count(emit_key(out, "count"), usage->processes);
    emit_count(emit_key(out, "stopped"), usage->stopped);
    emit_count(emit_key(out, "exits"), usage->exits);
    emit_string(emit_key(out, "last_exit"), last_exit[0] ? text_of(last_exit) : NO_TEXT);
    emit_seconds(emit_key(out, "cpu_s"), usage->cpu_ns);
    emit_seconds(emit_key(out, "cpu_wait_s"), usage->cpu_wait_ns);
    emit_count(emit_key(out, "periods"), usage->periods);
    emit_count(emit_key(out, "throttled_periods"), usage->throttled_periods);
    emit_count(emit_key(out, "oom_kills"), usage->oom_kills);
    emit_seconds(emit_key(out, "sampled_s"), monitor->read_ns + clock_unix_offset_ns());
    buf_putc(out, '}');
}

enum engine_state monitor_write_status(struct monitor *monitor, struct buf *out)
{
    pthread_mutex_lock(&monitor->lock);
    const struct known_engine *known = &monitor->known;
    const struct engine_run *run = &known->run;
    enum engine_state state = monitor->state;
    buf_putc(out, '{');
    emit_string(emit_key(out, "kind"), text_of(run->kind));
    emit_string(emit_key(out, "version"), run->version[0] ? text_of(run->version) : NO_TEXT);
    emit_hex(emit_key(out, "run_id"), &run->id, sizeof(run->id));
    emit_string(emit_key(out, "address"), run->address);
    emit_string(emit_key(out, "state"), text_of(engine_state_names[state]));
    emit_seconds(emit_key(out, "since_s"),
                 monitor_state_since_ns(monitor) + clock_unix_offset_ns());
    engine_limits_write(emit_key(out, "limits"), &run->limits);
    buf_add(emit_key(out, "settings"), run->settings.data ? run->settings : TEXT("null"));
    emit_count(emit_key(out, "running"), known->load.running);
    emit_count(emit_key(out, "waiting"), known->load.waiting);
    emit_double(emit_key(out, "kv_usage"), known->load.kv_usage);
    emit_count(emit_key(out, "preemptions"), known->load.preemptions);
    loaded_models_write(emit_key(out, "models"), &known->models);
    emit_seconds(emit_key(out, "sampled_s"),
                 known->sampled_unix_ns ? known->sampled_unix_ns : UNKNOWN);
    write_processes(emit_key(out, "processes"), monitor);
    buf_putc(out, '}');
    pthread_mutex_unlock(&monitor->lock);
    return state;
}

enum engine_state monitor_present_run(struct monitor *monitor, struct engine_run *run,
                                      int64_t *state_since_unix_ns)
{
    pthread_mutex_lock(&monitor->lock);
    enum engine_state state = monitor->state;
    *run = monitor->known.run;
    *state_since_unix_ns = monitor_state_since_ns(monitor) + clock_unix_offset_ns();
    pthread_mutex_unlock(&monitor->lock);
    return state;
}

bool monitor_engine_loads_models(struct monitor *monitor)
{
    pthread_mutex_lock(&monitor->lock);
    bool loads_models = monitor->known.engine->routes.models.path != NULL;
    pthread_mutex_unlock(&monitor->lock);
    return loads_models;
}

void monitor_expose(struct monitor *monitor, struct exposition *exposition)
{
    pthread_mutex_lock(&monitor->lock);
    enum engine_state present = monitor->state;
    size_t held = monitor->ever_held - monitor->ever_released;
    pthread_mutex_unlock(&monitor->lock);
    exposition_gauge(exposition, "tracecar_state_waiting_requests",
                     "Finished requests whose record waits for an answer about the engine.",
                     (double)held);
    exposition_family(exposition, "tracecar_engine_state", "gauge",
                      "1 for the state that the engine is in, and 0 for the others.");
    for (enum engine_state state = 0; state < ENGINE_STATE_COUNT; state++) {
        char label[sizeof("state=\"starting\"")];
        snprintf(label, sizeof(label), "state=\"%s\"", engine_state_names[state]);
        exposition_sample(exposition, "tracecar_engine_state", label, state == present);
    }
}
