/* One engine family's reply format. To add one, write its file, declare it here, and give it
 * routes in routes.c. */
#pragma once

#include "engines/engine.h"
#include "observe/framer.h"
#include "observe/reading.h"

struct dialect {
    /* One event of a stream, or a whole reply (`reading->streamed` tells which). */
    void (*read_document)(struct reading *reading, struct text document);
    /* Optional. */
    void (*read_header)(struct reading *reading, struct text name, struct text value);
    const struct engine *engine; /* set if only one engine uses this format */
    enum framing stream_framing;
    bool has_no_end_mark; /* nothing in a reply reliably shows that it finished */
};

extern const struct dialect anthropic_dialect;
extern const struct dialect chat_or_pooling_dialect;
extern const struct dialect cohere_dialect;
extern const struct dialect generate_dialect; /* SGLang's or TGI's, by the reply */
extern const struct dialect llama_cpp_dialect;
extern const struct dialect lm_studio_dialect;
extern const struct dialect media_dialect;
extern const struct dialect ollama_dialect;
extern const struct dialect openai_dialect;
extern const struct dialect pooling_dialect;
extern const struct dialect responses_dialect;
extern const struct dialect tgi_dialect;
extern const struct dialect tgi_or_tei_dialect;
extern const struct dialect triton_dialect;
extern const struct dialect vertex_dialect;

/* Pieces that turn up in more than one dialect. */
void openai_read_message(struct reading *reading, int64_t index, struct text message);
/* All unknown if `usage` is absent or all zero. */
struct token_counts openai_parse_usage(struct text usage);
void openai_read_header(struct reading *reading, struct text name, struct text value);
void dynamo_read_timing(struct reading *reading, struct text nvext);
void lm_studio_read_stats(struct reading *reading, struct text stats);
void sglang_read_times(struct reading *reading, struct text meta_info);
/* Takes chat's names too. */
void responses_read_usage(struct reading *reading, struct text usage);
void vllm_read_metrics(struct reading *reading, struct text metrics);
void llama_cpp_read_timings(struct reading *reading, int64_t index, struct text timings);
void llama_cpp_note_progress(struct reading *reading);
void tgi_read_header(struct reading *reading, struct text name, struct text value);
