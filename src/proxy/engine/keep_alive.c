#include "keep_alive.h"

enum {
    CONVINCING_RESTS = 8
};

void habits_note_close(struct habits *habits, bool carried_stream, int64_t idle_ns)
{
    habits->closes_after_streams |= carried_stream && idle_ns < SECOND_NS;
    bool is_timeout = !carried_stream || idle_ns >= LINK_REST_NS / 2;
    if (is_timeout && (!habits->closes_after_ns || idle_ns < habits->closes_after_ns))
        habits->closes_after_ns = idle_ns + 1;
}

/* What looked like a timeout may have been a restart. */
void habits_note_open(struct habits *habits, int64_t idle_ns)
{
    if (idle_ns > 2 * habits->closes_after_ns + LINK_REST_NS)
        habits->closes_after_ns = 0;
}

void habits_note_rested(struct habits *habits)
{
    habits->survived_rests += habits->survived_rests < CONVINCING_RESTS;
}

bool habits_need_rest(const struct habits *habits)
{
    return habits->closes_after_streams || habits->survived_rests < CONVINCING_RESTS;
}

bool habits_allow(const struct habits *habits, int64_t idle_ns)
{
    return !habits->closes_after_ns || idle_ns < habits->closes_after_ns / 2;
}
