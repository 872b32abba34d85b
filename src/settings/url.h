/* The parts of an http or https URL. */
#pragma once

#include <stdbool.h>

/* Absent parts are NULL, except that `path` has no trailing slash and so may be "". */
struct url {
    char *scheme, *user, *password, *host, *stated_port, *port, *path, *query;
};

/* False if it is no such URL. Call url_fini either way. */
bool url_parse(struct url *url, const char *text);
void url_fini(struct url *url);
/* Whether its host is written as a loopback name or address. */
bool url_is_local(const struct url *url);
