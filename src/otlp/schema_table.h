/* The fields of OTLP's trace service, and of the error details that it uses.
 *
 * It is included with ONE and MANY defined. A row is the message, the field, its number, its JSON
 * name and its type. */
MANY(REQUEST, RESOURCES, 1, "resourceSpans", RESOURCE_SPANS)

ONE(RESOURCE_SPANS, RESOURCE, 1, "resource", RESOURCE)
MANY(RESOURCE_SPANS, SCOPES, 2, "scopeSpans", SCOPE_SPANS)
ONE(RESOURCE_SPANS, SCHEMA, 3, "schemaUrl", STRING)

MANY(RESOURCE, ATTRIBUTES, 1, "attributes", PAIR)
ONE(RESOURCE, DROPPED_ATTRIBUTES, 2, "droppedAttributesCount", UINT32)
MANY(RESOURCE, ENTITIES, 3, "entityRefs", ENTITY)

ONE(ENTITY, SCHEMA, 1, "schemaUrl", STRING)
ONE(ENTITY, TYPE, 2, "type", STRING)
MANY(ENTITY, ID_KEYS, 3, "idKeys", STRING)
MANY(ENTITY, DESCRIPTION_KEYS, 4, "descriptionKeys", STRING)

ONE(SCOPE_SPANS, SCOPE, 1, "scope", SCOPE)
MANY(SCOPE_SPANS, SPANS, 2, "spans", SPAN)
ONE(SCOPE_SPANS, SCHEMA, 3, "schemaUrl", STRING)

ONE(SCOPE, NAME, 1, "name", STRING)
ONE(SCOPE, VERSION, 2, "version", STRING)
MANY(SCOPE, ATTRIBUTES, 3, "attributes", PAIR)
ONE(SCOPE, DROPPED_ATTRIBUTES, 4, "droppedAttributesCount", UINT32)

ONE(SPAN, TRACE_ID, 1, "traceId", ID)
ONE(SPAN, ID, 2, "spanId", ID)
ONE(SPAN, TRACESTATE, 3, "traceState", STRING)
ONE(SPAN, PARENT_ID, 4, "parentSpanId", ID)
ONE(SPAN, NAME, 5, "name", STRING)
ONE(SPAN, KIND, 6, "kind", ENUM)
ONE(SPAN, START, 7, "startTimeUnixNano", FIXED64)
ONE(SPAN, END, 8, "endTimeUnixNano", FIXED64)
MANY(SPAN, ATTRIBUTES, 9, "attributes", PAIR)
ONE(SPAN, DROPPED_ATTRIBUTES, 10, "droppedAttributesCount", UINT32)
MANY(SPAN, EVENTS, 11, "events", EVENT)
ONE(SPAN, DROPPED_EVENTS, 12, "droppedEventsCount", UINT32)
MANY(SPAN, LINKS, 13, "links", LINK)
ONE(SPAN, DROPPED_LINKS, 14, "droppedLinksCount", UINT32)
ONE(SPAN, STATUS, 15, "status", STATUS)
ONE(SPAN, FLAGS, 16, "flags", FIXED32)

ONE(EVENT, TIME, 1, "timeUnixNano", FIXED64)
ONE(EVENT, NAME, 2, "name", STRING)
MANY(EVENT, ATTRIBUTES, 3, "attributes", PAIR)
ONE(EVENT, DROPPED_ATTRIBUTES, 4, "droppedAttributesCount", UINT32)

ONE(LINK, TRACE_ID, 1, "traceId", ID)
ONE(LINK, SPAN_ID, 2, "spanId", ID)
ONE(LINK, TRACESTATE, 3, "traceState", STRING)
MANY(LINK, ATTRIBUTES, 4, "attributes", PAIR)
ONE(LINK, DROPPED_ATTRIBUTES, 5, "droppedAttributesCount", UINT32)
ONE(LINK, FLAGS, 6, "flags", FIXED32)

ONE(STATUS, CODE, 3, "code", ENUM)
ONE(STATUS, MESSAGE, 2, "message", STRING)

ONE(PAIR, KEY, 1, "key", STRING)
ONE(PAIR, VALUE, 2, "value", ANY)

ONE(ANY, STRING, 1, "stringValue", STRING)
ONE(ANY, BOOL, 2, "boolValue", BOOL)
ONE(ANY, INT, 3, "intValue", INT64)
ONE(ANY, DOUBLE, 4, "doubleValue", DOUBLE)
ONE(ANY, ARRAY, 5, "arrayValue", ARRAY)
ONE(ANY, PAIRS, 6, "kvlistValue", PAIRS)
ONE(ANY, BYTES, 7, "bytesValue", BYTES)
MANY(ARRAY, VALUES, 1, "values", ANY)
MANY(PAIRS, VALUES, 1, "values", PAIR)

ONE(RESPONSE, PARTIAL, 1, "partialSuccess", PARTIAL)
ONE(PARTIAL, REJECTED, 1, "rejectedSpans", INT64)
ONE(PARTIAL, MESSAGE, 2, "errorMessage", STRING)

/* google.rpc.Status, and the RetryInfo that one of its details can be. */
ONE(REFUSAL, MESSAGE, 2, "message", STRING)
MANY(REFUSAL, DETAILS, 3, "details", DETAIL)
ONE(DETAIL, TYPE, 1, "@type", STRING)
ONE(DETAIL, RETRY, 2, "value", RETRY)
ONE(RETRY, DELAY, 1, "retryDelay", DURATION)
ONE(DURATION, SECONDS, 1, "seconds", INT64)
ONE(DURATION, NANOS, 2, "nanos", UINT32)
