/* The files of a data directory against a plain list of what was put in, on a clock of our own. */
#include <assert.h>
#include <ftw.h>
#include <stdio.h>

#include "analysis/summary/row_bytes.h"
#include "history/disk/archive_source.h"
#include "history/disk/batch.h"
#include "history/history.h"
#include "unit.h"

enum {
    MAX_REQUESTS = 20000,
    MAX_BATCH = 700,
    TRACES = 150,
};

static struct dice dice = {17};

struct request {
    struct record *record;
    bool is_deleted;
};

static struct rig {
    char path[32];
    struct data_dir_config config;
    struct block_writer writer;
    struct history *history;
    double now_s; /* the wall clock */
    struct age_clock clock;

    struct request requests[MAX_REQUESTS];
    size_t count;
    size_t engine_spans[TRACES];

    struct archive_change changes[MAX_BATCH];
    struct deletion deletions[MAX_BATCH];
    struct batch batch;
} rig;

static int set_up(void **state UNUSED)
{
    char problem[512];
    rig = (struct rig){.path = "/tmp/tracecar-test-XXXXXX", .now_s = 1.8e9};
    rig.config = (struct data_dir_config){.path = mkdtemp(rig.path), .max_bytes = GIB};
    rig.writer.dir = data_dir_open(&rig.config);
    age_clock_start_run(&rig.clock, (int64_t)(rig.now_s * 1e9));
    rig.history = history_new();
    /* It is opened before there is a file to read. */
    return !history_add(rig.history, archive_source_open(rig.path, problem, sizeof(problem)));
}

static int remove_file(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                       struct FTW *place UNUSED)
{
    return remove(path);
}

static int tear_down(void **state UNUSED)
{
    history_free(rig.history);
    block_writer_close(&rig.writer);
    data_dir_close(rig.writer.dir);
    for (size_t i = 0; i < rig.count; i++)
        record_release(rig.requests[i].record);
    return nftw(rig.path, remove_file, 4, FTW_DEPTH);
}

static struct trace_id trace_of(size_t number)
{
    return (struct trace_id){{1, (uint8_t)number}};
}

static struct text name(struct record *record, const char *kind, size_t number)
{
    char text[32];
    snprintf(text, sizeof(text), "%s%zu", kind, number);
    return record_keep(record, text_of(text));
}

static void add_request(void)
{
    struct record *record = record_new();
    uint64_t ids[] = {dice_bits(&dice), dice_bits(&dice)};
    memcpy(&record->engine_span_id, &ids[0], sizeof(ids[0]));
    memcpy(&record->server_span_id, &ids[1], sizeof(ids[1]));
    record->trace_id = trace_of(dice_below(&dice, TRACES));
    record->type = REQUEST_CHAT;
    record->request_id = name(record, "r", rig.count / 2);
    record->session_id = dice_below(&dice, 2) ? name(record, "s", dice_below(&dice, 9)) : NO_TEXT;
    record->outcome = dice_below(&dice, OUTCOME_COUNT);
    record->kept = dice_below(&dice, 4);
    record->timeline.start_ns = record->arrival_ns = 1;
    record->end_ns = 2 + (int64_t)dice_below(&dice, 20 * SECOND_NS);
    record->unix_offset_ns =
        (int64_t)(rig.now_s * 1e9) - record->end_ns - (int64_t)dice_below(&dice, SECOND_NS);
    struct content content = {.input_messages = strdup("[]")};
    rig.changes[rig.batch.change_count++] = (struct archive_change){
        record_retain(record), record->kept ? span_group_of_record(record, &content, 2) : NULL,
        false};
    content_fini(&content);
    rig.requests[rig.count++].record = record;
}

static void add_engine_span(void)
{
    size_t trace = dice_below(&dice, TRACES);
    struct engine_span span = {trace_of(trace), .body = TEXT("{}")};
    rig.changes[rig.batch.change_count++] =
        (struct archive_change){.spans = span_group_of_engine_span(&span)};
    rig.engine_spans[trace]++;
}

