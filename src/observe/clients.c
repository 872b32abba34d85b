#include "observe/clients.h"

static const struct known_client clients[] = {
    {"claude-code", "claude-cli/", .agent_header = "x-claude-code-agent-id",
     .cures = {{MISS_SYSTEM_CHANGED, SUBJECT_BILLING_LINE,
                "Turn Claude Code's billing line off, in its environment.",
                .setting = "CLAUDE_CODE_ATTRIBUTION_HEADER", .value = "0"},
               {MISS_SYSTEM_CHANGED, SUBJECT_UNKNOWN,
                "Have Claude Code keep what it says about the project out of its system prompt.",
                "It does not help if the text that varies is your own.",
                "--exclude-dynamic-system-prompt-sections", NULL}}},
    {"codex", "codex_,codex-", .agent_header = "thread-id",
     .subagent_sign = "x-codex-parent-thread-id"},
    {"opencode", "opencode/", .agent_header = "x-session-id",
     .subagent_sign = "x-parent-session-id"},
    {"open-webui", .own_header = "x-openwebui-chat-id",
     .cures = {{MISS_MESSAGE_CHANGED, SUBJECT_UNKNOWN,
                "If the chat has files, have Open WebUI put their text in the system prompt.",
                "It helps only while the same text is retrieved in each turn.",
                "RAG_SYSTEM_CONTEXT", "true"}}},
    {"copilot", .user_agents = "GitHubCopilotChat/"},
    {"crush", .user_agents = "Charm-Crush/"},
    {"kilo-code", .user_agents = "Kilo-Code/"},
    {"qwen-code", .user_agents = "QwenCode/"},
    {"roo-code", .user_agents = "RooCode/"},
    {"zed", .user_agents = "Zed/"},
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

static struct text header_of(const struct request_head *head, const char *name)
{
    struct text value = name ? request_head_find(head, text_of(name), NULL) : NO_TEXT;
    return value.len ? value : NO_TEXT;
}

const struct known_client *client_of_head(const struct request_head *head)
{
    struct text user_agent = header_of(head, "user-agent");
    for (size_t i = 0; i < ARRAY_COUNT(clients); i++) {
        if (starts_with_any(user_agent, clients[i].user_agents) ||
            header_of(head, clients[i].own_header).data)
            return &clients[i];
    }
    return NULL;
}

const struct known_client *client_named(struct text name)
{
    for (size_t i = 0; i < ARRAY_COUNT(clients); i++) {
        if (text_is(name, clients[i].name))
            return &clients[i];
    }
    return NULL;
}

struct text client_agent_id(const struct known_client *client, const struct request_head *head)
{
    if (client->subagent_sign && !header_of(head, client->subagent_sign).data)
        return NO_TEXT;
    return header_of(head, client->agent_header);
}

const struct client_cure *client_find_cure(struct text name, const struct cache_miss *miss)
{
    if (!miss_is_avoidable(miss->reason, miss->detail))
        return NULL;
    for (size_t i = 0; i < ARRAY_COUNT(clients); i++) {
        if (!miss->subject && !text_is(name, clients[i].name))
            continue;
        for (size_t j = 0; j < MAX_CLIENT_CURES; j++) {
            const struct client_cure *cure = &clients[i].cures[j];
            if (cure->reason == miss->reason && cure->subject == miss->subject)
                return cure;
        }
    }
    return NULL;
}
