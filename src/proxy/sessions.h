/* Counts the turns of the most recently used sessions, for all workers. */
#pragma once

#include "record/record.h"

struct sessions *sessions_new(size_t max_sessions);
void sessions_free(struct sessions *sessions);

/* This request's turn: `stated` unless that is UNKNOWN, else one after the session's last. */
int64_t sessions_take_turn(struct sessions *sessions, struct text id, int64_t stated);
