/* A line of the journal is a mark for each sink, and then a record. A mark is overwritten once its
 * sink has the request. Two files take turns, so that each is soon all done, and can be emptied. */
#include "journal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

#include "history/log/logged_spans.h"
#include "io/condition.h"
#include "io/log.h"
#include "record/record_json.h"
#include "record/spans.h"

enum {
    MAX_ENTRIES = 65536
};

enum sink {
    SINK_LOG,
    SINK_EXPORT,
    SINK_COUNT,
};

static const char owed_marks[SINK_COUNT] = {'L', 'E'}, done_mark = '-';
static const char *const file_names[] = {"journal.0", "journal.1"};

static const int64_t tick_ns = 100 * MILLISECOND_NS;
/* Long enough that most requests are never written, when the engine sends spans twice a second. */
static const int64_t write_after_ns = 700 * MILLISECOND_NS;

struct journal_file {
    const char *name;
    int fd; /* -1 until it is needed */
    size_t bytes;
    size_t entries; /* that are not yet done */
};

struct journal_entry {
    struct journal *journal;
    struct record *record;
    bool is_owed[SINK_COUNT];
    atomic_bool is_settled;
    int64_t positions[SINK_COUNT]; /* once settled: a sink has it when it has come this far */
    struct journal_file *file;     /* NULL until it is written */
    size_t offset;
    TAILQ_ENTRY(journal_entry) order;
};

TAILQ_HEAD(entry_list, journal_entry);

struct journal {
    struct data_dir *dir;
    struct journal_sinks sinks;
    pthread_t thread;
    atomic_size_t entry_count;

    /* Only the thread uses these, once it has started. */
    struct entry_list entries;
    struct journal_file files[2];
    size_t newer; /* the file that is added to */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct entry_list added;
    bool is_stopping;
};

static struct journal_entry *entry_new(struct journal *journal, struct record *record)
{
    bool is_logged = journal->sinks.log, is_exported = journal->sinks.backlog && record->kept;
    if ((!is_logged && !is_exported) || journal->entry_count >= MAX_ENTRIES)
        return NULL;
    struct journal_entry *entry = malloc(sizeof(*entry));
    if (entry)
        *entry = (struct journal_entry){.journal = journal,
                                        .record = record_retain(record),
                                        .is_owed = {is_logged, is_exported}};
    return entry;
}

struct journal_entry *journal_add(struct journal *journal, struct record *record)
{
    struct journal_entry *entry = journal ? entry_new(journal, record) : NULL;
    if (!entry)
        return NULL;
    pthread_mutex_lock(&journal->lock);
    TAILQ_INSERT_TAIL(&journal->added, entry, order);
    if (journal->entry_count++ == 0)
        pthread_cond_signal(&journal->changed);
    pthread_mutex_unlock(&journal->lock);
    return entry;
}

void journal_settle(struct journal_entry *entry)
{
    if (!entry)
        return;
    struct journal_sinks sinks = entry->journal->sinks;
    if (sinks.log)
        entry->positions[SINK_LOG] = request_log_progress(sinks.log).added;
    if (sinks.backlog)
        entry->positions[SINK_EXPORT] = backlog_extent(sinks.backlog, SPAN_LANE_OWN).end;
    entry->is_settled = true;
}

static void remove_entry(struct journal *journal, struct journal_entry *entry)
{
    if (entry->file)
        entry->file->entries--;
    TAILQ_REMOVE(&journal->entries, entry, order);
    journal->entry_count--;
    record_release(entry->record);
    free(entry);
}

static void write_marks(char marks[SINK_COUNT], const struct journal_entry *entry)
{
    for (enum sink sink = 0; sink < SINK_COUNT; sink++)
        marks[sink] = (char)(entry->is_owed[sink] ? owed_marks[sink] : done_mark);
}

/* False once it is owed to neither sink. */
static bool update_marks(struct journal_entry *entry, const int64_t reached[SINK_COUNT])
{
    bool has_changed = false;
    for (enum sink sink = 0; sink < SINK_COUNT && entry->is_settled; sink++) {
        if (entry->is_owed[sink] && reached[sink] >= entry->positions[sink]) {
            entry->is_owed[sink] = false;
            has_changed = true;
        }
    }
    if (has_changed && entry->file) {
        char marks[SINK_COUNT];
        write_marks(marks, entry);
        /* If this fails, a crash can only repeat the request. */
        (void)!pwrite(entry->file->fd, marks, sizeof(marks), (off_t)entry->offset);
    }
    return entry->is_owed[SINK_LOG] || entry->is_owed[SINK_EXPORT];
}

