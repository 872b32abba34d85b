#include "foreign_file.h"

#include "base/skim.h"
#include "record/record_json.h"

enum {
    MAX_SHOWN_KEY_BYTES = 40
};

#define MAGIC(offset, bytes)     \
    offset,                      \
    {                            \
        bytes, sizeof(bytes) - 1 \
    }

static const struct {
    size_t offset;
    struct text bytes;
    const char *description;
} magic_numbers[] = {
    {MAGIC(0, "\x28\xb5\x2f\xfd"), "compressed with zstd; pipe it through zstdcat"},
    {MAGIC(0, "\xfd\x37zXZ\0"), "compressed with xz; pipe it through xzcat"},
    {MAGIC(4, "1AY&SY"), "compressed with bzip2; pipe it through bzcat"},
    {MAGIC(0, "\x04\x22\x4d\x18"), "compressed with LZ4; pipe it through lz4cat"},
    {MAGIC(0, "\x1f\x8b\x08"), "gzipped twice; pipe it through zcat"},
    {MAGIC(0, "PK\3\4"), "a zip archive or a spreadsheet"},
    {MAGIC(257, "ustar\0"), "a tar archive; unpack it"},
    {MAGIC(257, "ustar  \0"), "a tar archive; unpack it"},
    {MAGIC(0, "SQLite format 3\0"),
     "an SQLite database; if it is tracecar's, give its whole data directory"},
    {MAGIC(0, "PAR1"), "a Parquet file"},
    {MAGIC(0, "\xff\xfe"), "UTF-16 text; pipe it through iconv -f UTF-16 -t UTF-8"},
    {MAGIC(0, "\xfe\xff"), "UTF-16 text; pipe it through iconv -f UTF-16 -t UTF-8"},
};

/* These only improve the message. Whether a line is a record does not depend on them. */
static const struct {
    const char *keys[2];
    const char *description;
} json_formats[] = {
    {{"metadata", "metrics"}, "aiperf's export of its requests"},
    {{"metadata", "start_perf_ns"}, "aiperf's raw export of its requests"},
    {{"hash_ids"}, "a Mooncake trace, which lists requests to send"},
    {{"timestamp", "input_length"}, "a Mooncake trace, which lists requests to send"},
    {{"tokenizer_id", "num_prompts"}, "the result of vLLM's benchmark"},
    {{"total_output_tokens_retokenized"}, "the result of SGLang's benchmark"},
    {{"resourceSpans"}, "OTLP traces"},
    {{"resourceMetrics"}, "OTLP metrics"},
    {{"resourceLogs"}, "OTLP logs"},
    {{"request_count", "success_count"}, "the output of tracecar summary"},
};

const char *foreign_file_by_magic(struct text start)
{
    for (size_t i = 0; i < ARRAY_COUNT(magic_numbers); i++) {
        size_t offset = magic_numbers[i].offset;
        if (start.len > offset &&
            text_starts_with(text_after(start, offset), magic_numbers[i].bytes))
            return magic_numbers[i].description;
    }
    return NULL;
}

static const char *known_json_format(struct text object)
{
    for (size_t i = 0; i < ARRAY_COUNT(json_formats); i++) {
        const char *const *keys = json_formats[i].keys;
        if (skim_member(object, keys[0]).data && (!keys[1] || skim_member(object, keys[1]).data))
            return json_formats[i].description;
    }
    return NULL;
}

static void describe_object(struct buf *out, struct text object)
{
    const char *known = known_json_format(object);
    if (known) {
        buf_puts(out, known);
        return;
    }
    buf_puts(out, "another program's JSON");
    struct text key, value;
    for (struct skim_cursor cursor = skim_object(object);
         skim_next_member(&cursor, &key, &value);) {
        if (!record_json_has_key(key)) {
            buf_puts(out, ", with keys such as ");
            buf_add(out, text_clip(key, MAX_SHOWN_KEY_BYTES));
            return;
        }
    }
}

static bool is_whole_object(struct text line)
{
    struct text unused;
    return SKIM_FIELDS(line, SKIM(unused));
}

/* An array, or an object that goes on over several lines. */
static bool starts_json_document(struct text line)
{
    struct text rest = text_trim(text_after(line, 1));
    if (skim_is_array(line))
        return !rest.len || skim_is_object(rest) || text_is(rest, "]");
    return skim_is_object(line) && (!rest.len || text_ends_with(rest, TEXT(",")));
}

static bool is_binary(struct text line)
{
    for (size_t i = 0; i < line.len; i++) {
        if ((unsigned char)line.data[i] < '\t')
            return true;
    }
    return text_utf8_len(line) < line.len;
}

/* A table's heading has few words for each separator, unlike a sentence. */
static bool is_table_heading(struct text line)
{
    size_t separators = 0, spaces = 0;
    for (size_t i = 0; i < line.len; i++) {
        separators += line.data[i] == ',' || line.data[i] == ';' || line.data[i] == '\t';
        spaces += line.data[i] == ' ';
    }
    return !skim_is_object(line) && 2 * separators > spaces;
}

void foreign_file_describe(struct buf *out, struct text first_line)
{
    if (is_whole_object(first_line))
        describe_object(out, first_line);
    else if (is_binary(first_line))
        buf_puts(out, "binary data, or text that is not UTF-8");
    else if (memchr(first_line.data, '\r', first_line.len))
        buf_puts(out, "text whose lines end in CR, and not in LF or CRLF");
    else if (starts_json_document(first_line))
        buf_puts(out, "a JSON array or indented JSON, and not one object on each line");
    else if (is_table_heading(first_line))
        buf_puts(out, "a table, such as CSV");
    else
        buf_puts(out, "text in which no line is a whole record");
}
