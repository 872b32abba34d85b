#include "notice_board.h"

static const int64_t quiet_ns = 600 * SECOND_NS;
/* The last word on an engine that stays out of service must not be that it has recovered. */
static const int64_t lasting_outage_ns = 30 * SECOND_NS;
/* The evidence from a request in flight can come and go, and one that has just ended is for a
 * moment not yet among the records. */
static const int64_t absence_ns = 10 * SECOND_NS;

static bool is_outage(enum cause cause)
{
    return cause == CAUSE_ENGINE_HUNG || cause == CAUSE_ENGINE_DOWN;
}

/* NULL if the board is full. */
static struct tracked_trouble *find_place(struct notice_board *board, enum cause cause,
                                          uint64_t kind, int64_t now_ns)
{
    struct tracked_trouble *unused = NULL;
    size_t same_cause = 0;
    for (size_t i = 0; i < MAX_TRACKED_TROUBLES; i++) {
        struct tracked_trouble *trouble = &board->troubles[i];
        if (trouble->cause == cause && trouble->kind == kind)
            return trouble;
        if (!trouble->start_ns && now_ns >= trouble->quiet_until_ns)
            unused = trouble;
        else
            same_cause += trouble->cause == cause;
    }
    /* There are many types of error, and they must leave room for the other causes. */
    if (!unused || same_cause >= MAX_KINDS_OF_A_CAUSE)
        return NULL;
    *unused = (struct tracked_trouble){.cause = cause, .kind = kind};
    return unused;
}

bool notice_board_note(struct notice_board *board, enum cause cause, uint64_t kind, int64_t now_ns)
{
    struct tracked_trouble *trouble = find_place(board, cause, kind, now_ns);
    if (!trouble)
        return false;
    if (!trouble->start_ns)
        trouble->start_ns = now_ns;
    trouble->seen_ns = now_ns;
    bool is_lasting = is_outage(cause) && now_ns - trouble->start_ns >= lasting_outage_ns;
    if (trouble->is_said || (now_ns < trouble->quiet_until_ns && !is_lasting))
        return false;
    trouble->is_said = true;
    board->open_causes |= 1u << cause;
    return true;
}

static bool any_holds(const struct notice_board *board, enum cause cause)
{
    for (size_t i = 0; i < MAX_TRACKED_TROUBLES; i++) {
        if (board->troubles[i].cause == cause && board->troubles[i].start_ns)
            return true;
    }
    return false;
}

enum cause notice_board_take_ended(struct notice_board *board, int64_t now_ns)
{
    for (size_t i = 0; i < MAX_TRACKED_TROUBLES; i++) {
        struct tracked_trouble *trouble = &board->troubles[i];
        int64_t needed_ns = is_outage(trouble->cause) ? 0 : absence_ns;
        if (!trouble->start_ns || now_ns - trouble->seen_ns <= needed_ns)
            continue;
        trouble->start_ns = 0;
        if (trouble->is_said) {
            trouble->is_said = false;
            trouble->quiet_until_ns = now_ns + quiet_ns;
        }
        if (board->open_causes & 1u << trouble->cause && !any_holds(board, trouble->cause)) {
            board->open_causes &= ~(1u << trouble->cause);
            return trouble->cause;
        }
    }
    return CAUSE_NONE;
}

bool notice_board_is_waiting(const struct notice_board *board)
{
    for (size_t i = 0; i < MAX_TRACKED_TROUBLES; i++) {
        if (board->troubles[i].start_ns)
            return true;
    }
    return false;
}
