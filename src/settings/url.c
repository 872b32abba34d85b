#include "url.h"

#include <curl/curl.h>

#include "base/text.h"
#include "base/units.h"

void url_fini(struct url *url)
{
    char *parts[] = {url->scheme,      url->user, url->password, url->host,
                     url->stated_port, url->port, url->path,     url->query};
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        curl_free(parts[i]);
}

static bool read_required_parts(struct url *url, CURLU *parsed, const char *text)
{
    if (curl_url_set(parsed, CURLUPART_URL, text, 0))
        return false;
    if (curl_url_get(parsed, CURLUPART_SCHEME, &url->scheme, 0))
        return false;
    if (!text_list_has(TEXT("http,https"), text_of(url->scheme)))
        return false;
    if (curl_url_get(parsed, CURLUPART_HOST, &url->host, 0))
        return false;
    if (curl_url_get(parsed, CURLUPART_PORT, &url->port, CURLU_DEFAULT_PORT))
        return false;
    return curl_url_get(parsed, CURLUPART_PATH, &url->path, 0) == CURLUE_OK;
}

bool url_parse(struct url *url, const char *text)
{
    CURLU *parsed = curl_url();
    *url = (struct url){0};
    bool ok = parsed && read_required_parts(url, parsed, text);
    if (ok) {
        curl_url_get(parsed, CURLUPART_USER, &url->user, 0);
        curl_url_get(parsed, CURLUPART_PASSWORD, &url->password, 0);
        curl_url_get(parsed, CURLUPART_PORT, &url->stated_port, CURLU_NO_DEFAULT_PORT);
        curl_url_get(parsed, CURLUPART_QUERY, &url->query, 0);
        for (size_t len = strlen(url->path); len && url->path[len - 1] == '/'; len--)
            url->path[len - 1] = '\0';
    }
    curl_url_cleanup(parsed);
    return ok;
}

bool url_is_local(const struct url *url)
{
    return text_starts_with(text_of(url->host), TEXT("127.")) ||
           text_list_has(TEXT("localhost,[::1]"), text_of(url->host));
}
