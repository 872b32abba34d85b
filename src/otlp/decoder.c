#include "decoder.h"

#include <endian.h>
#include <math.h>
#include <pb_decode.h>
#include <resolv.h>

struct field_cursor decode_members(struct value message, enum otlp_type type)
{
    struct field_cursor cursor = {.rest = message, .owner = type};
    if (message.encoding == ENCODING_JSON)
        cursor.json = skim_object(message.bytes);
    return cursor;
}

static bool read_payload(pb_istream_t *stream, pb_wire_type_t wire_type, uint64_t *bits,
                         size_t *len)
{
    size_t before = stream->bytes_left;
    uint32_t fixed32 = 0;
    bool ok = false;
    switch (wire_type) {
    case PB_WT_VARINT:
        ok = pb_decode_varint(stream, bits);
        break;
    case PB_WT_64BIT:
        ok = pb_decode_fixed64(stream, bits);
        break;
    case PB_WT_32BIT:
        ok = pb_decode_fixed32(stream, &fixed32);
        *bits = fixed32;
        break;
    case PB_WT_STRING:
        if (!pb_decode_varint(stream, bits) || *bits > stream->bytes_left)
            return false;
        before = stream->bytes_left;
        ok = pb_read(stream, NULL, *bits);
        break;
    default:
        break;
    }
    *len = before - stream->bytes_left;
    return ok;
}

static bool decode_any_member(struct field_cursor *cursor, uint32_t *number,
                              pb_wire_type_t *wire_type, struct value *value)
{
    struct text *rest = &cursor->rest.bytes;
    pb_istream_t stream = pb_istream_from_buffer((const pb_byte_t *)rest->data, rest->len);
    size_t len;
    bool at_end;
    *value = (struct value){ENCODING_PROTOBUF, NO_TEXT, 0};
    if (!rest->len || cursor->failed)
        return false;
    bool has_tag = pb_decode_tag(&stream, wire_type, number, &at_end) && *number;
    if (!has_tag || !read_payload(&stream, *wire_type, &value->bits, &len)) {
        cursor->failed = true;
        return false;
    }
    cursor->whole = (struct text){rest->data, rest->len - stream.bytes_left};
    value->bytes = text_after(cursor->whole, cursor->whole.len - len);
    *rest = text_after(*rest, cursor->whole.len);
    return true;
}

/* Nearly every member has a tag of one byte, and then eight bytes or a length of one byte. Those
 * are read here, several times faster than nanopb reads them. */
static inline bool next_protobuf_member(struct field_cursor *cursor, uint32_t *number,
                                        pb_wire_type_t *wire_type, struct value *value)
{
    struct text rest = cursor->rest.bytes;
    const uint8_t *bytes = (const uint8_t *)rest.data;
    if (!rest.len)
        return false;
    if (rest.len < 2 || bytes[0] < 8 || bytes[0] > INT8_MAX || cursor->failed)
        return decode_any_member(cursor, number, wire_type, value);
    *number = bytes[0] >> 3;
    *wire_type = bytes[0] & 7;
    if (*wire_type == PB_WT_STRING && bytes[1] <= INT8_MAX && bytes[1] <= rest.len - 2) {
        *value = (struct value){ENCODING_PROTOBUF, {rest.data + 2, bytes[1]}, bytes[1]};
    } else if (*wire_type == PB_WT_64BIT && rest.len > sizeof(value->bits)) {
        *value = (struct value){ENCODING_PROTOBUF, {rest.data + 1, sizeof(value->bits)}, 0};
        memcpy(&value->bits, value->bytes.data, sizeof(value->bits));
        value->bits = le64toh(value->bits);
    } else {
        return decode_any_member(cursor, number, wire_type, value);
    }
    size_t len = (size_t)(value->bytes.data - rest.data) + value->bytes.len;
    cursor->whole = (struct text){rest.data, len};
    cursor->rest.bytes = (struct text){rest.data + len, rest.len - len};
    return true;
}

static enum otlp_field field_numbered(enum otlp_type owner, uint32_t number)
{
    switch ((uint64_t)number << 8 | owner) {
#define ONE(owner, field, number, ...) \
    case (number) << 8 | TYPE_##owner: \
        return owner##_##field;
#define MANY ONE
#include "schema_table.h"
#undef ONE
#undef MANY
    default:
        return UNKNOWN_FIELD;
    }
}

static bool next_json_field(struct field_cursor *cursor, enum otlp_field *field,
                            struct value *value)
{
    struct text key;
    *value = (struct value){.encoding = ENCODING_JSON};
    if (!skim_next_member(&cursor->json, &key, &value->bytes))
        return false;
    cursor->whole = (struct text){key.data, (size_t)(cursor->json.at - key.data)};
    for (*field = 0; *field < UNKNOWN_FIELD; ++*field) {
        const struct otlp_field_spec *spec = &otlp_fields[*field];
        if (spec->owner == cursor->owner && skim_string_is(key, spec->name))
            break;
    }
    return true;
}

static bool next_protobuf_field(struct field_cursor *cursor, enum otlp_field *field,
                                struct value *value)
{
    pb_wire_type_t wire_type;
    uint32_t number;
    if (!next_protobuf_member(cursor, &number, &wire_type, value))
        return false;
    *field = field_numbered(cursor->owner, number);
    if (*field != UNKNOWN_FIELD && wire_type_of(*field) != wire_type)
        *field = UNKNOWN_FIELD;
    return true;
}

