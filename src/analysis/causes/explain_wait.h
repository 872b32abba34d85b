/* Findings about the time before the first output, and who was ahead. */
#pragma once

#include "inquiry.h"

/* A queue that the engine did not report is only what the other phases leave over. That holds the
 * reading and tokenizing of the request too, so it is a queue only if something was ahead. */
void find_queue(struct inquiry *inquiry);
/* Ends a sentence about time that may hold a queue. */
void say_who_was_ahead(struct inquiry *inquiry, struct finding *finding, struct interval wait);
void find_first_token(struct inquiry *inquiry);
/* A stream that ended with no output, in an engine that says nothing of its queue. */
void find_unseen_queue(struct inquiry *inquiry);
