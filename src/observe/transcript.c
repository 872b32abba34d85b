#include "transcript.h"

#include <stdlib.h>

#include "base/emit.h"
#include "parts.h"

enum {
    MAX_CHOICES = 16,
    MAX_TOOL_CALLS = 32,
    MAX_BREAKS = 64
};

/* Once cut, a text takes no more pieces: a later, shorter one would fit and leave a hole. */
struct captured_text {
    struct buf text;
    bool cut;
};

struct tool_call {
    int64_t choice;
    int64_t index;
    struct captured_text id, name, arguments;
};

struct transcript {
    size_t max_text_bytes;
    struct allowance *allowance;
    size_t total_bytes;
    bool truncated;
    struct captured_text outputs[MAX_CHOICES][2]; /* by output_kind */
    struct tool_call calls[MAX_TOOL_CALLS];
    size_t call_count;
    size_t breaks[MAX_BREAKS]; /* where parts of the first choice's text end */
    size_t break_count;
    size_t call_places[MAX_TOOL_CALLS]; /* how much of that text came before each of its calls */
    size_t call_place_count;
};

struct transcript *transcript_new(size_t max_text_bytes, struct allowance *allowance)
{
    struct transcript *transcript = calloc(1, sizeof(*transcript));
    if (transcript) {
        transcript->max_text_bytes = max_text_bytes;
        transcript->allowance = allowance;
    }
    return transcript;
}

void transcript_free(struct transcript *transcript)
{
    if (!transcript)
        return;
    for (size_t i = 0; i < MAX_CHOICES; i++) {
        buf_fini(&transcript->outputs[i][OUTPUT_TEXT].text);
        buf_fini(&transcript->outputs[i][OUTPUT_REASONING].text);
    }
    for (size_t i = 0; i < transcript->call_count; i++) {
        buf_fini(&transcript->calls[i].id.text);
        buf_fini(&transcript->calls[i].name.text);
        buf_fini(&transcript->calls[i].arguments.text);
    }
    free(transcript);
}

static void append(struct transcript *transcript, struct captured_text *into, struct text value)
{
    size_t before = into->text.len;
    if (!into->text.max_bytes)
        into->text = BUF_WITHIN(transcript->max_text_bytes, transcript->allowance);
    if (transcript->total_bytes >= TEXTS_PER_ATTRIBUTE * transcript->max_text_bytes)
        into->cut = true;
    if (!into->cut)
        into->cut = !parts_append_decoded(&into->text, value);
    transcript->total_bytes += into->text.len - before;
    transcript->truncated |= into->cut;
}

static bool has_room_for(struct transcript *transcript, int64_t choice)
{
    if (transcript && choice >= MAX_CHOICES)
        transcript->truncated = true;
    return transcript && choice < MAX_CHOICES;
}

void transcript_add(struct transcript *transcript, int64_t choice, enum output_kind kind,
                    struct text value)
{
    if (has_room_for(transcript, choice) && skim_is_string(value))
        append(transcript, &transcript->outputs[choice][kind], value);
}

void transcript_end_part(struct transcript *transcript)
{
    if (!transcript)
        return;
    size_t len = transcript->outputs[0][OUTPUT_TEXT].text.len, count = transcript->break_count;
    if (count < MAX_BREAKS && len > (count ? transcript->breaks[count - 1] : 0))
        transcript->breaks[transcript->break_count++] = len;
}

void transcript_place_tool_call(struct transcript *transcript)
{
    if (!transcript || transcript->call_place_count == MAX_TOOL_CALLS)
        return;
    transcript_end_part(transcript);
    transcript->call_places[transcript->call_place_count++] =
        transcript->outputs[0][OUTPUT_TEXT].text.len;
}

void transcript_add_or_replace(struct transcript *transcript, int64_t choice, struct text value)
{
    if (!has_room_for(transcript, choice) || transcript->outputs[choice][OUTPUT_TEXT].cut)
        return;
    struct buf *kept = &transcript->outputs[choice][OUTPUT_TEXT].text;
    struct buf start = BUF(transcript->max_text_bytes);
    skim_append(&start, value, kept->len);
    if (text_equals(buf_text(&start), buf_text(kept))) {
        transcript->total_bytes -= kept->len;
        kept->len = 0;
    }
    buf_fini(&start);
    transcript_add(transcript, choice, OUTPUT_TEXT, value);
}

