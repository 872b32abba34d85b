#include "history/disk/archive_source.h"

#include <stdio.h>

#include "block_source.h"

struct source *archive_source_open(const char *path, char *problem, size_t problem_bytes)
{
    if (!data_dir_check(path, problem, problem_bytes))
        return NULL;
    struct block_source *blocks = block_source_new(path);
    if (blocks && block_source_open(blocks)) {
        blocks->source.path = path;
        return &blocks->source;
    }
    snprintf(problem, problem_bytes, "%s", blocks ? blocks->source.problem : "out of memory");
    if (blocks)
        blocks->source.methods->free(&blocks->source);
    return NULL;
}

struct source *archive_copy_new(const char *path)
{
    struct block_source *blocks = block_source_new(NULL);
    if (!blocks)
        return NULL;
    blocks->source.path = path;
    return &blocks->source;
}

static bool store_block(struct block_source *blocks)
{
    size_t bytes;
    int64_t id = 0;
    if (!block_source_open(blocks))
        return false;
    if (!block_file_pack(&blocks->file, &blocks->block, &bytes))
        return block_source_fail(blocks);
    if (!block_file_put(&blocks->file, &blocks->block.head, &id))
        return block_source_fail(blocks);
    return true;
}

bool archive_copy_finish(struct source *copy)
{
    struct block_source *blocks = (struct block_source *)copy;
    if (!block_entries(&blocks->block) && !block_error(&blocks->block))
        return true;
    bool ok = store_block(blocks);
    block_clear(&blocks->block);
    return ok;
}

bool archive_copy_add(void *copy, struct text line, const struct summary_row *row)
{
    struct block *block = &((struct block_source *)copy)->block;
    block_add_line(block, line, row);
    if (block_entries(block) < BLOCK_ENTRIES && block_bytes(block) < BLOCK_BYTES)
        return true;
    return archive_copy_finish(copy);
}
