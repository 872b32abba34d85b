/* Usage: fill DIRECTORY REQUESTS
 *
 * Writes a new data directory of made-up requests, far faster than traffic could. They arrive over
 * the last 24 hours, and each has a session of its own, random ids and times to the nanosecond. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "../unit/dice.h"
#include "history/disk/block_file.h"
#include "history/disk/data_dir.h"
#include "io/clock.h"
#include "record/record_json.h"

enum {
    DAY_S = 86400,
    BLOCKS_PER_CHECKPOINT = 256,
};

static double uniform(struct dice *dice, double least, double most)
{
    return least + (most - least) * ((double)(dice_bits(dice) >> 11) + 0.5) / 0x1p53;
}

static void add_id(struct buf *line, const char *key, struct dice *dice, size_t bytes)
{
    uint64_t bits[] = {dice_bits(dice), dice_bits(dice)};
    buf_printf(line, "\"%s\":\"", key);
    buf_add_hex(line, (const uint8_t *)bits, bytes);
    buf_puts(line, "\",");
}

static void add_time(struct buf *line, const char *key, double seconds)
{
    buf_putc(line, '"');
    buf_puts(line, key);
    buf_puts(line, "\":");
    buf_add_seconds(line, (int64_t)(seconds * 1e9));
    buf_putc(line, ',');
}

static void add_stage(struct buf *line, const char *name, double start_s, double end_s)
{
    buf_putc(line, '{');
    add_time(line, "start_s", start_s);
    add_time(line, "end_s", end_s);
    buf_printf(line, "\"name\":\"%s\",\"source\":\"engine\"}", name);
}

/* With the keys of a real record. One request in fifty is cancelled, and one in twenty misses the
 * cache. */
static void write_line(struct buf *line, struct dice *dice, double arrival_s)
{
    size_t prompt = 64 + dice_below(dice, 8128), output = 2 + dice_below(dice, 1022);
    bool is_cancelled = dice_below(dice, 50) == 0, is_miss = dice_below(dice, 20) == 0;
    size_t cached = is_miss ? 0 : dice_below(dice, prompt) / 16 * 16;
    double queue_s = -log(uniform(dice, 0, 1)) / 20, ttft_s = queue_s + uniform(dice, 0.01, 0.4);
    double tpot_s = uniform(dice, 0.008, 0.03), latency_s = ttft_s + tpot_s * (double)(output - 1);

    buf_clear(line);
    buf_printf(line,
               "{\"actual_output_tokens\":%zu,%s,\"cached_tokens\":%zu,\"caller\":\"team-%zu\","
               "\"client_blocked_s\":0.0,\"concurrency\":%zu,",
               output,
               is_miss ? "\"cache_miss_at\":\"messages[0]\",\"cache_miss_bytes\":812,"
                         "\"cache_miss_offset\":37,\"cache_miss_reason\":\"system_changed\""
                       : "\"cache_miss_at\":null,\"cache_miss_bytes\":null,"
                         "\"cache_miss_offset\":null,\"cache_miss_reason\":\"none\"",
               cached, dice_below(dice, 30), 1 + dice_below(dice, 200));
    add_time(line, "decode_s", latency_s - ttft_s);
    buf_puts(line, "\"decode_source\":\"engine\",\"detail\":{");
    add_id(line, "server_span_id", dice, sizeof(struct span_id));
    buf_puts(line, "\"trace_flags\":1,\"method\":\"POST\",\"path\":\"/v1/chat/completions\","
                   "\"http_version\":\"1.1\",\"client_address\":\"127.0.0.1\",");
    add_time(line, "upload_s", uniform(dice, 2e-5, 2e-4));
    buf_puts(line, "\"provider\":\"openai\",\"n\":1,\"engine_url\":\"http://127.0.0.1:8000\","
                   "\"engine_host\":\"127.0.0.1\",\"engine_port\":8000,\"engine_status\":200,");
    add_id(line, "response_id", dice, 16);
    add_time(line, "max_stall_at_s", uniform(dice, ttft_s, latency_s));
    buf_printf(line,
               "\"choice_count\":1},\"effective_input_length\":%zu,\"error\":%s,"
               "\"error_type\":null,\"finish_reason\":%s,\"generated_nothing\":false,"
               "\"input_length\":%zu,\"instance\":\"replica-%zu\",\"kept\":null,",
               prompt - cached, is_cancelled ? "\"cancelled\"" : "null",
               is_cancelled ? "null" : "\"stop\"", prompt, dice_below(dice, 4));
    add_time(line, "latency_s", latency_s);
    buf_puts(line, "\"load_s\":null,");
    add_time(line, "max_stall_s", 3 * tpot_s);
    buf_printf(line,
               "\"missed_tokens\":%zu,\"model\":\"bench-%db-instruct\",\"outcome\":\"%s\","
               "\"output_chunks\":%zu,\"output_length\":%zu,\"phase\":null,",
               is_miss ? prompt / 2 : 0, 8 << dice_below(dice, 3),
               is_cancelled ? "cancelled" : "ok", output, output);
    add_time(line, "prefill_s", ttft_s - queue_s);
    buf_puts(line, "\"prefill_source\":\"engine\",\"previous_request_id\":null,");
    add_time(line, "queue_s", queue_s);
    buf_puts(line, "\"queue_source\":\"engine\",");
    add_id(line, "request_id", dice, 16);
    buf_puts(line, "\"request_type\":\"chat\",\"requested_output_tokens\":1024,"
                   "\"route\":\"/v1/chat/completions\",\"sampled\":true,\"schema\":1,");
    add_id(line, "session_id", dice, 16);
    add_id(line, "span_id", dice, sizeof(struct span_id));
    buf_puts(line, "\"status\":200,\"stream\":true,\"timeline\":[");
    add_stage(line, "queue", 0, queue_s);
    buf_putc(line, ',');
    add_stage(line, "prefill", queue_s, ttft_s);
    buf_putc(line, ',');
    add_stage(line, "decode", ttft_s, latency_s);
    buf_puts(line, "],");
    add_time(line, "tpot_s", tpot_s);
    add_id(line, "trace_id", dice, sizeof(struct trace_id));
    add_time(line, "trace_timestamp_s", arrival_s);
    add_time(line, "ttft_s", ttft_s);
    buf_puts(line, "\"turn_id\":0,\"user_agent\":\"OpenAI/Python 2.29.0\"}");
}

