/* A tool call's arguments. Most are JSON, which a client parses and writes again in its own way
 * before it sends the call back. */
#pragma once

#include "base/buf.h"

/* Appends them with needless escapes as plain characters. They may be cut short, or be no JSON. */
void arguments_write_readable(struct buf *out, struct text arguments);
/* The same for JSON of the same value, whatever its spelling and the order of its keys. The caller
 * frees it. NULL if they are no JSON. */
char *arguments_canonical(struct text arguments);
