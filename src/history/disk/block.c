#include "block.h"

#include "analysis/summary/row_bytes.h"
#include "base/skim.h"
#include "history/disk/group_bytes.h"

void block_init(struct block *block)
{
    *block =
        (struct block){.columns = {BUF(GIB), BUF(GIB), BUF(GIB), BUF(GIB)}, .scratch = BUF(GIB)};
    block_clear(block);
}

void block_fini(struct block *block)
{
    for (enum block_column column = 0; column < BLOCK_COLUMN_COUNT; column++)
        buf_fini(&block->columns[column]);
    buf_fini(&block->scratch);
}

void block_clear(struct block *block)
{
    block->head = (struct block_head){0, INFINITY, -INFINITY, -INFINITY};
    for (enum block_column column = 0; column < BLOCK_COLUMN_COUNT; column++)
        buf_clear(&block->columns[column]);
}

size_t block_entries(const struct block *block)
{
    return block->columns[BLOCK_KEYS].len / sizeof(struct keys);
}

size_t block_bytes(const struct block *block)
{
    return block->columns[BLOCK_GROUPS].len;
}

enum error block_error(const struct block *block)
{
    for (enum block_column column = 0; column < BLOCK_COLUMN_COUNT; column++) {
        if (block->columns[column].error)
            return block->columns[column].error;
    }
    return NO_ERROR;
}

void block_add_entry(struct block *block, const struct block_entry *entry)
{
    pack_bytes(&block->columns[BLOCK_KEYS], &entry->keys, sizeof(entry->keys));
    pack_number(&block->columns[BLOCK_ROWS], entry->marks);
    pack_text(&block->columns[BLOCK_ROWS], entry->row);
    pack_text(&block->columns[BLOCK_GROUPS], entry->group);
    block->head.requests += entry->row.data != NULL;
}

/* A time that is NAN changes nothing. */
static void widen(struct block_head *head, double first_s, double last_s, double ended_s)
{
    head->first_s = fmin(head->first_s, first_s);
    head->last_s = fmax(head->last_s, last_s);
    head->ended_s = fmax(head->ended_s, ended_s);
}

/* The entry's group is in the scratch buffer. */
static void add_with_row(struct block *block, struct block_entry entry,
                         const struct summary_row *row)
{
    struct buf *scratch = &block->scratch;
    size_t group_bytes = scratch->len;
    if (row) {
        row_bytes_write(scratch, row);
        widen(&block->head, row->arrival_s, row->arrival_s,
              row->arrival_s + fmax(row->duration_s, 0));
        entry.row = text_after(buf_text(scratch), group_bytes);
    }
    entry.group = (struct text){scratch->data, group_bytes};
    block_add_entry(block, &entry);
    buf_fail(&block->columns[BLOCK_GROUPS], scratch->error);
    buf_clear(scratch);
}

static void add_searched_of_record(struct buf *out, const struct record *record)
{
    buf_add(out, record->request_id);
    buf_add_hex(out, record->trace_id.bytes, sizeof(record->trace_id));
    buf_add_hex(out, record->engine_span_id.bytes, sizeof(record->engine_span_id));
    buf_add(out, record->error);
    buf_add(out, record->error_type);
    buf_putc(out, '\n');
}

static void add_searched_of_line(struct buf *out, struct text line)
{
    struct text values[5];
    SKIM_FIELDS(line, SKIM_AS("request_id", values[0]), SKIM_AS("trace_id", values[1]),
                SKIM_AS("span_id", values[2]), SKIM_AS("error", values[3]),
                SKIM_AS("error_type", values[4]));
    for (size_t i = 0; i < ARRAY_COUNT(values); i++) {
        if (!skim_is_string(values[i]))
            buf_add(out, values[i]);
        else if (buf_reserve(out, values[i].len))
            out->len += skim_decode(values[i], out->data + out->len, values[i].len);
    }
    buf_putc(out, '\n');
}

/* True also if a row is damaged, so that whoever reads it next says so. */
static bool has_found_row(const struct block *block, const struct filter *filter)
{
    struct block_entry entry;
    struct summary_row row;
    for (struct block_cursor cursor = block_begin(block); block_next(&cursor, &entry);) {
        if (!entry.row.data)
            continue;
        if (!row_bytes_read(&row, entry.row))
            return true;
        if (filter_names_ending(filter, row.status, summary_row_outcome(&row)))
            return true;
        for (enum label label = 0; label < LABEL_FILE; label++) {
            if (filter_finds_in(filter, row.labels[label]))
                return true;
        }
    }
    return false;
}

bool block_may_pass_search(const struct block *block, const struct filter *filter)
{
    struct text searched = buf_text(&block->columns[BLOCK_SEARCHED]);
    if (!searched.len || filter_finds_in(filter, searched))
        return true;
    /* Labels are plain text in the rows, but a short part is often in the packed figures too. */
    if (!filter_may_name_ending(filter) &&
        !filter_finds_in(filter, buf_text(&block->columns[BLOCK_ROWS])))
        return false;
    return has_found_row(block, filter);
}

void block_add_group(struct block *block, const struct span_group *group, unsigned marks,
                     double now_s)
{
    struct block_entry entry = {.marks = marks};
    struct summary_row row;
    bool is_request = group->record && group->record->type != REQUEST_OTHER;
    if (group->record)
        entry.keys = keys_of_record(group->record);
    else
        entry.keys.of[KEY_TRACE] = KEY_OF(group->engine_span->trace_id);
    if (is_request) {
        summary_row_of_record(&row, group->record);
        add_searched_of_record(&block->columns[BLOCK_SEARCHED], group->record);
    } else {
        widen(&block->head, NAN, NAN, now_s);
    }
    group_bytes_write(&block->scratch, group);
    add_with_row(block, entry, is_request ? &row : NULL);
}

void block_add_line(struct block *block, struct text line, const struct summary_row *row)
{
    group_bytes_write_line(&block->scratch, line);
    add_searched_of_line(&block->columns[BLOCK_SEARCHED], line);
    add_with_row(block, (struct block_entry){.keys = keys_of_line(line, row)}, row);
}

void block_add_block(struct block *block, const struct block *other)
{
    for (enum block_column column = 0; column < BLOCK_COLUMN_COUNT; column++)
        buf_add(&block->columns[column], buf_text(&other->columns[column]));
    block->head.requests += other->head.requests;
    widen(&block->head, other->head.first_s, other->head.last_s, other->head.ended_s);
}

struct block_cursor block_begin(const struct block *block)
{
    struct block_cursor cursor;
    for (enum block_column column = 0; column < BLOCK_COLUMN_COUNT; column++)
        cursor.columns[column] = (struct unpacker){buf_text(&block->columns[column]), false};
    return cursor;
}
