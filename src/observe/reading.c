#include "reading.h"

#include <ctype.h>
#include <math.h>

enum {
    MAX_WORD_BYTES = 64
};

/* Longer than any request lasts, and small enough to add up without overflow. */
static const double max_duration_ns = 1e17;

static const struct choice unknown_choice = {
    .input_tokens = UNKNOWN, .cached_tokens = UNKNOWN, .output_tokens = UNKNOWN};

void reading_init(struct reading *reading, struct record *record)
{
    *reading = (struct reading){
        .record = record,
        .prompt_count = 1,
        .last_finished = UNKNOWN,
        .first_to_output = UNKNOWN,
        .choice_capacity = 1,
    };
    record->choices = &record->only_choice;
}

static bool track_choice(struct reading *reading, size_t index)
{
    struct record *record = reading->record;
    if (index >= MAX_TRACKED_CHOICES)
        return false;
    if (index >= reading->choice_capacity) {
        size_t capacity = 2 * index;
        struct choice *choices = record_alloc(record, capacity * sizeof(*choices));
        if (!choices)
            return false;
        memcpy(choices, record->choices, record->tracked_choices * sizeof(*choices));
        record->choices = choices;
        reading->choice_capacity = capacity;
    }
    while (record->tracked_choices <= index)
        record->choices[record->tracked_choices++] = unknown_choice;
    return true;
}

struct choice *reading_choice(struct reading *reading, int64_t index)
{
    struct record *record = reading->record;
    if (index >= record->choice_count)
        record->choice_count = index + 1;
    if (!track_choice(reading, (size_t)index)) {
        reading->untracked = unknown_choice;
        return &reading->untracked;
    }
    struct choice *choice = &record->choices[index];
    if (!choice->seen)
        reading->seen_choices++;
    choice->seen = true;
    return choice;
}

int64_t reading_index(struct text value)
{
    int64_t index = skim_count(value);
    return index == UNKNOWN ? 0 : index;
}

int64_t reading_expected_choices(const struct reading *reading)
{
    return reading->prompt_count * reading->record->choices_per_prompt;
}

bool reading_all_finished(const struct reading *reading)
{
    return reading->seen_choices && reading->finished_choices == reading->seen_choices;
}

int64_t reading_first_choices_tokens(const struct reading *reading)
{
    const struct record *record = reading->record;
    size_t index = (size_t)reading->first_to_output;
    return index < record->tracked_choices ? record->choices[index].output_tokens : UNKNOWN;
}

static struct text keep_string(struct record *record, struct text value, size_t max_bytes)
{
    char decoded[MAX_LABEL_BYTES];
    size_t len = skim_decode(value, decoded, max_bytes);
    return len ? record_keep(record, (struct text){decoded, len}) : NO_TEXT;
}

void reading_note_sign(struct reading *reading, enum reply_sign sign, struct text value)
{
    if (!reading->record->resembled_engine)
        reading->record->resembled_engine = engine_of_sign(sign, value);
}

void reading_identify(struct reading *reading, struct text id, struct text model)
{
    struct record *record = reading->record;
    if (!record->response_id.data && id.data) {
        record->response_id = keep_string(record, id, MAX_LABEL_BYTES);
        reading_note_sign(reading, SIGN_ID, record->response_id);
    }
    if (!record->response_model.data)
        record->response_model = keep_string(record, model, MAX_LABEL_BYTES);
}

void reading_opening(struct reading *reading)
{
    if (reading->streamed)
        pacing_note_opening(&reading->pacing, reading->record, reading->now_ns);
}

void reading_mark_output(struct reading *reading, int64_t index)
{
    struct choice *choice = reading_choice(reading, index);
    if (reading->first_to_output == UNKNOWN)
        reading->first_to_output = index;
    if (!reading->streamed)
        return;
    reading->has_output = true;
    reading->has_first_choices_output |= index == reading->first_to_output;
    if (!choice->first_output_ns)
        choice->first_output_ns = reading->now_ns;
    choice->last_output_ns = reading->now_ns;
}

void reading_count_output(struct reading *reading, int64_t index, struct text value)
{
    reading_mark_output(reading, index);
    if (index == reading->first_to_output && value.len > 2)
        reading->output_bytes += (int64_t)value.len - 2; /* less its quotes or brackets */
}

