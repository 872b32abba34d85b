#include "observe/identity.h"

#include <sha2.h>

#include "base/skim.h"
#include "http/fields.h"
#include "observe/clients.h"
#include "record/baggage.h"

enum {
    /* A placeholder such as "EMPTY" or "x" would be found inside innocent ids. */
    MIN_SECRET_BYTES = 8,
    KEY_START_BYTES = 32,
};

static const char *const key_headers[] = {"authorization", "x-api-key", "api-key"};

/* Unsalted, so that it is the same on every replica and after a restart. */
static struct key_digest digest_of(struct text key)
{
    uint8_t hash[SHA256_DIGEST_LENGTH];
    struct key_digest digest;
    SHA2_CTX context;
    SHA256Init(&context);
    SHA256Update(&context, (const uint8_t *)key.data, key.len);
    SHA256Final(hash, &context);
    memcpy(&digest, hash, sizeof(digest));
    return digest;
}

static struct text keep_digest(struct record *record, struct key_digest digest)
{
    char name[sizeof("key-") + 2 * sizeof(digest)] = "key-";
    hex_encode(name + strlen("key-"), digest.bytes, sizeof(digest));
    return record_keep(record, text_of(name));
}

static struct text bearer_in(struct text value)
{
    return text_is_nocase(text_split(&value, ' '), "Bearer") ? text_trim(value) : NO_TEXT;
}

static struct text api_key_of(const struct request_head *head)
{
    struct text key = bearer_in(request_head_find(head, TEXT("authorization"), NULL));
    return key.len ? key : request_head_find(head, TEXT("x-api-key"), NULL);
}

/* The header's value without any scheme; absent if that is too short to be a secret. */
static struct text secret_of(const struct request_head *head, const char *header)
{
    struct text secret = text_last_word(request_head_find(head, text_of(header), NULL));
    return secret.len >= MIN_SECRET_BYTES ? secret : NO_TEXT;
}

static struct text keep_unless_bearer(struct record *record, struct text value)
{
    struct text bearer = bearer_in(value);
    return bearer.len ? keep_digest(record, digest_of(bearer)) : record_keep(record, value);
}

static struct text keep_unless_secret(struct record *record, struct text value,
                                      const struct request_head *head)
{
    for (size_t i = 0; i < ARRAY_COUNT(key_headers); i++) {
        struct text key = secret_of(head, key_headers[i]);
        if (key.len && memmem(value.data, value.len, key.data, key.len))
            return keep_digest(record, digest_of(key));
    }
    return keep_unless_bearer(record, value);
}

static struct text find_in_head(struct record *record, const struct identity_source *source,
                                const struct request_head *head)
{
    struct buf baggage = BUF(MAX_HEAD_BYTES), entry = BUF(MAX_HEAD_BYTES);
    struct text value = NO_TEXT;
    if (source->kind == IDENTITY_FROM_HEADER) {
        value = request_head_find(head, source->name, NULL);
    } else if (source->kind == IDENTITY_FROM_API_KEY) {
        value = api_key_of(head);
    } else if (source->kind == IDENTITY_FROM_BAGGAGE) {
        request_head_join(head, TEXT("baggage"), &baggage);
        if (baggage_find(&entry, buf_text(&baggage), source->name))
            value = buf_text(&entry);
    }
    if (!value.len)
        value = NO_TEXT;
    else if (source->kind == IDENTITY_FROM_API_KEY)
        value = keep_digest(record, digest_of(value));
    else
        value = keep_unless_secret(record, value, head);
    buf_fini(&baggage);
    buf_fini(&entry);
    return value;
}

/* Returns how many sources came before the one that had it. */
static uint8_t search_head(struct text *found, struct record *record,
                           const struct identity_sources *sources, const struct request_head *head)
{
    uint8_t rank = 0;
    for (; rank < sources->count; rank++) {
        record->identity.awaits_body |= sources->items[rank].kind == IDENTITY_FROM_BODY;
        *found = find_in_head(record, &sources->items[rank], head);
        if (found->data)
            break;
    }
    return rank;
}

static void read_client(struct record *record, const struct request_head *head)
{
    const struct known_client *client = client_of_head(head);
    if (!client)
        return;
    record->client = text_of(client->name);
    struct text agent_id = client_agent_id(client, head);
    if (agent_id.data)
        record->agent_id = keep_unless_secret(record, agent_id, head);
}

void identity_read_head(struct record *record, const struct identity_config *config,
                        const struct request_head *head)
{
    struct identity_search *search = &record->identity;
    read_client(record, head);
    search->session_rank = search_head(&record->session_id, record, &config->session, head);
    search->caller_rank = search_head(&record->caller, record, &config->caller, head);
    struct text key = NO_TEXT;
    for (size_t i = 0; search->awaits_body && !key.len && i < ARRAY_COUNT(key_headers); i++)
        key = secret_of(head, key_headers[i]);
    if (!key.len)
        return;
    search->key = digest_of(key);
    search->key_start_len = key.len < KEY_START_BYTES ? (uint8_t)key.len : KEY_START_BYTES;
    search->key_start = digest_of((struct text){key.data, search->key_start_len});
}

/* The key itself is not kept, so this compares digests of each stretch with that of its start. */
static bool holds_the_key(const struct identity_search *search, struct text value)
{
    for (size_t len = search->key_start_len; len && value.len >= len;
         value = text_after(value, 1)) {
        struct key_digest digest = digest_of((struct text){value.data, len});
        if (memcmp(&digest, &search->key_start, sizeof(digest)) == 0)
            return true;
    }
    return false;
}

/* Follows the dotted `path` into the JSON. Only a string or a number counts as an identity. */
static struct text find_in_body(struct record *record, struct text path, struct text value)
{
    while (path.data && value.data)
        SKIM_FIELDS(value, {text_split(&path, '.'), &value});
    char decoded[MAX_LABEL_BYTES];
    double number;
    if (!skim_number(value, &number))
        value = (struct text){decoded, skim_decode(value, decoded, sizeof(decoded))};
    if (!value.len)
        return NO_TEXT;
    value = text_clip(value, MAX_LABEL_BYTES);
    return holds_the_key(&record->identity, value) ? keep_digest(record, record->identity.key)
                                                   : keep_unless_bearer(record, value);
}

static void search_body(struct text *found, struct record *record,
                        const struct identity_sources *sources, uint8_t rank, struct text json)
{
    for (const struct identity_source *source = sources->items; source < sources->items + rank;
         source++) {
        if (source->kind != IDENTITY_FROM_BODY)
            continue;
        struct text value = find_in_body(record, source->name, json);
        if (value.data) {
            *found = value;
            return;
        }
    }
}

void identity_read_body(struct record *record, const struct identity_config *config,
                        struct text json)
{
    const struct identity_search *search = &record->identity;
    if (!search->awaits_body)
        return;
    search_body(&record->session_id, record, &config->session, search->session_rank, json);
    search_body(&record->caller, record, &config->caller, search->caller_rank, json);
}
