#include "cache/diagnosis.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "io/condition.h"
#include "io/tuning.h"
#include "observe/body.h"

#define MAX_WAITING_BYTES (64 * MIB)

/* The thread waits this long for more steps, so that a busy proxy does not wake it for each. */
static const int64_t batch_delay_ns = 5 * MILLISECOND_NS;

/* The steps of all requests run in the order in which the workers added them. So a prompt is
 * stored before the next turn of its conversation is looked up. */
struct diagnosis_step {
    void (*take)(struct diagnosis *diagnosis);
    struct diagnosis *diagnosis;
    size_t bytes; /* the memory that is held until it has run */
    STAILQ_ENTRY(diagnosis_step) order;
};

struct diagnosis {
    struct diagnoser *diagnoser;
    struct record *record;
    struct lent_body body;
    char encoding[16];
    size_t encoding_len;
    int64_t output_ns;
    struct reply_digest reply;
    struct content content;
    struct tracked_prompt *tracked; /* NULL if the prompt could not be fingerprinted */
    struct diagnosis_step reading, remembering, ending;
};

struct diagnoser {
    struct record_sink sink;
    struct prompts *prompts; /* only the diagnosis thread uses them */
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t has_work, has_progressed;
    STAILQ_HEAD(, diagnosis_step) steps;
    size_t waiting_bytes;
    uint64_t added, taken; /* counts of steps */
    uint64_t awaited;      /* someone waits until this many are taken */
    struct diagnoser_stats stats;
    bool is_stopping;
};

static void read_prompt(struct diagnosis *diagnosis)
{
    struct prompts *prompts = diagnosis->diagnoser->prompts;
    struct body_format format = {.encoding = {diagnosis->encoding, diagnosis->encoding_len}};
    struct text json = diagnosis->body.bytes;
    struct buf decoded = {0};
    if (!body_is_plain(&format)) {
        decoded = body_decode(&format, json);
        json = buf_text(&decoded);
    }
    if (json.len >= MIN_PROMPT_BODY_BYTES)
        diagnosis->tracked = prompts_open(prompts, diagnosis->record, json);
    buf_fini(&decoded);
    diagnosis->body.release(diagnosis->body.owner);
}

static void remember_prompt(struct diagnosis *diagnosis)
{
    if (diagnosis->tracked)
        prompts_remember(diagnosis->diagnoser->prompts, diagnosis->tracked, diagnosis->output_ns);
}

static void give_verdict(struct diagnosis *diagnosis)
{
    struct prompts *prompts = diagnosis->diagnoser->prompts;
    struct tracked_prompt *tracked = diagnosis->tracked;
    struct record *record = diagnosis->record;
    if (record->outcome == OUTCOME_OK && !record->generated_nothing)
        prompts_remember(prompts, tracked, record->end_ns);
    /* A client that gave up may have done so because of the miss. */
    if (tracked->is_remembered || record->outcome == OUTCOME_CANCELLED)
        cache_verdict_settle(record, &tracked->predecessor);
    prompts_close(prompts, tracked, record, diagnosis->reply);
}

static void publish(struct diagnosis *diagnosis)
{
    struct diagnoser *diagnoser = diagnosis->diagnoser;
    if (diagnosis->tracked)
        give_verdict(diagnosis);
    diagnoser->sink.publish(diagnoser->sink.context, diagnosis->record, &diagnosis->content);
    record_release(diagnosis->record);
    free(diagnosis);
}

/* Called with the lock held, which it gives up while it works. */
static void take_first_step(struct diagnoser *diagnoser)
{
    struct diagnosis_step step = *STAILQ_FIRST(&diagnoser->steps);
    STAILQ_REMOVE_HEAD(&diagnoser->steps, order);
    if (diagnoser->stats.skipped)
        prompts_note_gap(diagnoser->prompts);
    pthread_mutex_unlock(&diagnoser->lock);
    step.take(step.diagnosis);
    pthread_mutex_lock(&diagnoser->lock);
    diagnoser->waiting_bytes -= step.bytes;
    diagnoser->stats.prompts = prompts_stats(diagnoser->prompts);
    diagnoser->taken++;
    if (diagnoser->taken <= diagnoser->awaited)
        pthread_cond_broadcast(&diagnoser->has_progressed);
}

static bool is_urgent(const struct diagnoser *diagnoser)
{
    return diagnoser->is_stopping || diagnoser->taken < diagnoser->awaited ||
           diagnoser->waiting_bytes >= MAX_WAITING_BYTES / 16;
}

static void *run(void *argument)
{
    struct diagnoser *diagnoser = argument;
    pthread_setname_np(pthread_self(), "diagnosis");
    tuning_for_background();
    pthread_mutex_lock(&diagnoser->lock);
    while (!STAILQ_EMPTY(&diagnoser->steps) || !diagnoser->is_stopping) {
        if (STAILQ_EMPTY(&diagnoser->steps)) {
            pthread_cond_wait(&diagnoser->has_work, &diagnoser->lock);
            continue;
        }
        int64_t due_ns = clock_now_ns() + batch_delay_ns;
        while (!is_urgent(diagnoser) &&
               condition_wait_until(&diagnoser->has_work, &diagnoser->lock, due_ns))
            continue;
        while (!STAILQ_EMPTY(&diagnoser->steps))
            take_first_step(diagnoser);
    }
    pthread_mutex_unlock(&diagnoser->lock);
    return NULL;
}

