/* /healthz and /readyz. */
#include "handlers.h"

void health_liveness(const struct query *query, struct answer *answer)
{
    (void)query;
    answer->content_type = "text/plain";
    buf_puts(&answer->body, "ok\n");
}

void health_readiness(const struct query *query, struct answer *answer)
{
    struct proxy *proxy = query->services->proxy;
    const char *reason = NULL;
    if (proxy && proxy_is_draining(proxy))
        reason = "draining\n";
    else if (proxy && proxy_is_starting(proxy))
        reason = "starting\n";
    answer->status = reason ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK;
    answer->content_type = "text/plain";
    buf_puts(&answer->body, reason ? reason : "ok\n");
}
