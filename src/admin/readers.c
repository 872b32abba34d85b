#include "readers.h"

#include <errno.h>
#include <malloc.h>

/* About 100,000 requests of a summary, and a twentieth of a second. */
#define LARGE_BYTES (32 * MIB)
/* A client such as netcat closes its side as soon as it has asked, which looks the same as leaving.
 * So a question of this little work is answered anyway. */
#define TRIFLING_BYTES (2 * MIB)

static bool claim_large(struct readers *readers)
{
    return !atomic_exchange(&readers->has_large, true);
}

static bool count_work(struct work_meter *meter, size_t bytes)
{
    struct history_reader *reader = OWNER_OF(meter, struct history_reader, meter);
    if (reader->stop)
        return false;
    reader->read_bytes += bytes;
    if (reader->readers->is_ending ||
        (reader->question->client_has_left && reader->read_bytes > TRIFLING_BYTES)) {
        reader->stop = READER_ABANDONED;
    } else if (!reader->is_large && reader->read_bytes > LARGE_BYTES) {
        reader->is_large = claim_large(reader->readers);
        reader->stop = reader->is_large ? READER_NOT_STOPPED : READER_DEFERRED;
    }
    return !reader->stop;
}

static void run_question(struct job *job)
{
    struct history_reader *reader = OWNER_OF(job, struct history_reader, job);
    reader->question->run(reader->question, &reader->services);
    /* A few small blocks that stay would keep all that it freed from going back to the system. */
    if (reader->read_bytes > TRIFLING_BYTES)
        malloc_trim(0);
}

static void finish(struct reader_question *question, bool is_answered)
{
    loop_unwatch(question->readers->loop, &question->client);
    question->on_done(question, is_answered);
}

static struct reader_question *take_first(struct reader_queue *queue)
{
    struct reader_question *question = TAILQ_FIRST(queue);
    if (question) {
        TAILQ_REMOVE(queue, question, order);
        question->waits_as_large = false;
    }
    return question;
}

static void give_work(struct readers *readers)
{
    for (size_t i = 0; i < READER_COUNT && !readers->is_ending; i++) {
        struct history_reader *reader = &readers->each[i];
        if (reader->question)
            continue;
        reader->is_large = !TAILQ_EMPTY(&readers->large) && claim_large(readers);
        reader->question = take_first(reader->is_large ? &readers->large : &readers->untried);
        reader->read_bytes = 0;
        reader->stop = READER_NOT_STOPPED;
        if (reader->question)
            jobs_submit(&reader->jobs, &reader->job);
    }
}

static void on_run(struct job *job)
{
    struct history_reader *reader = OWNER_OF(job, struct history_reader, job);
    struct readers *readers = reader->readers;
    struct reader_question *question = reader->question;
    reader->question = NULL;
    if (reader->is_large)
        readers->has_large = false;
    if (reader->stop == READER_DEFERRED && !question->client_has_left) {
        question->waits_as_large = true;
        TAILQ_INSERT_TAIL(&readers->large, question, order);
    } else {
        finish(question, !reader->stop);
    }
    give_work(readers);
}

static void on_hangup(struct watch *watch, uint32_t events)
{
    (void)events;
    struct reader_question *question = OWNER_OF(watch, struct reader_question, client);
    question->client_has_left = true;
    loop_unwatch(question->readers->loop, watch);
    if (question->waits_as_large) {
        TAILQ_REMOVE(&question->readers->large, question, order);
        finish(question, false);
    }
}

void readers_submit(struct readers *readers, struct reader_question *question, int client_fd)
{
    question->readers = readers;
    question->client = (struct watch){.on_ready = on_hangup, .fd = client_fd};
    /* If this fails, the question only runs to its end for a client that has left. */
    (void)!loop_watch(readers->loop, &question->client, WATCH_HANGUP);
    TAILQ_INSERT_TAIL(&readers->untried, question, order);
    give_work(readers);
}

bool readers_init(struct readers *readers, struct loop *loop, const struct services *services)
{
    readers->loop = loop;
    TAILQ_INIT(&readers->untried);
    TAILQ_INIT(&readers->large);
    for (size_t i = 0; i < READER_COUNT; i++) {
        struct history_reader *reader = &readers->each[i];
        *reader = (struct history_reader){.readers = readers,
                                          .job = {.run = run_question, .on_done = on_run},
                                          .services = *services,
                                          .meter.count = count_work};
        reader->services.meter = &reader->meter;
        reader->services.history = history_clone(services->history, &reader->meter);
        if (!reader->services.history) {
            errno = ENOMEM;
            return false;
        }
        readers->started_count++;
        if (!jobs_init(&reader->jobs, loop, "reader"))
            return false;
    }
    return true;
}

void readers_fini(struct readers *readers)
{
    readers->is_ending = true;
    for (size_t i = 0; i < readers->started_count; i++) {
        jobs_fini(&readers->each[i].jobs);
        history_free(readers->each[i].services.history);
    }
    while (!TAILQ_EMPTY(&readers->large))
        finish(take_first(&readers->large), false);
    while (!TAILQ_EMPTY(&readers->untried))
        finish(take_first(&readers->untried), false);
}
