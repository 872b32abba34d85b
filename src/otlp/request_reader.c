#include "otlp/request_reader.h"

#include <jansson.h>

#include "decoder.h"
#include "json_repair.h"

/* In rising order. */
enum defect {
    DEFECT_NONE,
    DEFECT_BAD_TEXT, /* repaired when it is written */
    DEFECT_UNUSABLE, /* well formed, but more than a receiver can be expected to take */
    DEFECT_MALFORMED,
};

struct walk {
    engine_span_handler *deliver; /* NULL on the checking pass */
    void *context;
    struct intake_result result;
    bool saw_defect;
    struct engine_span span;
};

static enum defect check_protobuf(struct value value, enum otlp_type type, int depth)
{
    if (type == TYPE_STRING && text_utf8_len(value.bytes) < value.bytes.len)
        return DEFECT_BAD_TEXT;
    if (type < TYPE_REQUEST)
        return DEFECT_NONE;
    if (depth == MAX_OTLP_DEPTH)
        return DEFECT_UNUSABLE;
    struct field_cursor members = decode_members(value, type);
    enum defect worst = DEFECT_NONE;
    for (enum otlp_field field; decode_next_member(&members, &field, &value);) {
        enum defect defect = field == UNKNOWN_FIELD
                                 ? DEFECT_NONE
                                 : check_protobuf(value, otlp_fields[field].type, depth + 1);
        worst = defect > worst ? defect : worst;
    }
    return members.failed ? DEFECT_MALFORMED : worst;
}

/* The skimmer steps over nested values unchecked, and these go into our own documents as they
 * are. jansson sees one small piece at a time, which bounds its memory. */
static enum defect check_json(struct text json)
{
    json_error_t error;
    json_t *parsed = json_loadb(json.data, json.len,
                                JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
    json_decref(parsed);
    /* jansson 2.14 overlooks a NUL byte after a number or a word: see
     * request_with_bad_json_delivers_nothing. */
    if (parsed)
        return memchr(json.data, '\0', json.len) ? DEFECT_MALFORMED : DEFECT_NONE;
    enum json_error_code code = json_error_code(&error);
    return code == json_error_stack_overflow || code == json_error_numeric_overflow ||
                   code == json_error_null_byte_in_key
               ? DEFECT_UNUSABLE
               : DEFECT_MALFORMED;
}

static enum defect check(struct walk *walk, struct value value, enum otlp_type type)
{
    if (!value.bytes.data || (walk->deliver && !walk->saw_defect))
        return DEFECT_NONE;
    bool is_json = value.encoding == ENCODING_JSON;
    enum defect defect = is_json ? check_json(value.bytes) : check_protobuf(value, type, 0);
    walk->saw_defect |= defect != DEFECT_NONE;
    /* An unusable span is left out, but an unusable resource or scope fails the whole request. */
    if (defect == DEFECT_MALFORMED || (defect == DEFECT_UNUSABLE && type != TYPE_SPAN))
        walk->result.problem = is_json ? "a resource, scope or span is not valid JSON"
                                       : "a resource, scope or span is not valid protobuf";
    return defect;
}

static bool read_header(struct engine_span *span, struct value body)
{
    struct value parent = decode_one(body, SPAN_PARENT_ID);
    span->parent_id = (struct span_id){0};
    span->start_unix_ns = decode_integer_of(body, SPAN_START);
    span->end_unix_ns = decode_integer_of(body, SPAN_END);
    if (!decode_id(decode_one(body, SPAN_TRACE_ID), &span->trace_id, sizeof(span->trace_id)))
        return false;
    if (!decode_id(decode_one(body, SPAN_ID), &span->id, sizeof(span->id)))
        return false;
    bool has_parent = parent.bytes.data && !decode_is(parent, "");
    if (has_parent && !decode_id(parent, &span->parent_id, sizeof(span->parent_id)))
        return false;
    return !trace_id_is_zero(&span->trace_id) && !span_id_is_zero(&span->id);
}

static void walk_span(struct walk *walk, struct value body)
{
    struct engine_span span = walk->span;
    enum defect defect =
        body.bytes.len > MAX_ENGINE_SPAN_BYTES ? DEFECT_UNUSABLE : check(walk, body, TYPE_SPAN);
    span.body = body.bytes;
    span.has_bad_text |= defect == DEFECT_BAD_TEXT;
    if (!walk->deliver)
        return;
    if (defect < DEFECT_UNUSABLE && read_header(&span, body))
        walk->deliver(walk->context, &span);
    else
        walk->result.rejected_spans++;
}

static void walk_list(struct walk *walk, struct value message, enum otlp_field field,
                      void (*visit)(struct walk *, struct value))
{
    struct field_cursor values = decode_values(message, field);
    struct value value;
    while (!walk->result.problem && decode_next_value(&values, &value))
        visit(walk, value);
    if (values.failed)
        walk->result.problem =
            message.encoding == ENCODING_JSON
                ? "expected an object in which resourceSpans, scopeSpans and spans are arrays of "
                  "objects"
                : "a field is cut short, or has no valid tag";
}

/* ResourceSpans and ScopeSpans have the same shape: an owner, a list and a schema URL, whose
 * fields follow each other in the schema's table. */
static void walk_level(struct walk *walk, struct value level, enum otlp_field owner,
                       enum origin_part part, void (*visit)(struct walk *, struct value))
{
    struct value parts[] = {decode_one(level, owner), decode_one(level, owner + 2)};
    struct engine_span outer = walk->span;
    size_t bytes = outer.origin[ORIGIN_RESOURCE].len + outer.origin[ORIGIN_RESOURCE_SCHEMA].len;
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++) {
        walk->span.origin[part + i] = parts[i].bytes;
        bytes += parts[i].bytes.len;
        if (bytes > MAX_ORIGIN_BYTES)
            walk->result.problem = "a resource and its scope are larger than 64 KiB";
        else if (check(walk, parts[i], otlp_fields[owner + 2 * i].type))
            walk->span.has_bad_text = true;
    }
    walk_list(walk, level, owner + 1, visit);
    walk->span = outer;
}

static void walk_scope(struct walk *walk, struct value level)
{
    walk_level(walk, level, SCOPE_SPANS_SCOPE, ORIGIN_SCOPE, walk_span);
}

static void walk_resource(struct walk *walk, struct value level)
{
    walk_level(walk, level, RESOURCE_SPANS_RESOURCE, ORIGIN_RESOURCE, walk_scope);
}

struct intake_result otlp_read_request(enum encoding encoding, struct text body,
                                       engine_span_handler *deliver, void *context)
{
    struct buf repaired = BUF(3 * body.len + 1);
    struct value request = {encoding,
                            encoding == ENCODING_JSON ? json_repair(body, &repaired) : body, 0};
    struct walk walk = {.context = context, .span.encoding = encoding};
    walk_list(&walk, request, REQUEST_RESOURCES, walk_resource);
    walk.deliver = deliver;
    walk_list(&walk, request, REQUEST_RESOURCES, walk_resource);
    buf_fini(&repaired);
    return walk.result;
}