struct diagnoser *diagnoser_start(size_t max_fingerprint_bytes, struct record_sink sink)
{
    struct diagnoser *diagnoser = malloc(sizeof(*diagnoser));
    if (!diagnoser)
        return NULL;
    *diagnoser = (struct diagnoser){
        .sink = sink,
        .prompts = prompts_new(max_fingerprint_bytes),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_progressed = PTHREAD_COND_INITIALIZER,
    };
    condition_init(&diagnoser->has_work);
    STAILQ_INIT(&diagnoser->steps);
    if (diagnoser->prompts) {
        diagnoser->stats.prompts = prompts_stats(diagnoser->prompts);
        if (pthread_create(&diagnoser->thread, NULL, run, diagnoser) == 0)
            return diagnoser;
    }
    prompts_free(diagnoser->prompts);
    free(diagnoser);
    return NULL;
}

void diagnoser_stop(struct diagnoser *diagnoser)
{
    if (!diagnoser)
        return;
    pthread_mutex_lock(&diagnoser->lock);
    diagnoser->is_stopping = true;
    pthread_cond_signal(&diagnoser->has_work);
    pthread_mutex_unlock(&diagnoser->lock);
    pthread_join(diagnoser->thread, NULL);
    prompts_free(diagnoser->prompts);
    free(diagnoser);
}

void diagnoser_catch_up(struct diagnoser *diagnoser)
{
    pthread_mutex_lock(&diagnoser->lock);
    uint64_t added = diagnoser->added;
    diagnoser->awaited = added;
    if (diagnoser->taken < added)
        pthread_cond_signal(&diagnoser->has_work);
    while (diagnoser->taken < added)
        pthread_cond_wait(&diagnoser->has_progressed, &diagnoser->lock);
    pthread_mutex_unlock(&diagnoser->lock);
}

struct diagnoser_stats diagnoser_stats(struct diagnoser *diagnoser)
{
    pthread_mutex_lock(&diagnoser->lock);
    struct diagnoser_stats stats = diagnoser->stats;
    pthread_mutex_unlock(&diagnoser->lock);
    return stats;
}

static void add_step(struct diagnosis *diagnosis, struct diagnosis_step *step,
                     void (*take)(struct diagnosis *), size_t bytes)
{
    struct diagnoser *diagnoser = diagnosis->diagnoser;
    *step = (struct diagnosis_step){.take = take, .diagnosis = diagnosis, .bytes = bytes};
    pthread_mutex_lock(&diagnoser->lock);
    bool was_idle = diagnoser->taken == diagnoser->added;
    bool was_urgent = is_urgent(diagnoser);
    STAILQ_INSERT_TAIL(&diagnoser->steps, step, order);
    diagnoser->added++;
    diagnoser->waiting_bytes += bytes;
    bool wakes = was_idle || (!was_urgent && is_urgent(diagnoser));
    pthread_mutex_unlock(&diagnoser->lock);
    if (wakes)
        pthread_cond_signal(&diagnoser->has_work);
}

/* Counts the prompt as skipped if the answer is no. */
static bool admit(struct diagnoser *diagnoser, bool has_memory)
{
    pthread_mutex_lock(&diagnoser->lock);
    bool is_admitted = has_memory && diagnoser->waiting_bytes < MAX_WAITING_BYTES;
    if (!is_admitted)
        diagnoser->stats.skipped++;
    pthread_mutex_unlock(&diagnoser->lock);
    return is_admitted;
}

struct diagnosis *diagnosis_begin(struct diagnoser *diagnoser, struct record *record,
                                  struct lent_body body, struct text encoding)
{
    struct diagnosis *diagnosis = body.bytes.data ? malloc(sizeof(*diagnosis)) : NULL;
    if (!admit(diagnoser, diagnosis != NULL)) {
        free(diagnosis);
        return NULL;
    }
    *diagnosis =
        (struct diagnosis){.diagnoser = diagnoser, .record = record_retain(record), .body = body};
    /* Clipping is safe: every supported encoding has a shorter name, so a clipped one matches none.
     */
    diagnosis->encoding_len = text_clip(encoding, sizeof(diagnosis->encoding)).len;
    if (encoding.len)
        memcpy(diagnosis->encoding, encoding.data, diagnosis->encoding_len);
    add_step(diagnosis, &diagnosis->reading, read_prompt, body.bytes.len);
    return diagnosis;
}

void diagnosis_note_output(struct diagnosis *diagnosis, int64_t at_ns)
{
    if (diagnosis->output_ns)
        return;
    diagnosis->output_ns = at_ns;
    add_step(diagnosis, &diagnosis->remembering, remember_prompt, 0);
}

void diagnosis_end(struct diagnosis *diagnosis, struct reply_digest reply, struct content *content)
{
    diagnosis->reply = reply;
    diagnosis->content = *content;
    *content = (struct content){0};
    add_step(diagnosis, &diagnosis->ending, publish,
             diagnosis->record->bytes + content_bytes(&diagnosis->content));
}