static void amend_request(void)
{
    assert(rig.count);
    struct request *request = &rig.requests[rig.count - 1 - dice_below(&dice, 500) % rig.count];
    struct record *amended = record_copy(request->record);
    amended->tokens.output = (int64_t)dice_below(&dice, 1000);
    rig.changes[rig.batch.change_count++] =
        (struct archive_change){record_retain(amended), NULL, true};
    record_release(request->record);
    request->record = amended;
}

static void delete_trace(void)
{
    size_t trace = dice_below(&dice, TRACES);
    rig.deletions[rig.batch.deletion_count++] =
        (struct deletion){trace_of(trace), rig.batch.change_count};
    rig.engine_spans[trace] = 0;
    for (size_t i = 0; i < rig.count; i++)
        rig.requests[i].is_deleted |= rig.requests[i].record->trace_id.bytes[1] == trace;
}

static void pass_time(double seconds)
{
    rig.now_s += seconds;
    age_clock_advance(&rig.clock, (int64_t)(seconds * 1e9), (int64_t)(rig.now_s * 1e9));
}

static void write_batch(double seconds_to_next)
{
    struct expiry expiry = age_clock_expiry(&rig.clock, rig.config.retention_ns);
    rig.batch.stamp_ns = rig.clock.now_ns;
    rig.batch.changes = rig.changes;
    rig.batch.deletions = rig.deletions;
    assert_true(block_writer_prepare(&rig.writer));
    assert_true(batch_write(&rig.batch, &rig.writer, rig.now_s));
    assert_true(block_writer_enforce_limits(&rig.writer, &expiry));
    for (size_t i = 0; i < rig.batch.change_count; i++) {
        record_release(rig.changes[i].record);
        span_group_release(rig.changes[i].spans);
    }
    rig.batch = (struct batch){0};
    pass_time(seconds_to_next);
}

static struct filter any_filter(void)
{
    assert(rig.count);
    const struct record *record = rig.requests[dice_below(&dice, rig.count)].record;
    struct filter filter = FILTER_ALL;
    double *times[] = {&filter.since_s, &filter.until_s, &filter.ended_since_s};
    for (size_t i = dice_below(&dice, 3); i > 0; i--) {
        size_t choice = dice_below(&dice, 10);
        if (choice < ARRAY_COUNT(times))
            *times[choice] = block_arrival_s(record);
        else if (choice == 3)
            filter.request_id = record->request_id;
        else if (choice == 4)
            filter.trace_id = record->trace_id;
        else if (choice == 5)
            filter.span_id = dice_below(&dice, 2) ? record->engine_span_id : record->server_span_id;
        else if (choice == 6)
            filter.labels[LABEL_SESSION] = record->session_id;
        else if (choice == 7)
            filter.outcome = record->outcome;
        else
            *(choice == 8 ? &filter.search : &filter.any_id) = record->request_id;
    }
    return filter;
}

static bool sum_row(void *sum, const struct summary_row *row)
{
    *(double *)sum += 1e6 + fmax(row->values[MEASURE_OUTPUT_TOKENS], -1);
    return true;
}

static int newest_first(const void *a, const void *b)
{
    const struct record *first = *(struct record *const *)a, *second = *(struct record *const *)b;
    return first->end_ns + first->unix_offset_ns < second->end_ns + second->unix_offset_ns ? 1 : -1;
}