bool decode_next_member(struct field_cursor *cursor, enum otlp_field *field, struct value *value)
{
    if (cursor->rest.encoding == ENCODING_JSON)
        return next_json_field(cursor, field, value);
    return next_protobuf_field(cursor, field, value);
}

struct field_cursor decode_values(struct value message, enum otlp_field field)
{
    struct field_cursor cursor = {.rest = message, .field = field};
    if (message.encoding == ENCODING_JSON) {
        cursor.failed =
            !SKIM_FIELDS(message.bytes, {text_of(otlp_fields[field].name), &cursor.rest.bytes});
        cursor.json = skim_array(cursor.rest.bytes);
    }
    return cursor;
}

bool decode_next_value(struct field_cursor *cursor, struct value *value)
{
    *value = cursor->rest;
    if (value->encoding == ENCODING_PROTOBUF) {
        pb_wire_type_t wire_type;
        for (uint32_t number; next_protobuf_member(cursor, &number, &wire_type, value);) {
            if (number == otlp_fields[cursor->field].number &&
                wire_type == wire_type_of(cursor->field))
                return true;
        }
        return false;
    }
    if (!value->bytes.data || !otlp_fields[cursor->field].is_repeated) {
        cursor->rest.bytes = NO_TEXT;
        return value->bytes.data != NULL;
    }
    bool found = skim_next_element(&cursor->json, &value->bytes);
    cursor->failed = cursor->json.failed;
    return found;
}

struct value decode_one(struct value message, enum otlp_field field)
{
    struct value last = {.encoding = message.encoding}, value;
    for (struct field_cursor values = decode_values(message, field);
         decode_next_value(&values, &value);)
        last = value;
    return last;
}

static struct text unquoted(struct text json)
{
    return skim_is_string(json) ? (struct text){json.data + 1, json.len - 2} : json;
}

/* OTLP asks for numbers, but a general protobuf library writes the names. */
static bool read_enum_name(struct text name, enum otlp_field field, int64_t *integer)
{
    struct text names = field == SPAN_KIND ? TEXT("_UNSPECIFIED,_INTERNAL,_SERVER,_CLIENT,"
                                                  "_PRODUCER,_CONSUMER")
                                           : TEXT("_UNSET,_OK,_ERROR");
    for (*integer = 0; names.data; ++*integer) {
        if (text_ends_with(name, text_split(&names, ',')))
            return true;
    }
    return false;
}

bool decode_integer(struct value value, enum otlp_field field, int64_t *integer)
{
    enum otlp_type type = otlp_fields[field].type;
    struct text spelling = unquoted(value.bytes);
    double real;
    *integer = (int64_t)value.bits;
    if (value.encoding == ENCODING_PROTOBUF || !spelling.data)
        return spelling.data != NULL;
    if (type == TYPE_BOOL) {
        *integer = skim_is_true(spelling);
        return *integer || text_is(spelling, "false");
    }
    if (text_to_int(spelling, integer))
        return true;
    if (!skim_number(spelling, &real) || real < -0x1p63 || real >= 0x1p63)
        return type == TYPE_ENUM && read_enum_name(spelling, field, integer);
    *integer = (int64_t)real;
    return true;
}

int64_t decode_integer_of(struct value message, enum otlp_field field)
{
    int64_t integer;
    return decode_integer(decode_one(message, field), field, &integer) ? integer : 0;
}

bool decode_double(struct value value, double *real)
{
    struct text spelling = unquoted(value.bytes);
    memcpy(real, &value.bits, sizeof(*real));
    if (value.encoding == ENCODING_PROTOBUF || !spelling.data)
        return spelling.data != NULL;
    if (text_is(spelling, "NaN"))
        *real = NAN;
    else if (text_ends_with(spelling, TEXT("Infinity")))
        *real = spelling.data[0] == '-' ? -INFINITY : INFINITY;
    else
        return skim_number(spelling, real);
    return true;
}

static bool read_base64(struct text json, struct buf *out)
{
    struct buf digits = BUF(3 * json.len);
    skim_append(&digits, json, SIZE_MAX);
    int len = -1;
    if (buf_string(&digits) && buf_reserve(out, digits.len))
        len = b64_pton(digits.data, (unsigned char *)out->data + out->len, digits.len);
    out->len += len > 0 ? (size_t)len : 0;
    buf_fini(&digits);
    return len >= 0;
}

bool decode_text(struct value value, enum otlp_field field, struct buf *out)
{
    enum otlp_type type = otlp_fields[field].type;
    if (value.encoding == ENCODING_PROTOBUF) {
        buf_add(out, value.bytes);
        return value.bytes.data && !out->error;
    }
    if (!skim_is_string(value.bytes))
        return false;
    if (type == TYPE_BYTES)
        return read_base64(value.bytes, out);
    if (type != TYPE_ID)
        return skim_append(out, value.bytes, SIZE_MAX);
    size_t size = value.bytes.len / 2 - 1;
    if (!buf_reserve(out, size))
        return false;
    if (!skim_hex(value.bytes, out->data + out->len, size))
        return false;
    out->len += size;
    return true;
}

bool decode_id(struct value value, void *id, size_t size)
{
    if (value.encoding == ENCODING_JSON)
        return skim_hex(value.bytes, id, size);
    if (value.bytes.len == size)
        memcpy(id, value.bytes.data, size);
    return value.bytes.len == size;
}

bool decode_is(struct value value, const char *string)
{
    return value.encoding == ENCODING_JSON ? skim_string_is(value.bytes, string)
                                           : text_is(value.bytes, string);
}
