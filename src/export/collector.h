/* One OTLP request at a time to the collector, in any of the protocols. */
#pragma once

#include "delivery.h"

struct collector *collector_new(const struct exporter_config *config);
void collector_free(struct collector *collector);

/* Appends the body that carries a document: compressed and framed as the configuration says. Gives
 * the document itself if it needs neither, and absent text if it fails. */
struct text collector_pack(const struct collector *collector, struct text document,
                           struct buf *packed);
/* Gives up once `*deadline_ns`, which another thread may set, is nonzero and past. */
struct delivery collector_send(struct collector *collector, struct text body,
                               const _Atomic int64_t *deadline_ns);
