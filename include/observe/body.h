/* Makes a request's body readable as JSON, whether it was sent so, compressed or as a form. The
 * result is only for reading: the engine gets the bytes that the client sent. */
#pragma once

#include "base/buf.h"

enum {
    MAX_INFLATED_BYTES = 16 * MIB
};

/* Borrowed from the request's headers. A zeroed one is plain JSON. */
struct body_format {
    struct text encoding;
    struct text form_boundary;
};

void body_format_note(struct body_format *format, struct text header, struct text value);

static inline bool body_is_plain(const struct body_format *format)
{
    return !format->encoding.len && !format->form_boundary.len;
}

/* Only for a body that is not plain. The caller frees the result with buf_fini. It is empty if the
 * body is corrupt, too large or in an unknown encoding. A form's text fields become JSON strings.
 */
struct buf body_decode(const struct body_format *format, struct text body);
