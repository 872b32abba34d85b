/* Lists and groups with limits so small that nearly everything goes through the file. */
#include <stdio.h>

#include "analysis/summary/groups.h"
#include "unit.h"

/* A file in memory, which fails from a chosen call on. */
struct fake_file {
    struct spill_file file;
    struct buf bytes;
    size_t calls, calls_allowed;
};

static const char *fake_write(struct spill_file *file, uint64_t offset, struct text bytes)
{
    struct fake_file *fake = (struct fake_file *)file;
    if (fake->calls++ >= fake->calls_allowed)
        return "it broke";
    assert_true(offset <= fake->bytes.len);
    if (offset == fake->bytes.len)
        buf_add(&fake->bytes, bytes);
    else
        memcpy(fake->bytes.data + offset, bytes.data, bytes.len);
    return NULL;
}

static const char *fake_read(struct spill_file *file, uint64_t offset, char *bytes, size_t len)
{
    struct fake_file *fake = (struct fake_file *)file;
    if (fake->calls++ >= fake->calls_allowed)
        return "it broke";
    assert_true(offset + len <= fake->bytes.len);
    memcpy(bytes, fake->bytes.data + offset, len);
    return NULL;
}

static struct spill small_spill(struct fake_file *fake, size_t calls_allowed)
{
    *fake = (struct fake_file){{fake_write, fake_read}, BUF(GIB), 0, calls_allowed};
    struct spill spill = SPILL(&fake->file, NULL);
    spill.memory_bytes = 3000;
    spill.chunk_bytes = 500;
    spill.max_buffered_bytes = 4000;
    return spill;
}

TEST(each_list_gives_back_its_items_in_order_and_the_buffers_stay_small)
{
    static struct spill_list lists[50];
    static struct buf expected[ARRAY_COUNT(lists)];
    struct fake_file fake;
    struct spill spill = small_spill(&fake, SIZE_MAX);
    struct dice dice = {1};
    char bytes[900];
    for (size_t i = 0; i < 20000; i++) {
        size_t list = dice_below(&dice, 1 + dice_below(&dice, ARRAY_COUNT(lists)));
        struct text item = {bytes, dice_below(&dice, i % 100 ? 30 : sizeof(bytes))};
        memset(bytes, (int)i, item.len);
        assert_true(spill_list_add(&lists[list], &spill, item));
        assert_true(spill.buffered_bytes <= spill.max_buffered_bytes + 2 * sizeof(bytes));
        expected[list].max_bytes = GIB;
        pack_text(&expected[list], item);
    }
    for (size_t list = 0; list < ARRAY_COUNT(lists); list++) {
        struct unpacker wanted = {buf_text(&expected[list]), false};
        struct spill_cursor cursor = {0};
        struct text item;
        size_t count = 0;
        for (spill_cursor_begin(&cursor, &lists[list]); spill_cursor_next(&cursor, &item); count++)
            assert_true(text_equals(item, unpack_text(&wanted)));
        assert_true(spill_cursor_end(&cursor));
        assert_true(!wanted.failed && !wanted.rest.len && count == lists[list].count);
        buf_fini(&expected[list]);
    }
    assert_int_equal(spill.buffered_bytes, 0);
    spill_fini(&spill);
    buf_fini(&fake.bytes);
}

struct expected_group {
    char name[24]; /* empty for the rows that have none */
    size_t rows;
    double sum;
};

static int busiest_first(const void *first, const void *second)
{
    const struct expected_group *a = first, *b = second;
    if (a->rows != b->rows)
        return a->rows > b->rows ? -1 : 1;
    if (!a->name[0] || !b->name[0])
        return a->name[0] ? -1 : 1;
    return strcmp(a->name, b->name);
}

static bool add_rows(struct groups *groups, struct expected_group *expected, size_t names)
{
    struct dice dice = {names};
    for (size_t i = 0; i < 3 * names; i++) {
        size_t number = i < names ? i : dice_below(&dice, 1 + dice_below(&dice, names));
        struct expected_group *group = &expected[number];
        if (number != names / 2)
            snprintf(group->name, sizeof(group->name), "s%zu", number);
        group->rows++;
        group->sum += (double)i;
        if (!groups_add(groups, text_of(group->name),
                        &(struct summary_row){.arrival_s = (double)i}))
            return false;
    }
    qsort(expected, names, sizeof(*expected), busiest_first);
    return true;
}

static bool check_group(struct group *group, const struct expected_group *expected)
{
    struct row_cursor cursor = {.left = row_set_of(&group->rows)};
    double sum = 0;
    while (row_cursor_next(&cursor))
        sum += cursor.row.arrival_s;
    if (!row_cursor_end(&cursor))
        return false;
    assert_true(text_is(group->name, expected->name));
    assert_true(rows_count(&group->rows) == expected->rows && sum == expected->sum);
    return true;
}

/* False if the file failed. Whatever is given before that is right. */
static bool check_groups(struct spill *spill, size_t names, size_t limit)
{
    struct expected_group *expected = calloc(names, sizeof(*expected));
    struct groups groups = GROUPS(spill);
    groups.max_table_bytes = 500;
    bool ok = add_rows(&groups, expected, names) && groups_sort(&groups, limit);
    if (ok) {
        struct group_cursor cursor = group_cursor_begin(&groups);
        while (ok && group_cursor_next(&cursor))
            ok = check_group(&cursor.group, &expected[cursor.group.index]);
        size_t read = cursor.read_count;
        ok &= group_cursor_end(&cursor);
        assert_true(!ok || read == (limit < names ? limit : names));
        assert_int_equal(groups.count, names);
        assert_int_equal(row_set_count(groups_rows(&groups)), 3 * names);
    }
    groups_fini(&groups);
    free(expected);
    return ok;
}

TEST(groups_are_counted_and_ordered_exactly_however_many_there_are)
{
    static const size_t names[] = {1, 2, 300, 6000}, limits[] = {1, 7, 100, SIZE_MAX};
    for (size_t i = 0; i < ARRAY_COUNT(names) * ARRAY_COUNT(limits); i++) {
        struct fake_file fake;
        struct spill spill = small_spill(&fake, SIZE_MAX);
        assert_true(
            check_groups(&spill, names[i % ARRAY_COUNT(names)], limits[i / ARRAY_COUNT(names)]));
        spill_fini(&spill);
        buf_fini(&fake.bytes);
    }
}

TEST(a_file_that_fails_at_any_moment_gives_its_cause_and_no_wrong_answer)
{
    struct dice dice = {2};
    bool ok = false;
    for (size_t calls = 0; !ok; calls += 1 + dice_below(&dice, 200)) {
        struct fake_file fake;
        struct spill spill = small_spill(&fake, calls);
        ok = check_groups(&spill, 800, SIZE_MAX);
        assert_true(ok == (fake.calls <= calls));
        if (!ok)
            assert_string_equal(spill_problem(&spill), "it broke");
        spill_fini(&spill);
        buf_fini(&fake.bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_list_gives_back_its_items_in_order_and_the_buffers_stay_small),
        cmocka_unit_test(groups_are_counted_and_ordered_exactly_however_many_there_are),
        cmocka_unit_test(a_file_that_fails_at_any_moment_gives_its_cause_and_no_wrong_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
