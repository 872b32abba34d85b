/* Reduces one part of a prompt (the model, a tool, the system prompt or a message) to hashes that
 * depend on what it says and not on how the JSON spells it.
 *
 * Text is cut into chunks at places that the text itself chooses, so the chunks after an insertion
 * are the same as they were. */
#pragma once

#include "base/buf.h"
#include "observe/prompt_section.h"

enum {
    MIN_CHUNK_BYTES = 128,
    MAX_CHUNK_BYTES = 644,
};

/* Random for each process, so that nobody can test a guess at the text against a hash. */
struct print_key {
    uint8_t secret[192];
};

struct chunk {
    uint64_t hash;
    uint32_t bytes; /* of text: 0 for a role, a name or an image */
};

enum speaker {
    SPEAKER_OTHER,
    SPEAKER_SYSTEM,
    SPEAKER_ASSISTANT,
};

struct part_print {
    uint64_t hash;
    uint32_t bytes;
    uint32_t chunk_count;
    const struct chunk *chunks;
    enum speaker speaker;
};

/* Working memory for any number of parts. */
struct printer {
    const struct print_key *key;
    struct buf text;
    struct buf chunks;
    size_t chunks_left; /* which bounds the work */
};

struct printer printer_of(const struct print_key *key, size_t max_chunks);
void printer_fini(struct printer *printer);

uint64_t fingerprint_bytes(const struct print_key *key, struct text bytes);
/* Of any JSON value, whatever its spacing and escapes. */
uint64_t fingerprint_json(struct printer *printer, struct text json);
/* The chunks last until the next call. False if `value` is no part of a single prompt, such as
 * token ids or a batch, or if the chunks or the memory ran out. */
MUST_CHECK bool fingerprint_part(struct printer *printer, enum prompt_section section,
                                 struct text value, struct part_print *print);
