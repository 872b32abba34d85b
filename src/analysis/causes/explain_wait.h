/* Findings about the time before the first output, and the requests that were ahead. */
#pragma once

#include "inquiry.h"

/* For a record with a queue stage. If the engine did not report that stage, it is only the time
 * that the other phases leave over, which includes reading and tokenizing the request. It then
 * counts as a queue only if some request was ahead. */
void explain_queue(struct inquiry *inquiry);
/* For a record with a first output, and no prefill or compute stage. */
void explain_first_token(struct inquiry *inquiry);
/* For a stream that ended with no output, in an engine that says nothing of its queue. */
void explain_no_output(struct inquiry *inquiry);
/* For a finding whose time may include a queue: looks for the requests that were ahead. */
void explain_possible_queue(struct inquiry *inquiry, struct finding *finding, struct interval wait);
