#include "scenes.h"

#include "options.h"

#include <stdio.h>
#include <stdlib.h>

#define CHAT_PATH "/v1/chat/completions"
#define LONG_PROMPT_LINES 400
#define AGENT_RULES 96
#define AGENT_TURNS 3

static const char system_prompt[] =
    "You help the on-call engineer of an online bookshop. Answer in a few plain sentences, "
    "name the dashboard or log that supports each claim, and say so when you are unsure. "
    "Never suggest restarting a database during opening hours, and end with the next step.";

static json_t *message(const char *role, const char *content)
{
    return json_pack("{s:s, s:s}", "role", role, "content", content);
}

/* Takes `messages`. */
static json_t *streamed_chat(const char *model, json_t *messages, int max_tokens)
{
    return json_pack("{s:s, s:o, s:i, s:b, s:{s:b}}", "model", model, "messages", messages,
                     "max_tokens", max_tokens, "stream", true, "stream_options", "include_usage",
                     true);
}

static void ask(struct caller *caller, const char *model, const char *question, int max_tokens)
{
    json_t *messages = json_pack("[o]", message("user", question));
    free(caller_post(caller, CHAT_PATH, streamed_chat(model, messages, max_tokens)));
}

/* `questions` ends with NULL. Each turn resends the history, and so hits the prefix cache. */
static void converse(struct caller *caller, const char *name, const char *const *questions,
                     int max_tokens)
{
    snprintf(caller->session_id, sizeof(caller->session_id), "%s-%.6s", name, caller->trace_id);
    json_t *history = json_pack("[o]", message("system", system_prompt));
    for (; *questions; questions++) {
        json_array_append_new(history, message("user", *questions));
        char *answer = caller_post(caller, CHAT_PATH,
                                   streamed_chat(SIM_MODEL, json_incref(history), max_tokens));
        if (!answer)
            break;
        json_array_append_new(history, message("assistant", answer));
        free(answer);
    }
    json_decref(history);
}

static void discuss_checkout(struct caller *caller)
{
    static const char *const questions[] = {
        "Checkout has been slow since noon. Where should I look first?",
        "The payment service looks healthy. What else changed today?",
        "Draft a short status update for the support team.",
        NULL,
    };
    converse(caller, "checkout", questions, 36);
}

static void discuss_search(struct caller *caller)
{
    static const char *const questions[] = {
        "Search finds nothing for titles added this morning. Why might that be?",
        "How do I see whether the indexer is behind?",
        NULL,
    };
    converse(caller, "search", questions, 24);
}

static void summarise_long_log(struct caller *caller)
{
    char *prompt = NULL;
    size_t length;
    FILE *out = open_memstream(&prompt, &length);
    if (!out)
        return;
    /* The id is in every line, so that no later round has a part of this prompt. */
    fprintf(out, "Summarise the log of job %s.\n", caller->span_id);
    for (int line = 0; line < LONG_PROMPT_LINES; line++)
        fprintf(out, "order %.6s-%d left the warehouse after %d minutes\n", caller->span_id, line,
                20 + line * 7 % 31);
    if (fclose(out) == 0)
        ask(caller, SIM_MODEL, prompt, 16);
    free(prompt);
}

static json_t *agent_instructions(const struct caller *caller, int turn)
{
    char text[AGENT_RULES * 128];
    int length = snprintf(text, sizeof(text), "You restock the shelves of an online bookshop.\n");
    for (int rule = 0; rule < AGENT_RULES; rule++) {
        if (rule == AGENT_RULES / 2)
            length += snprintf(text + length, sizeof(text) - (size_t)length,
                               "It is 09:41:%02d, in run %.6s.\n", 7 * turn, caller->trace_id);
        length += snprintf(text + length, sizeof(text) - (size_t)length,
                           "Order more for shelf %d when fewer than %d copies are left.\n", rule,
                           3 + rule * 5 % 17);
    }
    return message("system", text);
}

/* An agent that puts the time in its system prompt, and so misses the prefix cache at every turn.
 * Its messages include the run's id, so that a turn matches this run's previous turn, and not
 * an earlier run's. */
static void run_agent_with_timestamp(struct caller *caller)
{
    snprintf(caller->session_id, sizeof(caller->session_id), "agent-%.6s", caller->trace_id);
    char question[192], stock[64];
    snprintf(question, sizeof(question),
             "This is run %.6s. Which shelves need an order today? Look at the stock of each, "
             "and say how many copies you would order and from which supplier.",
             caller->trace_id);
    snprintf(stock, sizeof(stock), "In run %.6s shelf 12 has 2 copies.", caller->trace_id);
    json_t *history = json_pack("[n, o]", message("user", question));
    for (int turn = 0; turn < AGENT_TURNS; turn++) {
        json_array_set_new(history, 0, agent_instructions(caller, turn));
        char *answer =
            caller_post(caller, CHAT_PATH, streamed_chat(SIM_MODEL, json_incref(history), 8));
        if (!answer)
            break;
        json_array_append_new(history, message("assistant", answer));
        json_array_append_new(history, message("tool", stock));
        free(answer);
    }
    json_decref(history);
}

static void ask_briefly(struct caller *caller)
{
    ask(caller, SIM_MODEL, "Suggest a title for a shelf of sea stories.", 10);
}

static void complete_without_streaming(struct caller *caller)
{
    free(caller_post(caller, "/v1/completions",
                     json_pack("{s:s, s:s}", "model", SIM_MODEL, "prompt",
                               "The three books most often bought together are")));
}

static void sample_two_choices(struct caller *caller)
{
    json_t *messages = json_pack("[o]", message("user", "Write a slogan for the winter sale."));
    json_t *body = streamed_chat(SIM_MODEL, messages, 14);
    json_object_set_new(body, "n", json_integer(2));
    free(caller_post(caller, CHAT_PATH, body));
}

static void embed(struct caller *caller)
{
    free(caller_post(caller, "/v1/embeddings",
                     json_pack("{s:s, s:s}", "model", SIM_MODEL, "input",
                               "a field guide to the mosses of northern coasts")));
}

static void disconnect_mid_stream(struct caller *caller)
{
    caller->hang_up_after_events = 12;
    ask(caller, SIM_MODEL, "Retell every novel in the catalogue.", 2000);
}

/* Timed for the default two slots: the first callers queue briefly, and the long prompt has the
 * engine to itself. That leaves the agent's cache misses as the one trouble to report. */
const struct scene scenes[SCENE_COUNT] = {
    {0, discuss_checkout},
    {400, discuss_search},
    {900, ask_briefly},
    {1700, complete_without_streaming},
    {2300, disconnect_mid_stream},
    {2700, embed},
    {2900, sample_two_choices},
    {3400, ask_briefly},
    {3800, run_agent_with_timestamp},
    {6000, summarise_long_log},
};
