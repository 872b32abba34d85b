/* The recent requests and the trace store, as a source of history. */
#pragma once

#include "history/memory/recent.h"
#include "history/memory/store.h"
#include "history/source.h"

/* NULL if memory ran out. */
struct source *memory_source_new(struct recent *recent, struct store *store);
