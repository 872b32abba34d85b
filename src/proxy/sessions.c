#include "sessions.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/map.h"

struct session {
    int64_t last_turn;
    TAILQ_ENTRY(session) use;
    UT_hash_handle hh;
    char id[];
};

struct sessions {
    pthread_mutex_t lock;
    size_t max_sessions;
    struct session *by_id;
    TAILQ_HEAD(, session) by_use;
};

struct sessions *sessions_new(size_t max_sessions)
{
    struct sessions *sessions = calloc(1, sizeof(*sessions));
    if (!sessions)
        return NULL;
    pthread_mutex_init(&sessions->lock, NULL);
    sessions->max_sessions = max_sessions;
    TAILQ_INIT(&sessions->by_use);
    return sessions;
}

static void forget(struct sessions *sessions, struct session *session)
{
    TAILQ_REMOVE(&sessions->by_use, session, use);
    MAP_DELETE(sessions->by_id, session);
    free(session);
}

void sessions_free(struct sessions *sessions)
{
    if (!sessions)
        return;
    while (sessions->by_id)
        forget(sessions, sessions->by_id);
    pthread_mutex_destroy(&sessions->lock);
    free(sessions);
}

/* The session that it returns is not in `by_use`: the caller appends it. */
static struct session *find_or_add(struct sessions *sessions, struct text id)
{
    struct session *session;
    HASH_FIND(hh, sessions->by_id, id.data, (unsigned)id.len, session);
    if (session) {
        TAILQ_REMOVE(&sessions->by_use, session, use);
        return session;
    }
    if (HASH_COUNT(sessions->by_id) >= sessions->max_sessions)
        forget(sessions, TAILQ_FIRST(&sessions->by_use));
    session = calloc(1, sizeof(*session) + id.len);
    if (!session)
        return NULL;
    session->last_turn = UNKNOWN;
    memcpy(session->id, id.data, id.len);
    HASH_ADD(hh, sessions->by_id, id, (unsigned)id.len, session);
    if (MAP_ADDED(session->hh))
        return session;
    free(session);
    return NULL;
}

int64_t sessions_take_turn(struct sessions *sessions, struct text id, int64_t stated)
{
    int64_t turn = stated;
    pthread_mutex_lock(&sessions->lock);
    struct session *session = find_or_add(sessions, id);
    if (session) {
        if (turn == UNKNOWN && session->last_turn < INT64_MAX)
            turn = session->last_turn + 1;
        session->last_turn = turn;
        TAILQ_INSERT_TAIL(&sessions->by_use, session, use);
    }
    pthread_mutex_unlock(&sessions->lock);
    return turn;
}
