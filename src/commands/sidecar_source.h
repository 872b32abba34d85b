/* A running sidecar as a source of history, through its admin API. All of these borrow the URL. */
#pragma once

#include "history/engine_sources.h"
#include "history/source.h"

/* Each question fetches the records that it needs. NULL after printing the reason. */
struct source *sidecar_source_open(const char *url);
/* All its records are fetched now, into a temporary file that answers questions quickly. */
struct source *sidecar_source_copy(const char *url);
/* Its engine's runs. It gives no samples. */
struct engine_source sidecar_source_engine(const char *url);
