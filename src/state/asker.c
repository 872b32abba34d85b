#include "state/asker.h"

#include <errno.h>
#include <stdlib.h>

#include "base/units.h"
#include "base/version.h"
#include "io/curl_setup.h"

enum {
    MAX_ANSWER_BYTES = 4 * MIB,
};

struct asker {
    const struct upstream_config *upstream;
    int64_t timeout_ns;
    CURLM *multi;
    CURL *easy; /* NULL between questions */
    struct buf body;
};

struct asker *asker_new(const struct upstream_config *upstream, int64_t timeout_ns)
{
    struct asker *asker = malloc(sizeof(*asker));
    if (!asker)
        return NULL;
    *asker =
        (struct asker){upstream, timeout_ns, curl_setup_new_multi(), NULL, BUF(MAX_ANSWER_BYTES)};
    if (asker->multi)
        return asker;
    free(asker);
    return NULL;
}

static void end_question(struct asker *asker)
{
    if (asker->easy)
        curl_multi_remove_handle(asker->multi, asker->easy);
    curl_easy_cleanup(asker->easy);
    asker->easy = NULL;
}

void asker_free(struct asker *asker)
{
    if (!asker)
        return;
    end_question(asker);
    curl_multi_cleanup(asker->multi);
    buf_fini(&asker->body);
    free(asker);
}

static size_t keep_body(char *bytes, size_t size, size_t count, void *context)
{
    struct buf *body = context;
    buf_add(body, (struct text){bytes, size * count});
    return body->error ? 0 : size * count;
}

static bool set_options(struct asker *asker, const char *url, bool only_connects, const char *key)
{
    CURL *easy = asker->easy;
    return curl_setup_handle(easy, asker->upstream->ca_file) &&
           !curl_easy_setopt(easy, CURLOPT_URL, url) &&
           !curl_easy_setopt(easy, CURLOPT_PROXY, "") &&
           !curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, asker->upstream->unix_path) &&
           !curl_easy_setopt(easy, CURLOPT_USERAGENT, "tracecar/" TRACECAR_VERSION) &&
           !curl_easy_setopt(easy, CURLOPT_HTTPAUTH, key ? CURLAUTH_BEARER : CURLAUTH_BASIC) &&
           !curl_easy_setopt(easy, CURLOPT_XOAUTH2_BEARER, key) &&
           !curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, (long)only_connects) &&
           !curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS,
                             (long)(asker->timeout_ns / MILLISECOND_NS)) &&
           !curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)!only_connects) &&
           !curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, keep_body) &&
           !curl_easy_setopt(easy, CURLOPT_WRITEDATA, &asker->body);
}

bool asker_begin(struct asker *asker, const char *path, const char *key)
{
    const struct upstream_config *upstream = asker->upstream;
    struct buf url = BUF(MIB);
    buf_printf(&url, "%s%s%s", upstream->origin, upstream->path_prefix, path ? path : "");
    buf_fini(&asker->body);
    asker->easy = curl_easy_init();
    bool ok = asker->easy && buf_string(&url) && set_options(asker, url.data, !path, key) &&
              !curl_multi_add_handle(asker->multi, asker->easy);
    buf_fini(&url);
    if (!ok)
        end_question(asker);
    return ok;
}

bool asker_wait(struct asker *asker, int64_t ns, struct asker_answer *answer)
{
    int running, queued;
    curl_multi_poll(asker->multi, NULL, 0, (int)(ns / MILLISECOND_NS), NULL);
    curl_multi_perform(asker->multi, &running);
    const CURLMsg *message = curl_multi_info_read(asker->multi, &queued);
    if (!message)
        return false;

    CURLcode result = message->data.result;
    long os_errno = 0;
    curl_easy_getinfo(asker->easy, CURLINFO_OS_ERRNO, &os_errno);
    *answer = (struct asker_answer){
        .is_refused =
            result == CURLE_COULDNT_CONNECT && (os_errno == ECONNREFUSED || os_errno == ENOENT),
        .body = result == CURLE_OK ? buf_text(&asker->body) : NO_TEXT,
    };
    curl_easy_getinfo(asker->easy, CURLINFO_RESPONSE_CODE, &answer->status);
    end_question(asker);
    return true;
}

void asker_wake(struct asker *asker)
{
    curl_multi_wakeup(asker->multi);
}
