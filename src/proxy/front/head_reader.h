/* Gets a request's head out of libmicrohttpd. */
#pragma once

#include "client.h"

/* Whether libmicrohttpd itself deals with folded lines and NULs, as it does from 1.0. */
bool head_reader_library_checks_lines(void);
/* Keeps libmicrohttpd from parsing cookies and the query. `target` is the library's own copy, and
 * its query is cut off in place. */
void head_reader_skip_cookies_and_query(struct MHD_Connection *connection, const char *target);
/* The head borrows from the connection until the request ends. */
void head_reader_read(struct request_head *head, const struct client *client, const char *method,
                      const char *version);
