/* Edits a JSON object in a buffer, and leaves every other byte of it as it was. A failure is the
 * buffer's error. */
#pragma once

#include "base/skim.h"

/* Unlike skim_member, this finds a null. Of repeated names the last counts, as in the engines.
 * False if `object` is no well-formed object. */
bool json_edit_find(struct text object, const char *name, struct text *value);

/* Both do nothing if there is no such member. */
void json_edit_remove(struct buf *object, const char *name);
void json_edit_replace(struct buf *object, const char *name, struct text value);