static void check_question(const struct filter *filter, size_t limit)
{
    static const struct record *passed[MAX_REQUESTS];
    struct queue found = {0};
    size_t count = 0;
    double sum = 0, expected_sum = 0;
    for (size_t i = 0; i < rig.count; i++) {
        if (filter_passes_record(filter, passed[count] = rig.requests[i].record))
            expected_sum += 1e6 + (double)passed[count++]->tokens.output;
    }
    assert_true(history_rows(rig.history, filter, sum_row, &sum) && sum == expected_sum);
    assert_true(history_records(rig.history, filter, limit, &found));
    assert_int_equal(found.count, count < limit ? count : limit);
    qsort(passed, count, sizeof(void *), newest_first);
    for (size_t i = 0; i < found.count; i++) {
        const struct record *record = queue_at(&found, i);
        assert_memory_equal(&record->engine_span_id, &passed[i]->engine_span_id, 8);
        assert_int_equal(record->tokens.output, passed[i]->tokens.output);
    }
    record_release_all(&found);
}

static void check_trace(size_t number)
{
    struct kept_trace trace = {0};
    struct trace_id id = trace_of(number);
    size_t groups = rig.engine_spans[number], contents = 0;
    for (size_t i = 0; i < rig.count; i++) {
        const struct request *request = &rig.requests[i];
        if (request->record->trace_id.bytes[1] == number && !request->is_deleted) {
            groups++;
            contents += request->record->kept;
        }
    }
    assert_true(history_trace(rig.history, &id, &trace));
    assert_int_equal(trace.groups.count, groups);
    for (size_t i = 0; i < groups; i++)
        contents -=
            ((struct span_group *)queue_at(&trace.groups, i))->content.input_messages != NULL;
    assert_int_equal(contents, 0);
    span_groups_release(&trace.groups);
}

static struct extent extent_now(void)
{
    struct extent extent = {0};
    assert_true(history_extent(rig.history, &extent));
    return extent;
}

TEST(any_history_gives_the_answers_of_a_plain_list)
{
    assert_int_equal(extent_now().requests, 0);
    add_request();
    for (int round = 0; round < 80; round++) {
        for (size_t left = dice_below(&dice, round % 12 ? 40 : MAX_BATCH - 1); left; left--) {
            size_t choice = dice_below(&dice, 100);
            if (choice < 70)
                add_request();
            else if (choice < 84)
                add_engine_span();
            else if (choice < 98)
                amend_request();
            else
                delete_trace();
        }
        write_batch(0.3);
        assert_int_equal(extent_now().requests, rig.count);
        for (int question = 0; question < 4; question++) {
            struct filter filter = any_filter();
            check_question(&filter, 1 + dice_below(&dice, 60));
            check_trace(dice_below(&dice, TRACES));
        }
    }
}

static void add_steadily(size_t batches, size_t each, double seconds_between)
{
    while (batches--) {
        for (size_t i = 0; i < each; i++)
            add_request();
        write_batch(seconds_between);
        assert_in_range(block_writer_bytes(&rig.writer), 0,
                        data_dir_allowance(rig.writer.dir, DATA_HISTORY));
    }
}

struct interrupted_question {
    size_t visits;
    size_t checkpoints;
    unsigned char met[MAX_REQUESTS];
};

/* Writes, and so merges, while the question is under way. */
static bool meet_and_write(struct interrupted_question *question, double arrival_s)
{
    for (size_t i = 0; i < rig.count; i++)
        question->met[i] += block_arrival_s(rig.requests[i].record) == arrival_s;
    if (question->visits++ % 40 == 0 && rig.count < MAX_REQUESTS - 40) {
        add_steadily(1, 1 + dice_below(&dice, 40), 30);
        question->checkpoints += database_checkpoint(&rig.writer.file.database, false);
    }
    return true;
}

static bool meet_row(void *question, const struct summary_row *row)
{
    return meet_and_write(question, row->arrival_s);
}

static bool meet_record(void *question, struct record *record)
{
    return meet_and_write(question, block_arrival_s(record));
}

