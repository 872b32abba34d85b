/* Gives each of a request's troubles to the finding about the time that it harmed. */
#pragma once

#include "inquiry.h"

/* Whether the engine itself held the request up, so that overlap with others shows nothing. */
bool explain_rules_out_culprits(const struct troubles *troubles);
/* Call it once the findings are sorted. `survey` may be NULL. */
void explain_causes(struct inquiry *inquiry, const struct troubles *troubles,
                    const struct survey *survey);
