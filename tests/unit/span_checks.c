#include "span_checks.h"

#include "history/disk/group_bytes.h"
#include "otlp/document.h"
#include "record/record_json.h"
#include "record/spans.h"
#include "require.h"

struct buf otlp_of(const struct span_group *group, enum encoding encoding)
{
    struct buf out = BUF(GIB);
    struct otlp_writer writer = {
        .out = &out, .encoding = encoding, .resource = &(struct resource){0}};
    otlp_begin(&writer);
    otlp_add(&writer, group, 0, group->span_count);
    otlp_end(&writer);
    REQUIRE(!out.error);
    return out;
}

static struct buf spans_and_line(struct record *record)
{
    struct buf out = otlp_of(
        &(struct span_group){.record = record, .span_count = spans_count(record)}, ENCODING_JSON);
    record_json_write(&out, record);
    return out;
}

static void check_group_bytes(struct record *record)
{
    struct span_group group = {.record = record,
                               .span_count = spans_count(record),
                               .content = {.input_messages = "[]", .truncated = true}};
    struct span_group *copy;
    struct buf bytes = BUF(GIB);
    group_bytes_write(&bytes, &group);
    REQUIRE(group_bytes_read(&copy, (struct text){bytes.data, bytes.len - 1}) == ERROR_CORRUPT);
    REQUIRE(!group_bytes_read(&copy, buf_text(&bytes)));
    struct buf written = otlp_of(&group, ENCODING_JSON), rebuilt = otlp_of(copy, ENCODING_JSON);
    REQUIRE(text_equals(buf_text(&written), buf_text(&rebuilt)));
    buf_fini(&written);
    buf_fini(&rebuilt);
    buf_fini(&bytes);
    span_group_release(copy);
}

void check_read_back(struct record *record)
{
    check_group_bytes(record);
    struct buf line = BUF(MAX_RECORD_JSON_BYTES);
    struct record *copy = record_new();
    record_json_write(&line, record);
    REQUIRE(!line.error && copy);
    enum error error = record_json_read(copy, buf_text(&line));
    if (error)
        fprintf(stderr, "%s: %s\n", error_message(error), buf_string(&line));
    REQUIRE(!error);
    buf_fini(&line);

    struct buf written = spans_and_line(record), rebuilt = spans_and_line(copy);
    if (!text_equals(buf_text(&written), buf_text(&rebuilt)))
        fprintf(stderr, "%s\n\nread back as\n\n%s\n", buf_string(&written), buf_string(&rebuilt));
    REQUIRE(text_equals(buf_text(&written), buf_text(&rebuilt)));
    buf_fini(&written);
    buf_fini(&rebuilt);
    record_release(copy);
}
