#include "history/memory/recent.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/queue.h"

struct recent {
    size_t max_records;
    pthread_mutex_t lock;
    struct queue records;
    struct recent_stats stats;
};

struct recent *recent_new(size_t max_records)
{
    struct recent *recent = malloc(sizeof(*recent));
    if (recent)
        *recent = (struct recent){.max_records = max_records, .lock = PTHREAD_MUTEX_INITIALIZER};
    return recent;
}

void recent_free(struct recent *recent)
{
    if (!recent)
        return;
    while (recent->records.count)
        record_release(queue_pop(&recent->records));
    queue_fini(&recent->records);
    free(recent);
}

void recent_add(struct recent *recent, struct record *record)
{
    struct record *forgotten = NULL;
    pthread_mutex_lock(&recent->lock);
    if (recent->records.count == recent->max_records)
        forgotten = queue_pop(&recent->records);
    if (queue_push(&recent->records, record))
        record_retain(record);
    recent->stats.added++;
    pthread_mutex_unlock(&recent->lock);
    record_release(forgotten);
}

void recent_replace(struct recent *recent, const struct record *record, struct record *amended)
{
    struct record *replaced = NULL;
    pthread_mutex_lock(&recent->lock);
    for (size_t i = recent->records.count; !replaced && i-- > 0;) {
        if (queue_at(&recent->records, i) == record) {
            replaced = queue_at(&recent->records, i);
            queue_replace(&recent->records, i, record_retain(amended));
            recent->stats.replaced++;
        }
    }
    pthread_mutex_unlock(&recent->lock);
    record_release(replaced);
}

struct record **recent_list(struct recent *recent, size_t *count)
{
    struct record **records = reallocarray(NULL, recent->max_records, sizeof(void *));
    pthread_mutex_lock(&recent->lock);
    *count = records ? recent->records.count : 0;
    for (size_t i = 0; i < *count; i++)
        records[i] = record_retain(queue_at(&recent->records, i));
    pthread_mutex_unlock(&recent->lock);
    return records;
}

struct recent_stats recent_stats(struct recent *recent)
{
    pthread_mutex_lock(&recent->lock);
    struct recent_stats stats = recent->stats;
    pthread_mutex_unlock(&recent->lock);
    return stats;
}
