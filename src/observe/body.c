#include "observe/body.h"

#include "base/emit.h"
#include "base/gzip.h"
#include "base/zstd.h"

enum {
    MAX_BOUNDARY_BYTES = 70, /* RFC 2046, 5.1.1 */
    MAX_FIELD_BYTES = 64 * KIB,
    MAX_FORM_BYTES = MIB,
};

/* Of `type; name=value; name="value"`. */
static struct text find_parameter(struct text list, const char *name)
{
    while (list.data) {
        struct text value = text_split(&list, ';');
        if (!text_is_nocase(text_trim(text_split(&value, '=')), name))
            continue;
        value = text_trim(value);
        bool is_quoted = value.len >= 2 && value.data[0] == '"';
        return is_quoted ? (struct text){value.data + 1, value.len - 2} : value;
    }
    return NO_TEXT;
}

void body_format_note(struct body_format *format, struct text header, struct text value)
{
    /* The second is SGLang's name for the first. */
    if (text_is_nocase(header, "content-encoding") || text_is_nocase(header, "x-body-compressed")) {
        if (value.len && !text_is_nocase(text_trim(value), "identity"))
            format->encoding = text_trim(value);
    } else if (text_is_nocase(header, "content-type") &&
               text_is_nocase(text_trim(text_split(&value, ';')), "multipart/form-data")) {
        format->form_boundary = find_parameter(value, "boundary");
    }
}

/* Like text_split, at a separator of several bytes. */
static struct text split_at(struct text *rest, struct text separator)
{
    struct text before = *rest;
    const char *found =
        rest->len ? memmem(rest->data, rest->len, separator.data, separator.len) : NULL;
    if (found)
        before.len = (size_t)(found - before.data);
    *rest = found ? text_after(*rest, before.len + separator.len) : NO_TEXT;
    return before;
}

static void write_field(struct buf *json, struct text part)
{
    struct text head = split_at(&part, TEXT("\r\n\r\n")), name = NO_TEXT;
    while (head.data && part.data && part.len <= MAX_FIELD_BYTES) {
        struct text value = split_at(&head, TEXT("\r\n"));
        if (text_is_nocase(text_split(&value, ':'), "content-disposition") &&
            !find_parameter(value, "filename").data && !find_parameter(value, "filename*").data)
            name = find_parameter(value, "name");
    }
    if (!name.len)
        return;
    emit_string(emit_item(json), name);
    buf_putc(json, ':');
    emit_string(json, part);
}

/* RFC 7578. */
static enum error read_form(struct buf *json, struct text form, struct text boundary)
{
    char bytes[sizeof("\r\n--") + MAX_BOUNDARY_BYTES] = "\r\n--";
    if (boundary.len > MAX_BOUNDARY_BYTES)
        return ERROR_CORRUPT;
    memcpy(bytes + strlen("\r\n--"), boundary.data, boundary.len);
    struct text delimiter = {bytes, strlen("\r\n--") + boundary.len};

    split_at(&form, text_after(delimiter, strlen("\r\n")));
    buf_putc(json, '{');
    while (form.data && !text_starts_with(form, TEXT("--")) && !json->error)
        write_field(json, split_at(&form, delimiter));
    buf_putc(json, '}');
    return form.data ? json->error : ERROR_CORRUPT;
}

static enum error inflate_body(struct buf *out, struct text packed, struct text encoding)
{
    /* The input is limited too, because empty blocks cost time without making any output. */
    if (packed.len > out->max_bytes)
        return ERROR_TOO_LARGE;
    if (text_is_nocase(encoding, "gzip") || text_is_nocase(encoding, "x-gzip"))
        return gzip_inflate(out, packed);
    if (text_is_nocase(encoding, "deflate"))
        return zlib_inflate(out, packed);
    return text_is_nocase(encoding, "zstd") ? zstd_inflate(out, packed) : ERROR_CORRUPT;
}

struct buf body_decode(const struct body_format *format, struct text body)
{
    struct buf inflated = BUF(MAX_INFLATED_BYTES), fields = BUF(MAX_FORM_BYTES);
    if (format->encoding.len) {
        if (inflate_body(&inflated, body, format->encoding))
            buf_fini(&inflated);
        body = buf_text(&inflated);
    }
    if (!format->form_boundary.len)
        return inflated;
    if (read_form(&fields, body, format->form_boundary))
        buf_fini(&fields);
    buf_fini(&inflated);
    return fields;
}