static void remove_done(struct journal *journal)
{
    int64_t reached[SINK_COUNT] = {0};
    if (journal->sinks.log)
        reached[SINK_LOG] = request_log_progress(journal->sinks.log).finished;
    if (journal->sinks.backlog)
        reached[SINK_EXPORT] = backlog_safe_end(journal->sinks.backlog, SPAN_LANE_OWN);
    for (struct journal_entry *entry = TAILQ_FIRST(&journal->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, order);
        if (!update_marks(entry, reached))
            remove_entry(journal, entry);
    }
    for (size_t i = 0; i < ARRAY_COUNT(journal->files); i++) {
        struct journal_file *file = &journal->files[i];
        if (!file->entries && file->bytes && ftruncate(file->fd, 0) == 0)
            file->bytes = 0;
    }
}

static bool open_file(struct journal *journal, struct journal_file *file, int flags)
{
    if (file->fd < 0)
        file->fd = data_dir_open_file(data_dir_config(journal->dir)->path, file->name, flags);
    return file->fd >= 0;
}

/* What a failed write leaves is overwritten by the next. */
static bool write_entry(struct journal *journal, struct journal_entry *entry, struct buf *line)
{
    struct journal_file *file = &journal->files[journal->newer];
    char marks[SINK_COUNT];
    write_marks(marks, entry);
    buf_clear(line);
    buf_add(line, (struct text){marks, sizeof(marks)});
    record_json_write(line, entry->record);
    buf_putc(line, '\n');
    size_t room_bytes = data_dir_allowance(journal->dir, DATA_JOURNAL) / 2;
    if (line->error || file->bytes + line->len > room_bytes)
        return false;
    if (!open_file(journal, file, O_RDWR | O_CREAT))
        return false;
    if (pwrite(file->fd, line->data, line->len, (off_t)file->bytes) != (ssize_t)line->len)
        return false;
    entry->file = file;
    entry->offset = file->bytes;
    file->bytes += line->len;
    file->entries++;
    return true;
}

/* A failure is not logged: history is on the same disk, and says so. */
static void write_due(struct journal *journal)
{
    struct buf line = BUF(MAX_RECORD_JSON_BYTES);
    int64_t ended_by_ns = clock_now_ns() - write_after_ns;
    if (!journal->files[!journal->newer].bytes)
        journal->newer = !journal->newer;
    struct journal_entry *entry;
    TAILQ_FOREACH(entry, &journal->entries, order) {
        if (entry->file || entry->record->end_ns > ended_by_ns)
            continue;
        if (!write_entry(journal, entry, &line))
            break;
    }
    buf_fini(&line);
    data_dir_account(journal->dir, DATA_JOURNAL, journal->files[0].bytes + journal->files[1].bytes);
}

/* The sinks flush for themselves at a stop, and say what they lose. */
static void remove_all(struct journal *journal)
{
    for (struct journal_entry *entry = TAILQ_FIRST(&journal->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, order);
        remove_entry(journal, entry);
    }
    remove_done(journal);
    for (size_t i = 0; i < ARRAY_COUNT(journal->files); i++) {
        if (journal->files[i].fd >= 0)
            close(journal->files[i].fd);
    }
}

static void *run(void *argument)
{
    struct journal *journal = argument;
    pthread_setname_np(pthread_self(), "journal");
    for (bool is_last = false; !is_last;) {
        remove_done(journal);
        write_due(journal);
        pthread_mutex_lock(&journal->lock);
        while (!journal->entry_count && !journal->is_stopping)
            pthread_cond_wait(&journal->changed, &journal->lock);
        if (!journal->is_stopping)
            condition_wait_until(&journal->changed, &journal->lock, clock_now_ns() + tick_ns);
        TAILQ_CONCAT(&journal->entries, &journal->added, order);
        is_last = journal->is_stopping;
        pthread_mutex_unlock(&journal->lock);
    }
    remove_all(journal);
    return NULL;
}

