/* Decides whether an earlier prompt is the one that the current prompt continues, and which of two
 * is likelier to be.
 *
 * Shared text alone shows nothing: two conversations may hold the same document, quote each other
 * or have the same tools. What belongs to one conversation is the order of its turns, and the
 * model's replies. */
#pragma once

#include "cache/prompt_diff.h"

/* The weakest first. */
enum relation {
    RELATION_NONE,
    /* To a first turn, which continues nothing. */
    RELATION_PARENT, /* of a subagent */
    RELATION_SIMILAR_PREAMBLE,
    RELATION_SAME_PREAMBLE,
    RELATION_COMPACTED, /* the last turn of the same agent, whose history has been replaced */
    /* To any prompt. */
    RELATION_CHANGED_HISTORY,
    RELATION_SAME_HISTORY,
};

/* What is known of the two requests besides their prompts. */
struct relation_hints {
    bool is_same_agent;   /* in the same session */
    bool is_other_agent;  /* in the same session */
    bool is_subagent;     /* the current one */
    bool is_known_client; /* so that its session is one conversation */
    bool has_its_reply;   /* the current prompt's last reply is what the earlier one got */
};

struct relatedness {
    enum relation relation;
    struct prompt_overlap overlap;
    bool has_question;  /* it has the message that the current prompt's last reply answered */
    size_t kept_weight; /* of its messages that the current prompt has before its new ones */
    size_t start_bytes; /* the common start, with any reply that it is the exact request for */
    bool is_same_agent;
};

struct relatedness relation_find(struct prompt_comparer *comparer,
                                 const struct prompt_fingerprint *earlier,
                                 struct relation_hints hints);
/* Positive if `a` is the likelier previous request, negative if `b` is, and 0 if that cannot be
 * told. */
int relation_compare(const struct relatedness *a, const struct relatedness *b);
/* Whether two first turns that have no preamble differ only as a clock would make them. */
bool relation_is_one_template(const struct prompt_fingerprint *prompt,
                              const struct prompt_overlap *overlap);
