#include "history/memory/recent.h"

#include <pthread.h>
#include <stdlib.h>

#include "io/clock.h"

struct recent_entry {
    struct record *record;
    int64_t added_at_uptime_ns;
};

struct recent {
    size_t max_records;
    pthread_mutex_t lock;
    struct recent_stats stats;
    size_t first, count;
    struct recent_entry ring[];
};

struct recent *recent_new(size_t max_records)
{
    struct recent *recent = malloc(sizeof(*recent) + max_records * sizeof(*recent->ring));
    if (recent)
        *recent = (struct recent){.max_records = max_records, .lock = PTHREAD_MUTEX_INITIALIZER};
    return recent;
}

/* The oldest is at 0. */
static struct recent_entry *entry_at(struct recent *recent, size_t position)
{
    return &recent->ring[(recent->first + position) % recent->max_records];
}

static struct record *take_oldest(struct recent *recent)
{
    struct record *record = entry_at(recent, 0)->record;
    recent->first = (recent->first + 1) % recent->max_records;
    recent->count--;
    return record;
}

void recent_free(struct recent *recent)
{
    while (recent && recent->count)
        record_release(take_oldest(recent));
    free(recent);
}

void recent_add(struct recent *recent, struct record *record)
{
    struct recent_entry entry = {record_retain(record), clock_uptime_ns()};
    struct record *forgotten = NULL;
    pthread_mutex_lock(&recent->lock);
    if (recent->count == recent->max_records)
        forgotten = take_oldest(recent);
    *entry_at(recent, recent->count++) = entry;
    recent->stats.added++;
    pthread_mutex_unlock(&recent->lock);
    record_release(forgotten);
}

void recent_replace(struct recent *recent, const struct record *record, struct record *amended)
{
    struct record *replaced = NULL;
    pthread_mutex_lock(&recent->lock);
    for (size_t i = recent->count; !replaced && i-- > 0;) {
        struct recent_entry *entry = entry_at(recent, i);
        if (entry->record == record) {
            replaced = entry->record;
            entry->record = record_retain(amended);
            recent->stats.replaced++;
        }
    }
    pthread_mutex_unlock(&recent->lock);
    record_release(replaced);
}

/* It locks for each record, so that a request never waits for many to be freed. */
void recent_expire(struct recent *recent, int64_t added_by_uptime_ns)
{
    for (;;) {
        struct record *expired = NULL;
        pthread_mutex_lock(&recent->lock);
        if (recent->count && entry_at(recent, 0)->added_at_uptime_ns <= added_by_uptime_ns)
            expired = take_oldest(recent);
        pthread_mutex_unlock(&recent->lock);
        if (!expired)
            return;
        record_release(expired);
    }
}

struct record **recent_list(struct recent *recent, size_t limit, size_t *count)
{
    if (limit > recent->max_records)
        limit = recent->max_records;
    struct record **records = reallocarray(NULL, limit, sizeof(void *));
    *count = 0;
    if (!records)
        return NULL;
    pthread_mutex_lock(&recent->lock);
    *count = recent->count < limit ? recent->count : limit;
    for (size_t i = 0; i < *count; i++)
        records[i] = record_retain(entry_at(recent, recent->count - *count + i)->record);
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
