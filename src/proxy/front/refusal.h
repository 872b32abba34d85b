/* Writes an error response for the moments when libmicrohttpd cannot: in the middle of an upload,
 * or before it has the connection. Close the socket with lingering_close afterwards. */
#pragma once

#include "http/failure.h"

/* Sends a whole response that announces a close, without waiting. `ids` are fields to add. */
void refusal_send(int fd, const struct failure *failure, struct text ids);
