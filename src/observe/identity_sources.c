/* Reads --session-from and --caller-from. */
#include <ctype.h>

#include "http/fields.h"
#include "observe/identity.h"

/* Compares only the letters, in lower case, so that X-Api-Key, api_key and apiKey all match. */
static bool names_a_credential(struct text name)
{
    struct text words = TEXT("authorization,authentication,cookie,apikey,accesskey,secret,password,"
                             "passwd,credential,token,jwt,bearer,subscriptionkey,privatekey,"
                             "signature,assertion,websocketprotocol,authkey,masterkey");
    char letters[MAX_LABEL_BYTES];
    size_t len = 0;
    for (size_t i = 0; i < name.len && len < sizeof(letters); i++) {
        if (isalpha((unsigned char)name.data[i]))
            letters[len++] = (char)tolower((unsigned char)name.data[i]);
    }
    while (words.data) {
        struct text word = text_split(&words, ',');
        if (memmem(letters, len, word.data, word.len))
            return true;
    }
    /* Only at the end, since X-Auth-Request-User names a person. */
    return text_ends_with((struct text){letters, len}, TEXT("auth"));
}

static const char *parse_source(struct identity_source *source, struct text name)
{
    static const char *const kinds[] = {[IDENTITY_FROM_HEADER] = "header",
                                        [IDENTITY_FROM_BAGGAGE] = "baggage",
                                        [IDENTITY_FROM_BODY] = "body",
                                        [IDENTITY_FROM_API_KEY] = "api-key"};
    struct text kind = text_trim(text_split(&name, ':'));
    *source = (struct identity_source){.name = text_trim(name)};
    while (source->kind < ARRAY_COUNT(kinds) && !text_is_nocase(kind, kinds[source->kind]))
        source->kind++;
    bool has_right_name =
        source->kind == IDENTITY_FROM_API_KEY ? !name.data : field_name_is_valid(source->name);
    if (source->kind == ARRAY_COUNT(kinds) || !has_right_name)
        return "is not header:NAME, baggage:KEY, body:KEY[.KEY] or api-key";
    if (names_a_credential(source->name))
        return "would record a credential; the source api-key gives a digest of the key";
    return NULL;
}

const char *identity_parse_sources(struct identity_sources *sources, struct text list,
                                   struct text *culprit)
{
    const char *problem = NULL;
    sources->count = 0;
    while (list.data && !problem) {
        *culprit = text_trim(text_split(&list, ','));
        if (!culprit->len || text_is_nocase(*culprit, "none"))
            continue;
        if (sources->count == MAX_IDENTITY_SOURCES)
            return "is past the limit of 16 sources";
        problem = parse_source(&sources->items[sources->count++], *culprit);
    }
    return problem;
}
