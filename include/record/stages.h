/* Lays a request's stages out in time, from what the engine reported and what the wire showed. */
#pragma once

#include "record/record.h"

void timeline_derive(struct timeline *timeline, const struct record *record);