static struct tool_call *find_call(struct transcript *transcript, int64_t choice, int64_t index)
{
    for (size_t i = 0; i < transcript->call_count && index != UNKNOWN; i++) {
        if (transcript->calls[i].choice == choice && transcript->calls[i].index == index)
            return &transcript->calls[i];
    }
    if (transcript->call_count == MAX_TOOL_CALLS) {
        transcript->truncated = true;
        return NULL;
    }
    struct tool_call *call = &transcript->calls[transcript->call_count++];
    call->choice = choice;
    call->index = index;
    return call;
}

void transcript_add_tool_call(struct transcript *transcript, int64_t choice,
                              const struct tool_call_piece *piece)
{
    if (!has_room_for(transcript, choice))
        return;
    struct tool_call *call = find_call(transcript, choice, piece->index);
    if (!call)
        return;
    if (!call->id.text.len)
        append(transcript, &call->id, piece->id);
    if (!call->name.text.len)
        append(transcript, &call->name, piece->name);
    append(transcript, &call->arguments, piece->arguments);
}

/* The part of a text from `start` to `end`, unless that is empty. */
static void write_text(struct buf *out, enum prompt_piece_kind kind,
                       const struct captured_text *captured, size_t start, size_t end)
{
    struct text text = buf_text(&captured->text);
    if (start < end)
        parts_write(out,
                    (struct prompt_piece){.kind = kind, .value = {text.data + start, end - start}},
                    captured->cut && end == text.len);
}

/* Writes the choice's calls from the one at `next` on, as far as they came before the text at
 * `offset`. Returns the first that is left. */
static size_t write_calls(struct buf *out, const struct transcript *transcript, size_t choice,
                          size_t next, size_t offset)
{
    for (; next < transcript->call_count; next++) {
        const struct tool_call *call = &transcript->calls[next];
        size_t place =
            next < transcript->call_place_count ? transcript->call_places[next] : SIZE_MAX;
        if (place > offset)
            break;
        if (call->choice == (int64_t)choice)
            parts_write(out,
                        (struct prompt_piece){PIECE_TOOL_CALL, buf_text(&call->arguments.text),
                                              buf_text(&call->id.text), buf_text(&call->name.text)},
                        call->arguments.cut);
    }
    return next;
}

static void write_parts(struct buf *out, const struct transcript *transcript, size_t choice)
{
    const struct captured_text *reasoning = &transcript->outputs[choice][OUTPUT_REASONING];
    const struct captured_text *text = &transcript->outputs[choice][OUTPUT_TEXT];
    size_t break_count = choice ? 0 : transcript->break_count, next_call = 0;
    write_text(out, PIECE_REASONING, reasoning, 0, reasoning->text.len);
    for (size_t i = 0, start = 0, end; start < text->text.len; i++, start = end) {
        end = i < break_count ? transcript->breaks[i] : text->text.len;
        next_call = write_calls(out, transcript, choice, next_call, start);
        write_text(out, PIECE_TEXT, text, start, end);
    }
    write_calls(out, transcript, choice, next_call, SIZE_MAX);
}

/* Backends such as Phoenix reject all of the messages if one has no finish reason. */
static struct text finish_reason(const struct record *record, size_t choice)
{
    if (record->choices[choice].finish_reason.data)
        return record->choices[choice].finish_reason;
    return record->outcome == OUTCOME_OK && record->choices[choice].seen ? TEXT("") : TEXT("error");
}

void transcript_write(const struct transcript *transcript, const struct record *record,
                      struct content *content)
{
    if (!transcript || !record->tracked_choices)
        return;
    struct buf out = parts_open_list(transcript->max_text_bytes);
    for (size_t i = 0; i < record->tracked_choices && i < MAX_CHOICES; i++) {
        parts_open_message(&out, TEXT("assistant"));
        write_parts(&out, transcript, i);
        buf_putc(&out, ']');
        emit_string(emit_key(&out, "finish_reason"), finish_reason(record, i));
        buf_putc(&out, '}');
    }
    content->output_messages = parts_take_list(&out);
    content->truncated |= transcript->truncated;
}
