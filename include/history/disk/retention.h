/* Tells history and the spool what is past --retention. It runs a data directory's age clock from
 * the system's clocks, and keeps it in a file. Any thread that may wait for the disk may call it.
 */
#pragma once

#include "history/disk/age_clock.h"

/* `path` is the clock's file, and is copied. One that is missing or damaged starts a new clock.
 * NULL if memory ran out. */
struct retention *retention_open(const char *path, int64_t retention_ns);
/* Accepts NULL. */
void retention_close(struct retention *retention);

/* The reading of the age clock to store with what is about to be written. */
int64_t retention_stamp(struct retention *retention);
/* Makes sure that the clock is not behind a stamp that was found on the disk. */
void retention_catch_up(struct retention *retention, int64_t stamp_ns);
/* Call it regularly, since it is also what notices a step of the wall clock. */
struct expiry retention_expiry(struct retention *retention);
