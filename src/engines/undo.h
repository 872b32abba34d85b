/* For each flag that tracecar adds to an engine's command: makes a reply what it would have been
 * without that flag. */
#pragma once

#include "observe/restorer.h"

undo_function undo_vllm_timings;        /* --enable-per-request-metrics */
undo_function undo_vllm_cache_report;   /* --enable-prompt-tokens-details */
undo_function undo_sglang_cache_report; /* --enable-cache-report */
