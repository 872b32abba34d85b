/* Reduces one part of a prompt (the model, a tool, the system prompt or a message) to hashes that
 * depend on what it says and not on how the JSON spells it.
 *
 * Text is cut into content-defined chunks: the boundaries depend only on the nearby text, so the
 * chunks after an insertion are the same as they were. */
#pragma once

#include "base/buf.h"
#include "observe/prompt_section.h"

enum {
    MIN_CHUNK_BYTES = 128,
    MAX_CHUNK_BYTES = 644,
};

/* Random for each process, so that nobody can test a guess at the text against a hash. */
struct fingerprint_key {
    uint8_t secret[192];
};

struct text_chunk {
    uint64_t hash;
    uint32_t bytes; /* of text: 0 for a role, a name or an image */
};

enum speaker {
    SPEAKER_OTHER, /* such as a tool */
    SPEAKER_USER,
    SPEAKER_SYSTEM,
    SPEAKER_ASSISTANT,
};

struct part_fingerprint {
    uint64_t hash;
    uint32_t bytes;
    uint32_t chunk_count;
    const struct text_chunk *chunks;
    uint8_t speaker; /* an enum speaker */
    bool has_reasoning, has_media;
    bool has_billing_line; /* at its start, as Claude Code sends it */
    /* Hashes of the first and the last few bytes of its text. They show that two short texts are
     * alike, which their one chunk cannot. */
    uint16_t opening, closing;
};

/* Working memory for any number of parts. */
struct fingerprinter {
    const struct fingerprint_key *key;
    struct buf text;
    struct buf chunks;
    struct part_fingerprint *part; /* the one that is being read */
    size_t chunks_left;            /* a budget for all the parts, which bounds the work */
};

struct fingerprinter fingerprinter_of(const struct fingerprint_key *key, size_t max_chunks);
void fingerprinter_fini(struct fingerprinter *fingerprinter);

uint64_t fingerprint_bytes(const struct fingerprint_key *key, struct text bytes);
/* Hashes any JSON value, ignoring its spacing and escapes. */
uint64_t fingerprint_json(struct fingerprinter *fingerprinter, struct text json);
/* The chunks stay valid until the next call. False if `value` is not a part of a single prompt, as
 * with token ids or a batch, or if the budget of chunks or the memory ran out. */
MUST_CHECK bool fingerprint_part(struct fingerprinter *fingerprinter, enum prompt_section section,
                                 struct text value, struct part_fingerprint *fingerprint);