static void require(bool ok, const char *problem)
{
    if (ok)
        return;
    fprintf(stderr, "fill: %s\n", problem);
    exit(1);
}

static void store(struct block_file *file, struct block *block)
{
    size_t bytes;
    int64_t id = 0;
    require(block_file_pack(file, block, &bytes), file->database.problem);
    require(block_file_put(file, &block->head, &id), file->database.problem);
    if (id % BLOCKS_PER_CHECKPOINT == 0)
        require(database_checkpoint(&file->database, true), file->database.problem);
    block_clear(block);
}

int main(int argc, char **argv)
{
    size_t count = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    require(count > 0, "usage: fill DIRECTORY REQUESTS");
    struct data_dir_config config = {.path = argv[1], .max_bytes = GIB};
    struct data_dir *dir = data_dir_open(&config);
    char *path = dir ? data_dir_make_file(dir, HISTORY_FILE) : NULL;
    require(path != NULL, "cannot make the directory");
    struct block_file file = {0};
    require(block_file_open(&file, path, DATABASE_WRITTEN), file.database.problem);

    struct dice dice = {count};
    struct buf line = BUF(MIB), scratch = BUF(MIB);
    struct block block;
    block_init(&block);
    double first_s = seconds_of(clock_unix_ns()) - 60 - DAY_S; /* so that all have ended */
    for (size_t i = 0; i < count; i++) {
        struct summary_row row;
        write_line(&line, &dice, first_s + DAY_S * (double)i / (double)count);
        const char *problem = summary_row_parse(&row, buf_text(&line), &scratch);
        require(!problem, problem);
        struct record *record = record_new();
        require(record && !record_json_read(record, buf_text(&line)), "a line is no record");
        symptoms_of_record(&row.symptoms, record);
        block_add_line(&block, buf_text(&line), &row);
        record_release(record);
        if (block_entries(&block) == BLOCK_ENTRIES || i + 1 == count)
            store(&file, &block);
    }
    require(database_checkpoint(&file.database, true), file.database.problem);

    block_fini(&block);
    buf_fini(&line);
    buf_fini(&scratch);
    block_file_close(&file);
    data_dir_close(dir);
    free(path);
    return 0;
}