void reading_count_tool_output(struct reading *reading, int64_t index, struct text value)
{
    reading->pacing.began_with_tool_call |= reading->first_to_output == UNKNOWN;
    reading_count_output(reading, index, value);
    if (reading->digests_reply && index == 0)
        reply_digest_add(&reading->digest, REPLY_ARGUMENTS, value);
}

void reading_output(struct reading *reading, int64_t index, enum output_kind kind,
                    struct text value)
{
    if (!skim_has_content(value))
        return;
    reading_count_output(reading, index, value);
    reading->pacing.has_reasoning |= kind == OUTPUT_REASONING;
    if (reading->digests_reply && index == 0)
        reply_digest_add(&reading->digest, kind == OUTPUT_REASONING ? REPLY_REASONING : REPLY_TEXT,
                         value);
    transcript_add(reading->transcript, index, kind, value);
}

void reading_tool_call(struct reading *reading, int64_t index, const struct tool_call_piece *piece)
{
    reading_count_tool_output(reading, index, piece->arguments);
    transcript_add_tool_call(reading->transcript, index, piece);
}

void reading_finish(struct reading *reading, int64_t index, struct text reason)
{
    struct choice *choice = reading_choice(reading, index);
    if (choice == &reading->untracked)
        return;
    if (!choice->finished) {
        reading->pacing.finished_ns = reading->now_ns;
        reading->finished_choices++;
    }
    reading->last_finished = index;
    choice->finished = true;
    if (skim_string_is(reason, "load") || skim_string_is(reason, "unload"))
        reading->record->generated_nothing = true;
    else if (!choice->finish_reason.data)
        choice->finish_reason = keep_string(reading->record, reason, MAX_WORD_BYTES);
    if (!reading->failed && (skim_string_is(reason, "abort") || skim_string_is(reason, "error") ||
                             skim_string_is(reason, "cancelled"))) {
        reading->failed = true;
        reading->error_detail = choice->finish_reason;
    }
}

/* Appends `value` if it is a name or a code, which unlike a message cannot quote the prompt. */
static bool add_identifier(struct buf *detail, struct text value)
{
    if (skim_is_string(value))
        value = (struct text){value.data + 1, value.len - 2};
    if (!value.len || value.len > MAX_WORD_BYTES || text_is(value, "error"))
        return false;
    for (size_t i = 0; i < value.len; i++) {
        if (!isalnum((unsigned char)value.data[i]) && value.data[i] != '_' && value.data[i] != '.')
            return false;
    }
    buf_add(detail, value);
    return true;
}

/* The largest number in a message about the context is the prompt's size. */
static int64_t find_refused_tokens(struct text message)
{
    const int64_t most = 100000000;
    int64_t largest = 0, number = 0;
    for (size_t i = 0; i < message.len && largest <= most; i++) {
        char c = message.data[i];
        number = c >= '0' && c <= '9' ? 10 * number + (c - '0') : 0;
        largest = number > largest ? number : largest;
    }
    bool is_only_a_bound = text_contains(message, TEXT("at least"));
    return largest > 0 && largest <= most && !is_only_a_bound ? largest : UNKNOWN;
}

/* Only the start is read, since the rest may quote the request. */
static void read_error_signs(struct record *record, struct text message)
{
    char decoded[256];
    struct text start = {decoded, skim_decode(message, decoded, sizeof(decoded))};
    enum cause cause = engine_cause_of_error(start);
    if (cause == CAUSE_CONTEXT_OVERFLOW)
        record->refused_tokens = find_refused_tokens(start);
    if (cause == CAUSE_CONTEXT_OVERFLOW || record->engine_status / 100 != 4)
        record->error_cause = cause;
}

void reading_fail(struct reading *reading, struct text holder)
{
    if (reading->failed)
        return;
    reading->failed = true;

    struct text error, error_type, type, code, message;
    SKIM_FIELDS(holder, SKIM(error), SKIM(error_type));
    SKIM_FIELDS(skim_is_object(error) ? error : holder, SKIM(type), SKIM(code), SKIM(message));
    if (skim_is_string(error))
        message = error;
    reading->rejected =
        reading->first_to_output == UNKNOWN &&
        (skim_count(code) / 100 == 4 || skim_string_is(type, "invalid_request_error") ||
         skim_string_is(error_type, "validation") || skim_string_is(error_type, "overloaded"));

    struct buf detail = BUF(MAX_LABEL_BYTES);
    const struct text candidates[] = {error_type, type, code};
    for (size_t i = 0; i < ARRAY_COUNT(candidates); i++) {
        if (add_identifier(&detail, candidates[i]))
            break;
    }
    reading->error_detail = record_keep(reading->record, buf_text(&detail));
    buf_fini(&detail);

    read_error_signs(reading->record, message);

    /* A refusal of credentials often quotes them. */
    int status = reading->record->engine_status;
    if (reading->transcript && status != 401 && status != 403 && skim_has_content(message)) {
        char decoded[MAX_ERROR_MESSAGE_BYTES];
        reading->error_message = strndup(decoded, skim_decode(message, decoded, sizeof(decoded)));
    }
}

