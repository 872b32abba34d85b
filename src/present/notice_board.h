/* Decides which troubles are news. It does no I/O, and reads no clock. */
#pragma once

#include <stdbool.h>

#include "base/units.h"
#include "record/cause.h"

enum {
    MAX_KINDS_OF_A_CAUSE = 4,
    MAX_TRACKED_TROUBLES = MAX_KINDS_OF_A_CAUSE * CAUSE_COUNT,
};

struct tracked_trouble {
    enum cause cause; /* CAUSE_NONE for a free place */
    uint64_t kind;    /* tells apart the troubles of one cause, such as types of error */
    bool is_said;     /* its start has been printed, and it still holds */
    int64_t start_ns; /* 0 while it does not hold */
    int64_t seen_ns;
    int64_t quiet_until_ns;
};

/* Zeroed, it is empty. */
struct notice_board {
    struct tracked_trouble troubles[MAX_TRACKED_TROUBLES];
    unsigned open_causes; /* a bit for each cause whose start has been printed, and its end not */
};

/* Notes that the trouble holds now. Returns whether its start is to be printed. */
bool notice_board_note(struct notice_board *board, enum cause cause, uint64_t kind, int64_t now_ns);
/* Call it once all that hold at `now_ns` are noted, until it returns CAUSE_NONE. Returns a cause
 * whose end is to be printed, since no trouble of it holds any longer. */
enum cause notice_board_take_ended(struct notice_board *board, int64_t now_ns);
/* Whether any trouble has begun and not ended. */
bool notice_board_is_waiting(const struct notice_board *board);
