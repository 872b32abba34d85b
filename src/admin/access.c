#include "admin/access.h"

#include <arpa/inet.h>
#include <microhttpd.h>
#include <stdio.h>

#include "io/log.h"

/* A constant-time comparison: its time depends only on the length of what the client sent. */
static bool is_same_secret(struct text given, struct text secret)
{
    volatile size_t difference = given.len ^ secret.len;
    for (size_t i = 0; i < given.len; i++)
        difference |= (unsigned char)(given.data[i] ^ secret.data[i % secret.len]);
    return difference == 0;
}

static struct access_refusal check_token(const struct access_config *config,
                                         struct text authorization)
{
    if (config->is_locked)
        return (struct access_refusal){MHD_HTTP_FORBIDDEN,
                                       "this port is locked, because tracecar's admin token is set "
                                       "but empty; give it a value, or unset it, and restart"};
    struct text scheme = text_split(&authorization, ' ');
    if (text_is_nocase(scheme, "Bearer") &&
        is_same_secret(text_trim(authorization), text_of(config->token)))
        return (struct access_refusal){0};
    return (struct access_refusal){MHD_HTTP_UNAUTHORIZED,
                                   "send the --admin-token as \"Authorization: Bearer TOKEN\""};
}

/* A web page can point a name of its own at this port (DNS rebinding), but not an address. */
static bool is_trusted_host(const struct access_config *config, struct text host)
{
    bool is_v6 = text_starts_with(host, TEXT("["));
    struct text rest = text_after(host, is_v6);
    struct text name = text_split(&rest, is_v6 ? ']' : ':');

    char spelling[INET6_ADDRSTRLEN + 1];
    struct in6_addr address;
    snprintf(spelling, sizeof(spelling), "%.*s", (int)name.len, name.len ? name.data : "");
    return !host.len || inet_pton(is_v6 ? AF_INET6 : AF_INET, spelling, &address) == 1 ||
           text_is_nocase(name, "localhost") || text_list_has(text_of(config->hosts), name);
}

static struct access_refusal check_caller(const struct access_config *config,
                                          const struct access_request *request)
{
    if (!config->is_open && !address_is_loopback(request->peer))
        return (struct access_refusal){MHD_HTTP_FORBIDDEN,
                                       "a caller that is not on loopback gets only health and "
                                       "metrics; set --admin-token, or --admin-open"};
    if (!is_trusted_host(config, request->host))
        return (struct access_refusal){MHD_HTTP_FORBIDDEN,
                                       "this Host gets only health and metrics; list it in "
                                       "--admin-hosts, or set --admin-token"};
    return (struct access_refusal){0};
}

struct access_refusal access_check(const struct access_config *config, enum access_level level,
                                   const struct access_request *request)
{
    bool wants_token = config->token || config->is_locked;
    if (wants_token && (level == ACCESS_METRICS || level == ACCESS_DATA))
        return check_token(config, request->authorization);
    if (!wants_token && (level == ACCESS_FILES || level == ACCESS_DATA))
        return check_caller(config, request);
    return (struct access_refusal){0};
}

void access_announce(const struct access_config *config, const union address *listen)
{
    if (config->token || config->is_locked || address_is_loopback(listen))
        return;
    if (config->is_open)
        log_line("warning: with --admin-open, anyone who can reach that port can use all of it");
    else
        log_line("that port gives callers that are not on loopback only health and metrics; "
                 "for more, set --admin-token or --admin-open");
}
