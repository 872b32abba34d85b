#include "record/member.h"

#include <assert.h>
#include <math.h>

#include "base/emit.h"
#include "base/skim.h"

enum {
    MAX_MEMBERS = 96
};

int64_t member_number(const struct member *member, const void *object, const struct record *record)
{
    const void *field = (const char *)object + member->offset;
    if (member->compute)
        return member->compute(record);
    if (member->type == MEMBER_CODE) {
        int code = member->size == 1 ? *(const uint8_t *)field : *(const int *)field;
        return code ? code : UNKNOWN;
    }
    int64_t number = *(const int64_t *)field;
    if (member->type == MEMBER_INSTANT)
        return number ? number - record->arrival_ns : UNKNOWN;
    return number;
}

static struct text text_in(const struct member *member, const void *field)
{
    if (member->type == MEMBER_TEXT)
        return *(const struct text *)field;
    return text_of(member->type == MEMBER_ENUM ? member->names[*(const unsigned *)field]
                                               : *(const char *const *)field);
}

static bool write_number(struct buf *out, const struct member *member, int64_t number)
{
    if (number == UNKNOWN)
        return false;
    if (member->type == MEMBER_COUNT || member->type == MEMBER_CODE)
        buf_add_int(emit_key(out, member->key), number);
    else
        buf_add_seconds(emit_key(out, member->key), number);
    return true;
}

/* Returns false, and writes nothing, if the value is unknown. */
static bool write_if_known(struct buf *out, const struct member *member, const void *object,
                           const struct record *record, bool is_sparse)
{
    const void *field = (const char *)object + member->offset;
    switch (member->type) {
    case MEMBER_CUSTOM:
        member->write(out, member->key, record);
        return true;
    case MEMBER_TEXT:
    case MEMBER_STRING:
    case MEMBER_ENUM:
        if (!text_in(member, field).data)
            return false;
        emit_string(emit_key(out, member->key), text_in(member, field));
        return true;
    case MEMBER_DOUBLE:
        if (isnan(*(const double *)field))
            return false;
        emit_double(emit_key(out, member->key), *(const double *)field);
        return true;
    case MEMBER_BOOL:
        if (is_sparse && !*(const bool *)field)
            return false;
        emit_bool(emit_key(out, member->key), *(const bool *)field);
        return true;
    case MEMBER_TRISTATE:
        if (*(const enum tristate *)field == TRISTATE_UNKNOWN)
            return false;
        tristate_write(emit_key(out, member->key), *(const enum tristate *)field);
        return true;
    case MEMBER_ID:
        if (memcmp(field, &(struct trace_id){0}, member->size) == 0)
            return false;
        emit_hex(emit_key(out, member->key), field, member->size);
        return true;
    default:
        return write_number(out, member, member_number(member, object, record));
    }
}

void member_write(struct buf *out, const struct member *member, const void *object,
                  const struct record *record, bool is_sparse)
{
    if (!write_if_known(out, member, object, record, is_sparse) && !is_sparse)
        buf_puts(emit_key(out, member->key), "null");
}

void members_write(struct buf *out, const struct member *members, size_t count, const void *object,
                   const struct record *record)
{
    buf_putc(out, '{');
    for (size_t i = 0; i < count; i++)
        member_write(out, &members[i], object, record, true);
    buf_putc(out, '}');
}

static bool read_number(const struct member *member, void *field, const struct record *record,
                        struct text value)
{
    bool is_time = member->type == MEMBER_SECONDS || member->type == MEMBER_INSTANT;
    int64_t number = is_time ? skim_nanoseconds(value) : skim_count(value);
    if (!is_time && number == UNKNOWN)
        text_to_int(value, &number); /* a sum of counts may pass 2^53 */
    if (number < 0 || (member->type == MEMBER_CODE && number > UINT16_MAX))
        return false;
    if (member->type != MEMBER_CODE)
        *(int64_t *)field = number + (member->type == MEMBER_INSTANT ? record->arrival_ns : 0);
    else if (member->size == 1)
        *(uint8_t *)field = (uint8_t)number;
    else
        *(int *)field = (int)number;
    return true;
}

static enum error read_text(const struct member *member, void *field, struct record *record,
                            struct text value)
{
    /* Writing the label replaced each byte that was not UTF-8 with U+FFFD, which takes three. */
    size_t room = 3 * (value.len < MAX_LABEL_BYTES ? value.len : MAX_LABEL_BYTES);
    if (!skim_is_string(value))
        return ERROR_CORRUPT;
    char *decoded = record_alloc(record, room + 1);
    if (!decoded)
        return ERROR_NO_MEMORY;
    size_t len = skim_decode(value, decoded, room);
    decoded[len] = '\0';
    if (member->type == MEMBER_TEXT)
        *(struct text *)field = (struct text){decoded, len};
    else
        *(const char **)field = decoded;
    return NO_ERROR;
}

static bool read_scalar(const struct member *member, void *field, const struct record *record,
                        struct text value)
{
    switch (member->type) {
    case MEMBER_DOUBLE:
        return skim_number(value, field);
    case MEMBER_BOOL:
        *(bool *)field = skim_is_true(value);
        return skim_is_true(value) || text_is(value, "false");
    case MEMBER_TRISTATE:
        *(enum tristate *)field = tristate_of(skim_is_true(value));
        return skim_is_true(value) || text_is(value, "false");
    case MEMBER_ID:
        return skim_hex(value, field, member->size);
    case MEMBER_ENUM:
        for (unsigned i = 0; i < member->size; i++) {
            *(unsigned *)field = i;
            if (member->names[i] && skim_string_is(value, member->names[i]))
                return true;
        }
        return false;
    default:
        return read_number(member, field, record, value);
    }
}

enum error member_read(const struct member *member, struct text value, void *object,
                       struct record *record)
{
    void *field = (char *)object + member->offset;
    if (!value.data || member->compute || skim_is_nonfinite(value))
        return NO_ERROR;
    if (member->type == MEMBER_CUSTOM)
        return member->read ? member->read(record, value) : NO_ERROR;
    if (member->type == MEMBER_TEXT || member->type == MEMBER_STRING)
        return read_text(member, field, record, value);
    return read_scalar(member, field, record, value) ? NO_ERROR : ERROR_CORRUPT;
}

enum error members_read(struct text json, const struct member *members, size_t count, void *object,
                        struct record *record)
{
    struct skim_field fields[MAX_MEMBERS];
    struct text values[MAX_MEMBERS];
    assert(count && count <= MAX_MEMBERS);
    for (size_t i = 0; i < count; i++)
        fields[i] = (struct skim_field){text_of(members[i].key), &values[i]};
    enum error error = skim_fields(json, fields, count) ? NO_ERROR : ERROR_CORRUPT;
    for (size_t i = 0; i < count && !error; i++)
        error = member_read(&members[i], values[i], object, record);
    return error;
}
