#include "observe/clients.h"

static const struct known_client clients[] = {
    {"claude-code", "claude-cli/", .agent_header = "x-claude-code-agent-id"},
    {"codex", "codex_,codex-", .agent_header = "thread-id",
     .subagent_sign = "x-codex-parent-thread-id"},
};

static bool starts_with_any(struct text user_agent, const char *starts)
{
    for (struct text rest = text_of(starts); rest.data;) {
        struct text start = text_split(&rest, ',');
        if (user_agent.len >= start.len &&
            text_equals_nocase((struct text){user_agent.data, start.len}, start))
            return true;
    }
    return false;
}

const struct known_client *client_of_head(const struct request_head *head)
{
    struct text user_agent = request_head_find(head, TEXT("user-agent"), NULL);
    for (size_t i = 0; i < ARRAY_COUNT(clients); i++) {
        if (starts_with_any(user_agent, clients[i].user_agents))
            return &clients[i];
    }
    return NULL;
}

static struct text header_of(const struct request_head *head, const char *name)
{
    struct text value = name ? request_head_find(head, text_of(name), NULL) : NO_TEXT;
    return value.len ? value : NO_TEXT;
}

struct text client_agent_id(const struct known_client *client, const struct request_head *head)
{
    if (client->subagent_sign && !header_of(head, client->subagent_sign).data)
        return NO_TEXT;
    return header_of(head, client->agent_header);
}
