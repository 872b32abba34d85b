#pragma once

/* Sends a span for each request over gRPC, in vLLM's shape and in batches, as its SDK does. */

/* `url` is http://HOST:PORT. The token comes from OTEL_EXPORTER_OTLP_TRACES_HEADERS. */
void spans_start(const char *url);

/* Does nothing unless started. `traceparent` is the value of the request's header. */
void spans_add(const char *traceparent);
