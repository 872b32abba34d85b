/* Ollama, which takes its address from a variable and has no flags. */
#include "engines/engine.h"

/* OLLAMA_HOST is [SCHEME://]HOST[:PORT][/PATH]. Leaves alone a host or a port that the URL does not
 * state. */
static void parse_address(struct text url, struct text *host, struct text *port)
{
    while (url.len && strchr("\"' ", url.data[0]))
        url = text_after(url, 1);
    while (url.len && strchr("\"' ", url.data[url.len - 1]))
        url.len--;
    const char *scheme_end = memmem(url.data, url.len, "://", strlen("://"));
    if (text_starts_with(url, TEXT("http://")))
        *port = TEXT("80");
    if (text_starts_with(url, TEXT("https://")))
        *port = TEXT("443");
    if (scheme_end)
        url = text_after(url, (size_t)(scheme_end - url.data) + strlen("://"));

    struct text authority = text_split(&url, '/');
    const char *colon = memrchr(authority.data, ':', authority.len);
    if (colon && (colon == memchr(authority.data, ':', authority.len) || colon[-1] == ']')) {
        *host = (struct text){authority.data, (size_t)(colon - authority.data)};
        *port = text_after(authority, host->len + 1);
    } else if (authority.len) {
        *host = authority;
    }
}

const struct engine ollama_engine = {
    .name = "Ollama",
    .spellings = "ollama serve,ollama start",
    .host_variable = "OLLAMA_HOST",
    .default_host = "127.0.0.1",
    .default_port = "11434",
    .parse_address = parse_address,
    .is_dual_stack = true,
    .checks_host_on_loopback = true,
    .ready_path = "/",
    .streams_need_usage = true,
};