TEST(a_question_meets_each_request_once_and_lets_the_writer_empty_its_log)
{
    char problem[512];
    struct source *source = archive_source_open(rig.path, problem, sizeof(problem));
    add_steadily(3, 200, 30);
    for (int round = 0; round < 4; round++) {
        static struct interrupted_question question;
        add_steadily(5, 20, 30);
        size_t count = rig.count;
        question = (struct interrupted_question){0};
        if (round % 2)
            assert_true(source->methods->rows(source, &FILTER_ALL, meet_row, &question));
        else
            assert_true(
                source->methods->records(source, &FILTER_ALL, SIZE_MAX, meet_record, &question));
        for (size_t i = 0; i < rig.count; i++)
            assert_in_range(question.met[i], i < count, 1);
        assert_true(question.checkpoints > 0);
    }
    source->methods->free(source);
}

/* Within a batch, they ended in any order. */
static void assert_only_the_newest_stay(size_t at_least, size_t at_most, size_t batch)
{
    size_t kept = (size_t)extent_now().requests;
    struct queue found = {0};
    struct filter filter = FILTER_ALL;
    assert_in_range(kept, at_least, at_most);
    for (size_t i = 0; i < 2; i++) {
        filter.span_id =
            rig.requests[rig.count - kept + batch - 1 - i * (2 * batch - 1)].record->engine_span_id;
        assert_true(history_records(rig.history, &filter, 1, &found));
        assert_int_equal(found.count, !i);
        record_release_all(&found);
    }
}

TEST(small_blocks_are_merged_into_full_ones)
{
    double blocks;
    add_steadily(520, 2, 0.3);
    assert_true(database_ask(&rig.writer.file.database, "SELECT count(*) FROM blocks", &blocks, 1));
    assert_int_equal(blocks, 4 + 8);
    check_question(&FILTER_ALL, 2000);
}

TEST(content_begins_past_the_page_that_rows_share)
{
    double least;
    add_steadily(3, 1, 0.3);
    assert_true(database_ask(
        &rig.writer.file.database,
        "SELECT min(length(keys) + length(rows) + length(padding)) FROM blocks", &least, 1));
    assert_int_equal(least, PAGE_BYTES);
}

TEST(retention_is_overstayed_by_a_tenth_at_most)
{
    rig.config.retention_ns = 1000 * SECOND_NS;
    add_steadily(300, 1, 10);
    assert_only_the_newest_stay(100, 111, 1);
    pass_time(1000);
    for (int i = 0; i < 100 && extent_now().requests; i++)
        write_batch(0);
    assert_int_equal(extent_now().requests, 0);
}

TEST(size_is_kept_to_and_shared_with_the_spool)
{
    rig.config.max_bytes = MIB;
    add_steadily(40, 400, 2);
    size_t kept = (size_t)extent_now().requests;
    assert_only_the_newest_stay(4000, 15000, 400);
    data_dir_account(rig.writer.dir, DATA_SPOOL, MIB / 2);
    for (int i = 0; i < 100 && block_writer_bytes(&rig.writer) > MIB / 2; i++)
        write_batch(0);
    add_steadily(5, 400, 2);
    assert_only_the_newest_stay(kept / 4, kept / 2, 400);
}

TEST(the_size_limit_removes_in_the_order_of_writing_whatever_the_dates)
{
    const double year_s = 365 * 86400.0;
    rig.config.max_bytes = MIB;
    for (int round = 0; round < 40; round++) {
        add_steadily(1, 400, 2);
        rig.now_s -= year_s / 100;
    }
    assert_only_the_newest_stay(4000, 15000, 400);
    assert_int_equal(rig.writer.removed_requests[REMOVED_FOR_SIZE],
                     rig.count - (size_t)extent_now().requests);
}

