#include "io/log.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "io/condition.h"
#include "io/write.h"

enum {
    QUEUE_BYTES = 64 * KIB,
    WRAP_INDENT = 4,
};

static struct {
    bool has_writer;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t dropped_lines;
    size_t len;
    char bytes[QUEUE_BYTES]; /* whole lines; each stays until it has been written */
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void enqueue(struct text line)
{
    pthread_mutex_lock(&queue.lock);
    if (line.len <= QUEUE_BYTES - queue.len) {
        memcpy(queue.bytes + queue.len, line.data, line.len);
        queue.len += line.len;
    } else {
        queue.dropped_lines++;
    }
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
}

static void submit(struct text lines)
{
    if (queue.has_writer)
        enqueue(lines);
    else
        write_all(STDERR_FILENO, lines);
}

static void add_message(struct buf *lines, struct text text, int column)
{
    if (isatty(STDERR_FILENO))
        screen_add_wrapped(lines, text, column, WRAP_INDENT);
    else
        screen_add_text(lines, text, INT_MAX);
}

/* Needs no memory. The line ends with a NUL, which becomes its line feed. */
static void submit_as_ascii(char *line)
{
    size_t len = 0;
    for (; line[len]; len++) {
        if (line[len] < ' ' || line[len] > '~')
            line[len] = '?';
    }
    line[len++] = '\n';
    submit((struct text){line, len});
}

void log_line(const char *format, ...)
{
    char line[PIPE_BUF] = "tracecar: ";
    size_t len = strlen(line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + len, sizeof(line) - len, format, arguments);
    va_end(arguments);

    int saved_errno = errno;
    struct buf lines = BUF(QUEUE_BYTES);
    add_message(&lines, text_of(line), 0);
    buf_putc(&lines, '\n');
    if (lines.error)
        submit_as_ascii(line);
    else
        submit(buf_text(&lines));
    buf_fini(&lines);
    errno = saved_errno;
}

/* Returns the columns that it took. */
static int add_label(struct buf *lines, enum style style, const char *label)
{
    buf_printf(lines, "tracecar: %s%s:%s", screen_style(STDERR_FILENO, style), label,
               screen_style(STDERR_FILENO, STYLE_PLAIN));
    return (int)(strlen("tracecar: :") + strlen(label));
}

static void submit_and_free(struct buf *lines)
{
    buf_putc(lines, '\n');
    if (!lines->error)
        submit(buf_text(lines));
    buf_fini(lines);
}

void log_notice(enum style style, const char *label, struct text text)
{
    struct buf lines = BUF(QUEUE_BYTES);
    int column = add_label(&lines, style, label) + 1;
    buf_putc(&lines, ' ');
    add_message(&lines, text, column);
    submit_and_free(&lines);
}

void log_command(const char *label, struct text command)
{
    struct buf lines = BUF(QUEUE_BYTES);
    add_label(&lines, STYLE_BOLD, label);
    if (isatty(STDERR_FILENO))
        buf_printf(&lines, "\n%*s", WRAP_INDENT, "");
    else
        buf_putc(&lines, ' ');
    screen_add_text(&lines, command, INT_MAX);
    submit_and_free(&lines);
}

/* Called with the lock held, which it gives up while it writes. Each line has a write of its own,
 * so that another process's output cannot land inside it. */
static void write_first_line(void)
{
    struct text rest = {queue.bytes, queue.len};
    size_t len = text_split(&rest, '\n').len + 1;
    pthread_mutex_unlock(&queue.lock);
    write_all(STDERR_FILENO, (struct text){queue.bytes, len});
    pthread_mutex_lock(&queue.lock);
    queue.len -= len;
    memmove(queue.bytes, queue.bytes + len, queue.len);

    if (!queue.len && queue.dropped_lines) {
        queue.len = (size_t)snprintf(queue.bytes, QUEUE_BYTES,
                                     "tracecar: %zu messages were dropped while standard error "
                                     "was blocked\n",
                                     queue.dropped_lines);
        queue.dropped_lines = 0;
    }
    pthread_cond_broadcast(&queue.changed);
}

static void *run_writer(void *unused)
{
    pthread_setname_np(pthread_self(), "messages");
    pthread_mutex_lock(&queue.lock);
    for (;;) {
        if (queue.len)
            write_first_line();
        else
            pthread_cond_wait(&queue.changed, &queue.lock);
    }
    return unused;
}

static void forget_writer(void)
{
    queue.has_writer = false;
}

void log_start_writer(void)
{
    pthread_t thread;
    sigset_t all, before;
    condition_init(&queue.changed);
    pthread_atfork(NULL, NULL, forget_writer); /* a child process has no such thread */

    /* The thread starts before the program has chosen which signals to take. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    queue.has_writer = pthread_create(&thread, NULL, run_writer, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (queue.has_writer)
        pthread_detach(thread);
}

void log_flush(void)
{
    int64_t deadline_ns = clock_now_ns() + SECOND_NS;
    pthread_mutex_lock(&queue.lock);
    while (queue.len && condition_wait_until(&queue.changed, &queue.lock, deadline_ns))
        continue;
    pthread_mutex_unlock(&queue.lock);
}
