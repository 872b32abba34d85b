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

bool archive_copy_finish(struct source *copy)
{
    struct block_source *blocks = (struct block_source *)copy;
    struct block *block = &blocks->block;
    size_t bytes;
    if (!block_entries(block) && !block_error(block))
        return true;
    bool ok = block_source_open(blocks) &&
              ((block_file_pack(&blocks->file, block, &bytes) &&
                block_file_put(&blocks->file, &block->head, &(int64_t){0})) ||
               block_source_fail(blocks));
    block_clear(block);
    return ok;
}

bool archive_copy_add(void *copy, struct text line, const struct summary_row *row)
{
    struct block *block = &((struct block_source *)copy)->block;
    block_add_line(block, line, row);
    return (block_entries(block) < BLOCK_ENTRIES && block_bytes(block) < BLOCK_BYTES) ||
           archive_copy_finish(copy);
}
