#include "admin_client.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/skim.h"
#include "base/version.h"
#include "io/curl_setup.h"

enum {
    CONNECT_TIMEOUT_MS = 5000,
    MAX_QUOTED_BYTES = 200,
};

bool admin_client_is_url(const char *argument)
{
    return strncasecmp(argument, "http://", strlen("http://")) == 0 ||
           strncasecmp(argument, "https://", strlen("https://")) == 0;
}

static size_t keep_body(char *bytes, size_t size, size_t count, void *context)
{
    struct buf *body = context;
    buf_add(body, (struct text){bytes, size * count});
    return body->error ? 0 : size * count;
}

/* Without the query and the fragment that a URL has when it is copied from the viewer. */
static struct text base_of(const char *url)
{
    struct text base = {url, strcspn(url, "?#")};
    while (text_ends_with(base, TEXT("/")))
        base.len--;
    return base;
}

static bool has_credentials(const char *url)
{
    const char *authority = strstr(url, "://");
    authority = authority ? authority + strlen("://") : url;
    return memchr(authority, '@', strcspn(authority, "/")) != NULL;
}

static CURLcode transfer(const char *url, int64_t timeout_ns, struct admin_reply *reply)
{
    struct text token = text_trim(text_of(getenv("TRACECAR_ADMIN_TOKEN")));
    char *bearer = token.len ? strndup(token.data, token.len) : NULL;
    CURL *easy = curl_easy_init();
    CURLcode code = CURLE_OUT_OF_MEMORY;
    if (easy && curl_setup_handle(easy, NULL)) {
        curl_easy_setopt(easy, CURLOPT_URL, url);
        curl_easy_setopt(easy, CURLOPT_PROXY, ""); /* which would be given the token */
        curl_easy_setopt(easy, CURLOPT_USERAGENT, "tracecar/" TRACECAR_VERSION);
        curl_easy_setopt(easy, CURLOPT_HTTPAUTH, bearer ? CURLAUTH_BEARER : CURLAUTH_BASIC);
        curl_easy_setopt(easy, CURLOPT_XOAUTH2_BEARER, bearer);
        curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
        curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)(timeout_ns / MILLISECOND_NS));
        curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, keep_body);
        curl_easy_setopt(easy, CURLOPT_WRITEDATA, &reply->body);
        code = curl_easy_perform(easy);
    }
    if (code == CURLE_OK)
        curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &reply->status);
    curl_easy_cleanup(easy);
    free(bearer);
    return code;
}

static void describe_refusal(struct admin_reply *reply, struct text base)
{
    struct buf words = BUF(sizeof(reply->problem));
    struct text message = skim_member(buf_text(&reply->body), "message");
    if (reply->status == 401) {
        buf_puts(&words, "; put its --admin-token in TRACECAR_ADMIN_TOKEN");
    } else if (reply->status == 404) {
        buf_puts(&words, "; give the address of tracecar's admin port, which has the viewer");
    } else if (skim_is_string(message)) {
        buf_puts(&words, ": ");
        skim_append(&words, message, MAX_QUOTED_BYTES);
    }
    snprintf(reply->problem, sizeof(reply->problem), "%.*s answered %ld%.*s", (int)base.len,
             base.data, reply->status, (int)words.len, buf_text(&words).data);
    buf_fini(&words);
}

bool admin_client_get(const char *url, const char *target, int64_t timeout_ns,
                      struct admin_reply *reply)
{
    *reply = (struct admin_reply){.body = BUF(256 * MIB)};
    if (has_credentials(url)) {
        snprintf(reply->problem, sizeof(reply->problem),
                 "leave credentials out of the URL, and put the token in TRACECAR_ADMIN_TOKEN");
        return false;
    }
    struct text base = base_of(url);
    char *whole;
    CURLcode code = CURLE_OUT_OF_MEMORY;
    if (asprintf(&whole, "%.*s%s", (int)base.len, base.data, target) >= 0) {
        code = transfer(whole, timeout_ns, reply);
        free(whole);
    }
    if (code != CURLE_OK)
        snprintf(reply->problem, sizeof(reply->problem), "no answer from %.*s: %s", (int)base.len,
                 base.data, curl_easy_strerror(code));
    else if (reply->status != 200)
        describe_refusal(reply, base);
    return reply->status == 200;
}

void admin_reply_fini(struct admin_reply *reply)
{
    buf_fini(&reply->body);
}
