/* What is added to a command so that the engine reports its figures. No I/O. */
#pragma once

#include "engines/command.h"
#include "http/pinned_query.h"

/* Whether a program's help has every word of the list. */
bool reporting_help_has(struct text help, const char *words);

/* Whether the user has left any of the engine's flags to be added. */
bool reporting_wants_flags(const struct command *command);
/* Adds those of them that are in the help, unless the engine's spans give the same without changing
 * any reply. Returns what must then be taken out of replies. */
struct undo_list reporting_add_flags(struct command *command, struct text help, bool has_spans);

/* For an engine whose tracing the user has not taken charge of, takes out of the environment what
 * says where and how tracecar exports: the engine would export there too, or fail to. Returns
 * whether it may then be asked for its spans. */
bool reporting_claim_spans(struct command *command);
bool reporting_uses_grpc(const struct command *command);
/* `address` is HOST:PORT. */
void reporting_add_spans(struct command *command, const char *address, const char *token);
/* After that: the route by which any caller could change how much is traced, if there is one. */
struct pinned_query reporting_pinned_level(const struct command *command);
/* Keeps tracecar's questions out of the engine's access log. False if that cannot be done. */
bool reporting_disable_poll_logging(struct command *command, struct text help);