TEST(blocks_from_before_the_age_clock_expire_by_their_dates_once_the_wall_clock_is_trusted)
{
    const double day_s = 86400, now_s = rig.now_s;
    const double days_ago[] = {9, -365, 8, 20000, 6, 9};
    for (size_t i = 0; i < ARRAY_COUNT(days_ago); i++) {
        rig.now_s = now_s - days_ago[i] * day_s;
        add_steadily(1, 200, 0); /* with the age clock at 0, they are numbered from 1 */
    }
    rig.now_s = now_s;
    rig.clock = (struct age_clock){0};
    age_clock_start_run(&rig.clock, (int64_t)(now_s * 1e9));
    age_clock_catch_up(&rig.clock, block_writer_last_stamp(&rig.writer));
    rig.config.retention_ns = 7 * 86400 * SECOND_NS;
    pass_time(3599);
    write_batch(2);
    assert_int_equal(extent_now().requests, 6 * 200);
    for (int i = 0; i < 10; i++)
        write_batch(0);
    assert_int_equal(extent_now().requests, 3 * 200);
    assert_int_equal(rig.writer.removed_requests[REMOVED_FOR_AGE], 3 * 200);
}

TEST(any_figure_reads_back_exactly)
{
    struct buf bytes = BUF(KIB);
    for (int round = 0; round < 20000; round++) {
        uint64_t bits = dice_bits(&dice), small = bits >> dice_below(&dice, 64);
        double figures[] = {0, (double)small, seconds_of((int64_t)small), -1, INFINITY, NAN};
        memcpy(figures, &bits, sizeof(bits));
        struct summary_row read, row = {.duration_s = DICE_PICK(&dice, figures)};
        row.miss = (struct miss_row){MISS_NOT_REUSED, "tools[2]",       round - 1,     3,
                                     row.duration_s,  DETAIL_REWRITTEN, SUBJECT_TOOLS, 0x1fc};
        buf_clear(&bytes);
        row_bytes_write(&bytes, &row);
        assert_false(
            row_bytes_read(&read, (struct text){bytes.data, dice_below(&dice, bytes.len)}));
        assert_true(row_bytes_read(&read, buf_text(&bytes)));
        assert_true(isnan(row.duration_s)
                        ? isnan(read.duration_s)
                        : read.duration_s == row.duration_s && read.miss.seconds == row.duration_s);
        assert_int_equal(read.miss.offset, row.miss.offset);
        assert_true(read.miss.detail == row.miss.detail && read.miss.subject == row.miss.subject);
        assert_int_equal(read.miss.possible, row.miss.possible);
        assert_string_equal(read.miss.at, row.miss.at);
    }
    buf_fini(&bytes);
}

TEST(a_search_finds_its_part_at_any_place_in_a_line)
{
    char line[150];
    struct filter filter = FILTER_ALL;
    filter.search = TEXT("a-9z");
    for (size_t at = 0; at + filter.search.len <= sizeof(line); at++) {
        memset(line, 'a', sizeof(line));
        memcpy(line + at, "A-9Z", filter.search.len);
        assert_true(filter_may_pass_line(&filter, (struct text){line, sizeof(line)}));
        assert_true(filter_may_pass_line(&filter, (struct text){line, at + filter.search.len}));
        assert_false(
            filter_may_pass_line(&filter, (struct text){line, at + filter.search.len - 1}));
    }
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(any_history_gives_the_answers_of_a_plain_list),
        WITH_RIG(a_question_meets_each_request_once_and_lets_the_writer_empty_its_log),
        WITH_RIG(small_blocks_are_merged_into_full_ones),
        WITH_RIG(content_begins_past_the_page_that_rows_share),
        WITH_RIG(retention_is_overstayed_by_a_tenth_at_most),
        WITH_RIG(size_is_kept_to_and_shared_with_the_spool),
        WITH_RIG(the_size_limit_removes_in_the_order_of_writing_whatever_the_dates),
        WITH_RIG(
            blocks_from_before_the_age_clock_expire_by_their_dates_once_the_wall_clock_is_trusted),
        cmocka_unit_test(a_search_finds_its_part_at_any_place_in_a_line),
        cmocka_unit_test(any_figure_reads_back_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
