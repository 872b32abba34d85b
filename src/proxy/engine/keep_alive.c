#include "keep_alive.h"

enum {
    COOLDOWNS_TO_TRUST = 8
};

void keep_alive_note_close(struct keep_alive *keep_alive, bool carried_stream, int64_t idle_ns)
{
    if (carried_stream && idle_ns < SECOND_NS)
        keep_alive->closes_after_streams = true;
    bool is_timeout = !carried_stream || idle_ns >= KEEP_ALIVE_COOLDOWN_NS / 2;
    if (is_timeout && (!keep_alive->closes_after_ns || idle_ns < keep_alive->closes_after_ns))
        keep_alive->closes_after_ns = idle_ns + 1;
}

/* A connection that outlives the supposed timeout disproves it: the close may have been a restart.
 */
void keep_alive_note_open(struct keep_alive *keep_alive, int64_t idle_ns)
{
    if (idle_ns > 2 * keep_alive->closes_after_ns + KEEP_ALIVE_COOLDOWN_NS)
        keep_alive->closes_after_ns = 0;
}

void keep_alive_note_survived_cooldown(struct keep_alive *keep_alive)
{
    if (keep_alive->survived_cooldowns < COOLDOWNS_TO_TRUST)
        keep_alive->survived_cooldowns++;
}

bool keep_alive_needs_cooldown(const struct keep_alive *keep_alive)
{
    return keep_alive->closes_after_streams || keep_alive->survived_cooldowns < COOLDOWNS_TO_TRUST;
}

bool keep_alive_allows_reuse(const struct keep_alive *keep_alive, int64_t idle_ns)
{
    return !keep_alive->closes_after_ns || idle_ns < keep_alive->closes_after_ns / 2;
}
