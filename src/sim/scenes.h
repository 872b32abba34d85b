#pragma once

#include "caller.h"

/* What one caller does in a round of sample traffic, and when it starts. */
struct scene {
    unsigned start_ms;
    void (*play)(struct caller *caller);
};

#define SCENE_COUNT 10

extern const struct scene scenes[SCENE_COUNT];
