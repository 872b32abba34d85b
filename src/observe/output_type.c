#include "output_type.h"

#include "base/skim.h"

static enum output_type type_named_in(struct text format)
{
    struct text type = skim_member(format, "type");
    if (skim_string_is(type, "json_object") || skim_string_is(type, "json_schema"))
        return OUTPUT_TYPE_JSON;
    return skim_string_is(type, "text") ? OUTPUT_TYPE_TEXT : OUTPUT_TYPE_UNSTATED;
}

enum output_type output_type_of(const struct route *route, const struct output_format *members)
{
    if (route->type == REQUEST_GENERATE_CONTENT)
        return text_contains(text_of(route->name), text_of("speech")) ? OUTPUT_TYPE_SPEECH
                                                                      : OUTPUT_TYPE_IMAGE;
    /* On other routes, `response_format` is about the reply's encoding. */
    if (route->type != REQUEST_CHAT && route->type != REQUEST_TEXT_COMPLETION)
        return OUTPUT_TYPE_UNSTATED;
    if (skim_is_object(members->json_schema) || skim_is_object(members->format) ||
        skim_string_is(members->format, "json"))
        return OUTPUT_TYPE_JSON;
    if (skim_is_object(members->response_format))
        return type_named_in(members->response_format);
    if (skim_is_object(members->text))
        return type_named_in(skim_member(members->text, "format"));
    if (skim_is_object(members->output_config))
        return type_named_in(skim_member(members->output_config, "format"));
    return OUTPUT_TYPE_UNSTATED;
}
