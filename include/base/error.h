/* Why a call failed. A call with one way to fail returns a bool or a pointer, and its header names
 * that way. A call with several returns one of these, or a description of its own. */
#pragma once

#define MUST_CHECK __attribute__((warn_unused_result))

enum error {
    NO_ERROR,
    ERROR_NO_MEMORY,
    ERROR_TOO_LARGE, /* past a ceiling */
    ERROR_CORRUPT,
    ERROR_NO_ROOM, /* in an allowance, which others have used up */
};

static inline const char *error_message(enum error error)
{
    switch (error) {
    case ERROR_NO_MEMORY:
        return "out of memory";
    case ERROR_NO_ROOM:
        return "no room";
    case ERROR_TOO_LARGE:
        return "too large";
    default:
        return "corrupt";
    }
}
