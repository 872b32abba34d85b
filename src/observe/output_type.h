/* The kind of output that a request asks for, as the GenAI conventions name it. */
#pragma once

#include "observe/routes.h"

/* The members of a request in which the engines' formats ask for an output format. */
struct output_format {
    struct text response_format; /* OpenAI's chat and completions, and Cohere */
    struct text text;            /* OpenAI's Responses */
    struct text output_config;   /* Anthropic's Messages */
    struct text format;          /* Ollama */
    struct text json_schema;     /* llama.cpp */
};

/* OUTPUT_TYPE_UNSTATED if the request names no format, or one that is not known. */
enum output_type output_type_of(const struct route *route, const struct output_format *members);