static void hand_on(struct journal_entry *entry, const struct logged_spans *logged)
{
    struct journal_sinks sinks = entry->journal->sinks;
    struct record *record = entry->record;
    /* The crash may have come between the line and its mark. */
    if (entry->is_owed[SINK_LOG] && !logged_spans_have(logged, &record->engine_span_id))
        request_log_add(sinks.log, record);
    if (entry->is_owed[SINK_EXPORT]) {
        struct span_group *spans =
            span_group_of_record(record, &(struct content){0}, spans_count(record));
        if (spans)
            backlog_add(sinks.backlog, spans, 0);
        span_group_release(spans);
    }
    journal_settle(entry);
}

static bool is_expired(const struct journal *journal, const struct record *record)
{
    int64_t retention_ns = data_dir_config(journal->dir)->retention_ns;
    return retention_ns &&
           clock_unix_ns() - (record->end_ns + record->unix_offset_ns) > retention_ns;
}

/* NULL if the line is done, or was cut short. */
static struct journal_entry *read_entry(struct journal *journal, struct text line)
{
    struct journal_entry *entry = NULL;
    struct record *record = line.len > SINK_COUNT ? record_new_unpooled() : NULL;
    if (record && !record_json_read(record, text_after(line, SINK_COUNT)) &&
        !is_expired(journal, record))
        entry = entry_new(journal, record);
    record_release(record);
    for (enum sink sink = 0; entry && sink < SINK_COUNT; sink++)
        entry->is_owed[sink] &= line.data[sink] == owed_marks[sink];
    return entry;
}

/* The entries stay where they are in the file, in case this run crashes too. */
static void read_file(struct journal *journal, struct journal_file *file)
{
    struct stat about;
    struct buf bytes = BUF(GIB);
    if (!open_file(journal, file, O_RDWR) || fstat(file->fd, &about) != 0)
        return;
    if (buf_reserve(&bytes, (size_t)about.st_size) &&
        pread(file->fd, bytes.data, (size_t)about.st_size, 0) == about.st_size)
        bytes.len = (size_t)about.st_size;
    for (struct text rest = buf_text(&bytes); rest.len;) {
        struct text line = text_split(&rest, '\n');
        struct journal_entry *entry = rest.data ? read_entry(journal, line) : NULL;
        if (entry) {
            entry->file = file;
            entry->offset = file->bytes;
            file->entries++;
            journal->entry_count++;
            TAILQ_INSERT_TAIL(&journal->entries, entry, order);
        }
        if (rest.data)
            file->bytes += line.len + 1;
    }
    buf_fini(&bytes);
}

static void recover(struct journal *journal)
{
    for (size_t i = 0; i < ARRAY_COUNT(journal->files); i++) {
        journal->files[i] = (struct journal_file){.name = file_names[i], .fd = -1};
        read_file(journal, &journal->files[i]);
    }
    if (!journal->entry_count)
        return;
    size_t count = 0;
    struct logged_spans logged = logged_spans_read(journal->sinks.log_path);
    struct journal_entry *entry;
    TAILQ_FOREACH(entry, &journal->entries, order) {
        count += entry->is_owed[SINK_LOG] || entry->is_owed[SINK_EXPORT];
        hand_on(entry, &logged);
    }
    logged_spans_fini(&logged);
    if (count)
        log_line("handing on %zu request%s that an earlier run had yet to log or export", count,
                 count == 1 ? "" : "s");
}

struct journal *journal_start(struct data_dir *dir, struct journal_sinks sinks)
{
    struct journal *journal = malloc(sizeof(*journal));
    if (!journal)
        return NULL;
    *journal = (struct journal){.dir = dir, .sinks = sinks, .lock = PTHREAD_MUTEX_INITIALIZER};
    condition_init(&journal->changed);
    TAILQ_INIT(&journal->entries);
    TAILQ_INIT(&journal->added);
    recover(journal);
    if (pthread_create(&journal->thread, NULL, run, journal) == 0)
        return journal;
    remove_all(journal);
    free(journal);
    return NULL;
}

bool journal_stop(struct journal *journal, int64_t deadline_ns)
{
    if (!journal)
        return true;
    pthread_mutex_lock(&journal->lock);
    journal->is_stopping = true;
    pthread_cond_signal(&journal->changed);
    pthread_mutex_unlock(&journal->lock);
    if (!thread_join_until(journal->thread, deadline_ns))
        return false;
    free(journal);
    return true;
}
