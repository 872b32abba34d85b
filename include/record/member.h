/* Describes a member of a struct as a member of a JSON object, so that one table both writes a
 * record's line and reads it back. */
#pragma once

#include "record/record.h"

enum member_type {
    MEMBER_COUNT,   /* int64_t */
    MEMBER_SECONDS, /* int64_t */
    MEMBER_INSTANT, /* int64_t, written as seconds since the record's arrival */
    MEMBER_CODE,    /* int or uint8_t; 0 is none */
    MEMBER_DOUBLE,
    MEMBER_BOOL,
    MEMBER_TRISTATE,
    MEMBER_TEXT,
    MEMBER_STRING, /* const char * */
    MEMBER_ID,     /* bytes, written in hex; zero is none */
    MEMBER_ENUM,
    MEMBER_CUSTOM,
};

struct member {
    const char *key;
    enum member_type type;
    size_t offset;
    size_t size; /* in bytes; for an enum, its number of names */
    const char *const *names;
    /* For a count or a duration that follows from the rest, and so is not read back. */
    int64_t (*compute)(const struct record *record);
    /* For MEMBER_CUSTOM. `write` writes the key too, or nothing. `read` is optional. */
    void (*write)(struct buf *out, const char *key, const struct record *record);
    enum error (*read)(struct record *record, struct text value);
};

#define MEMBER_OF(owner, type_, field)                               \
    .type = MEMBER_##type_, .offset = offsetof(struct owner, field), \
    .size = sizeof(((struct owner *)NULL)->field)
#define ENUM_OF(owner, field, names_)                                                \
    .type = MEMBER_ENUM, .offset = offsetof(struct owner, field), .names = (names_), \
    .size = ARRAY_COUNT(names_)
#define STORED(type_, field) MEMBER_OF(record, type_, field)
#define COMPUTED(type_, function) .type = MEMBER_##type_, .compute = (function)

/* In all of these, `object` is `record` or a part of it. */

/* For MEMBER_COUNT, MEMBER_SECONDS, MEMBER_INSTANT and MEMBER_CODE. It may be UNKNOWN. */
int64_t member_number(const struct member *member, const void *object, const struct record *record);
/* An unknown value is null, or with `is_sparse` left out. */
void member_write(struct buf *out, const struct member *member, const void *object,
                  const struct record *record, bool is_sparse);
/* A whole object, without its unknown members. */
void members_write(struct buf *out, const struct member *members, size_t count, const void *object,
                   const struct record *record);
/* An absent value leaves the member as it is. ERROR_CORRUPT if the value has the wrong type. */
MUST_CHECK enum error member_read(const struct member *member, struct text value, void *object,
                                  struct record *record);
/* Reads in the table's order, whatever the order in `json`; other keys are ignored. ERROR_CORRUPT
 * if that is no object, or a value has the wrong type. */
MUST_CHECK enum error members_read(struct text json, const struct member *members, size_t count,
                                   void *object, struct record *record);
