#include "readiness.h"

#include <stdlib.h>

#include "base/buf.h"
#include "base/version.h"
#include "io/clock.h"
#include "io/curl_setup.h"

enum {
    SERVICE_UNAVAILABLE = 503,
    ATTEMPT_TIMEOUT_S = 30,
};

/* An engine logs each 503 that it answers while it loads, so it is asked less often then. */
static const int64_t pause_after_answer_ns = 250 * MILLISECOND_NS;

struct readiness {
    CURLM *multi;
    CURL *easy;
    bool is_asking;
    int64_t next_ns;
};

static size_t end_at_body(char *bytes, size_t size, size_t count, void *context)
{
    (void)bytes, (void)size, (void)count, (void)context;
    return 0;
}

struct readiness *readiness_new(const struct upstream_config *upstream, const char *path)
{
    struct readiness *readiness = calloc(1, sizeof(*readiness));
    if (!readiness)
        return NULL;
    struct buf url = BUF(MIB);
    buf_printf(&url, "%s%s%s", upstream->origin, upstream->path_prefix, path);
    CURL *easy = readiness->easy = curl_easy_init();
    readiness->multi = curl_setup_new_multi();
    bool ok = easy && readiness->multi && !url.error &&
              curl_setup_handle(easy, upstream->ca_file) &&
              !curl_easy_setopt(easy, CURLOPT_URL, buf_string(&url)) &&
              !curl_easy_setopt(easy, CURLOPT_PROXY, "") &&
              !curl_easy_setopt(easy, CURLOPT_USERAGENT, "tracecar/" TRACECAR_VERSION) &&
              !curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, upstream->unix_path) &&
              !curl_easy_setopt(easy, CURLOPT_TIMEOUT, (long)ATTEMPT_TIMEOUT_S) &&
              !curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L) &&
              !curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, end_at_body);
    buf_fini(&url);
    if (ok)
        return readiness;
    readiness_free(readiness);
    return NULL;
}

void readiness_free(struct readiness *readiness)
{
    if (!readiness)
        return;
    if (readiness->is_asking)
        curl_multi_remove_handle(readiness->multi, readiness->easy);
    curl_easy_cleanup(readiness->easy);
    curl_multi_cleanup(readiness->multi);
    free(readiness);
}

bool readiness_poll(struct readiness *readiness)
{
    if (!readiness->is_asking && clock_now_ns() >= readiness->next_ns)
        readiness->is_asking = !curl_multi_add_handle(readiness->multi, readiness->easy);
    int running = 0;
    if (!readiness->is_asking || curl_multi_perform(readiness->multi, &running) || running)
        return false;

    long status = 0;
    curl_easy_getinfo(readiness->easy, CURLINFO_RESPONSE_CODE, &status);
    curl_multi_remove_handle(readiness->multi, readiness->easy);
    readiness->is_asking = false;
    if (status)
        readiness->next_ns = clock_now_ns() + pause_after_answer_ns;
    return status && status != SERVICE_UNAVAILABLE;
}
