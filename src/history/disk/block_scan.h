/* Visits the blocks that may hold a range of time, without holding up the writer.
 *
 * An open transaction keeps the writer from emptying its write-ahead log, so a scan holds none
 * between blocks. It still meets each entry that was there when it began exactly once, unless that
 * is removed meanwhile, and it may meet some that are newer. */
#pragma once

#include "block_file.h"

enum scan_step {
    SCAN_CONTINUE,
    SCAN_DONE, /* with `newest_first`, this says only that no block which ended earlier is wanted */
    SCAN_FAILED, /* after database_fail, or else because memory ran out */
};

struct block_scan {
    const struct filter *filter; /* only its times count */
    bool newest_first;           /* roughly, by their ends; otherwise the oldest is first */
    /* The block may be gone by the time that it is read. */
    enum scan_step (*visit)(struct block_scan *scan, int64_t id, const struct block_head *head);
};

MUST_CHECK bool block_scan_run(struct block_scan *scan, struct block_file *file);
