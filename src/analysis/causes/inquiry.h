/* An explanation in the making, and the verbs that its findings are made with. */
#pragma once

#include "base/phrase.h"
#include "neighbours.h"

enum {
    MAX_NAMED = 3, /* in a sentence */
    MAX_SENTENCE_BYTES = 32 * MAX_LABEL_BYTES,
};

static const double notable_s = 0.05;

struct inquiry {
    const struct record *record;
    struct explanation *explanation;
    struct neighbours neighbours;
    bool is_partial;
    double total_s;
    double unexplained_s;
};

struct finding *add_finding(struct inquiry *inquiry, enum finding_kind kind, double seconds,
                            enum timing_source source, const char *gist);
struct finding *add_stage(struct inquiry *inquiry, enum finding_kind kind, enum stage_kind stage,
                          const char *gist);
bool is_notable(const struct inquiry *inquiry, double seconds);
/* Makes the chosen neighbours the finding's culprits, and returns how many there were. */
int64_t blame_chosen(struct inquiry *inquiry, struct finding *finding);
/* "request a", "requests a, b, c and 4 more", or with none known "2 requests". */
void name_culprits(struct buf *out, const struct finding *finding, int64_t count);
void end_as_inferred(struct finding *finding);
void add_prompt_size(struct buf *out, const struct token_counts *tokens);
