#pragma once

#include "record/record.h"

/* Sets the record's `prompt_size` from the request's JSON, unless memory runs out. */
void prompt_measure(struct record *record, struct text body);
