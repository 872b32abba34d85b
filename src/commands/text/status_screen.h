/* An answer of /api/status as a screen for a person. */
#pragma once

#include "base/buf.h"

/* Appends whole lines. To stay within `max_lines`, it lists fewer requests, but always a few. */
void status_screen_add(struct buf *out, const char *url, struct text status, int max_lines);
int status_screen_count_lines(struct text text);