void reading_count(int64_t *count, struct text value)
{
    reading_update(count, skim_count(value));
}

void reading_duration(int64_t *duration_ns, struct text value, int64_t unit_ns)
{
    double amount;
    if (skim_number(value, &amount) && amount >= 0 && amount * (double)unit_ns < max_duration_ns)
        reading_update(duration_ns, llround(amount * (double)unit_ns));
}

static void add_count(int64_t *sum, int64_t count)
{
    if (*sum == UNKNOWN || count == UNKNOWN || __builtin_add_overflow(*sum, count, sum))
        *sum = UNKNOWN;
}

/* Outputs add up over all choices, and inputs over the first choice of each prompt. */
static struct choice sum_choices(const struct reading *reading)
{
    const struct record *record = reading->record;
    bool all_present = reading->seen_choices == record->choice_count &&
                       (reading->seen_choices >= reading_expected_choices(reading) ||
                        (reading->end_mark && !reading->failed));
    if (!reading->seen_choices || !all_present)
        return unknown_choice;

    struct choice sum = {0};
    const struct choice *counted = NULL;
    size_t counted_choices = 0;
    for (size_t i = 0; i < record->tracked_choices; i++) {
        const struct choice *choice = &record->choices[i];
        add_count(&sum.output_tokens, choice->output_tokens);
        if ((int64_t)i % record->choices_per_prompt == 0) {
            add_count(&sum.input_tokens, choice->input_tokens);
            add_count(&sum.cached_tokens, choice->cached_tokens);
        }
        if (choice->output_tokens != UNKNOWN) {
            counted = choice;
            counted_choices++;
        }
    }
    /* A lone usage object on the last chunk of a whole stream is the total. */
    if (counted_choices == 1 && reading->end_mark && !reading->failed &&
        !reading->counts_are_per_choice)
        return *counted;
    return sum;
}

static void settle_counts(struct reading *reading)
{
    struct record *record = reading->record;
    struct token_counts *tokens = &record->tokens;
    struct choice sum = sum_choices(reading);
    if (tokens->input == UNKNOWN)
        tokens->input = sum.input_tokens;
    if (tokens->cached == UNKNOWN)
        tokens->cached = sum.cached_tokens;
    if (tokens->output == UNKNOWN)
        tokens->output = sum.output_tokens;

    /* Drop the counts that are placeholders or cannot be true. */
    if (reading->input_unconfirmed)
        tokens->input = UNKNOWN;
    if (tokens->input == 0 && tokens->output <= 0)
        *tokens = UNKNOWN_TOKENS;
    if (tokens->input != UNKNOWN && tokens->cached > tokens->input)
        tokens->cached = UNKNOWN;
    if (reading->pacing.has_reasoning)
        reading_forget_zero(&tokens->reasoning);
    if (record->type == REQUEST_EMBEDDINGS)
        tokens->output = UNKNOWN;
}

void reading_settle(struct reading *reading)
{
    struct record *record = reading->record;
    bool counted_no_token = record->type == REQUEST_CHAT && record->tokens.output == 0;
    settle_counts(reading);
    counted_no_token |= record->tokens.output == 0;

    int64_t tokens = record->tokens.output;
    if (record->choice_count > 1)
        tokens = reading_first_choices_tokens(reading);
    pacing_settle(&reading->pacing, record, tokens);
    if (record->last_output_ns == reading->pacing.finished_ns && reading->last_finished != UNKNOWN)
        record->choices[reading->last_finished].last_output_ns = record->last_output_ns;

    bool made_no_token = counted_no_token && reading->first_to_output == UNKNOWN;
    /* vLLM gives a decode time of zero for a request that it never started. */
    if (made_no_token && record->outcome != OUTCOME_OK)
        record->reported.decode_ns = UNKNOWN;
    record->generated_nothing =
        record->outcome == OUTCOME_OK && (record->generated_nothing || made_no_token);
}
