/* Usage: lookup CONVERSATIONS
 *
 * Remembers that many conversations under one system prompt, then continues 1,000 of them. Prints
 * the CPU microseconds for each of those turns, and for a 100 KB prompt that is all new. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "../unit/dice.h"
#include "cache/prompts.h"

enum {
    TURNS = 1000,
    UNSEEN_PROMPTS = 100,
    LINE_BYTES = 80,
};

static void add_message(struct buf *body, const char *role, uint64_t seed, size_t bytes)
{
    struct dice dice = {seed};
    buf_printf(body, "{\"role\":\"%s\",\"content\":\"", role);
    for (size_t line = 0; line < bytes / LINE_BYTES; line++)
        buf_printf(
            body, "Order %zu left the warehouse late; the log says status=\\\"retry\\\" at %zu.\\n",
            dice_below(&dice, 100000), dice_below(&dice, 100000));
    buf_puts(body, "\"},");
}

static void write_chat(struct buf *body, size_t conversation, size_t messages)
{
    buf_clear(body);
    buf_puts(body, "{\"model\":\"m\",\"messages\":[");
    add_message(body, "system", UINT64_MAX, 4000);
    for (size_t i = 0; i < messages; i++)
        add_message(body, i % 2 ? "assistant" : "user", conversation << 16 | i, 1000);
    body->len--;
    buf_puts(body, "]}");
}

static double cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static double send_chat(struct prompts *prompts, const struct buf *body, bool continues_its_own)
{
    static int64_t now_ns;
    struct record *record = record_new();
    record->dispatch_ns = ++now_ns;
    double start_us = cpu_us();
    struct tracked_prompt *tracked = prompts_open(prompts, record, buf_text(body));
    if (!tracked || tracked->predecessor.overlap.extends != continues_its_own) {
        fputs("lookup: a prompt got the wrong predecessor\n", stderr);
        exit(1);
    }
    prompts_remember(prompts, tracked, now_ns);
    prompts_close(prompts, tracked, record, (struct reply_digest){0});
    double used_us = cpu_us() - start_us;
    record_release(record);
    return used_us;
}

int main(int argc, char **argv)
{
    size_t count = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    if (count < TURNS) {
        fprintf(stderr, "Usage: lookup CONVERSATIONS, at least %d\n", TURNS);
        return 2;
    }
    struct prompts *prompts = prompts_new(64 * (size_t)MIB);
    struct buf body = BUF(MIB);
    double turns_us = 0, unseen_us = 0;
    for (size_t i = 0; i < count; i++) {
        write_chat(&body, i, 5);
        send_chat(prompts, &body, false);
    }
    for (size_t i = 0; i < TURNS; i++) {
        /* 7919 is a prime, so no conversation comes twice. */
        write_chat(&body, i * 7919 % count, 7);
        turns_us += send_chat(prompts, &body, true);
    }
    for (size_t i = 0; i < UNSEEN_PROMPTS; i++) {
        write_chat(&body, count + i, 99);
        unseen_us += send_chat(prompts, &body, false);
    }
    printf("%.2f %.2f\n", turns_us / TURNS, unseen_us / UNSEEN_PROMPTS);
    buf_fini(&body);
    prompts_free(prompts);
    return 0;
}
