/* One schema, by which messages are read and written in either encoding. */
#pragma once

#include <pb.h>

#include "record/span_group.h"

enum {
    MAX_OTLP_DEPTH = 64 /* of messages; protobuf libraries commonly stop at 100 */
};

enum otlp_type {
    TYPE_BOOL,
    TYPE_ENUM,
    TYPE_UINT32,
    TYPE_INT64,
    TYPE_FIXED32,
    TYPE_FIXED64,
    TYPE_DOUBLE,
    TYPE_STRING,
    TYPE_BYTES, /* base64 in JSON */
    TYPE_ID,    /* hex in JSON */
    /* The rest are messages. */
    TYPE_REQUEST,
    TYPE_RESOURCE_SPANS,
    TYPE_RESOURCE,
    TYPE_ENTITY,
    TYPE_SCOPE_SPANS,
    TYPE_SCOPE,
    TYPE_SPAN,
    TYPE_EVENT,
    TYPE_LINK,
    TYPE_STATUS,
    TYPE_PAIR,
    TYPE_ANY,
    TYPE_ARRAY,
    TYPE_PAIRS,
    TYPE_RESPONSE,
    TYPE_PARTIAL,
    TYPE_REFUSAL,
    TYPE_DETAIL,
    TYPE_RETRY,
    TYPE_DURATION,
};

enum otlp_field {
#define ONE(owner, field, ...) owner##_##field,
#define MANY ONE
#include "schema_table.h"
#undef ONE
#undef MANY
    UNKNOWN_FIELD,
};

/* Static, so that the row of a constant field folds into the code that writes it. */
static const struct otlp_field_spec {
    enum otlp_type owner;
    uint32_t number;
    const char *name;
    enum otlp_type type;
    bool is_repeated;
} otlp_fields[] = {
#define ONE(owner, field, number, name, type) {TYPE_##owner, number, name, TYPE_##type, false},
#define MANY(owner, field, number, name, type) {TYPE_##owner, number, name, TYPE_##type, true},
#include "schema_table.h"
#undef ONE
#undef MANY
};

static inline pb_wire_type_t wire_type_of(enum otlp_field field)
{
    enum otlp_type type = otlp_fields[field].type;
    if (type <= TYPE_INT64)
        return PB_WT_VARINT;
    if (type == TYPE_FIXED32)
        return PB_WT_32BIT;
    return type <= TYPE_DOUBLE ? PB_WT_64BIT : PB_WT_STRING;
}
