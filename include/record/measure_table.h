/* Every figure of a request, once. A row gives its key in the record, where the value is, and any
 * metric. A SUMMARISED row has percentiles too, under a JSON key and a title.
 *
 * Included several times, with these two macros defined. */
SUMMARISED(LATENCY, {"latency_s", STORED(INSTANT, end_ns)}, "latency_stats_s", "Latency",
           .metric = {"gen_ai_server_request_duration_seconds", SCALE_LONG,
                      "From a request's arrival to its last byte."})
SUMMARISED(TTFT, {"ttft_s", STORED(INSTANT, first_output_ns)}, "ttft_stats_s", "TTFT",
           .metric = {"gen_ai_server_time_to_first_token_seconds", SCALE_WAIT,
                      "From arrival to the first output of a successful stream."})
SUMMARISED(TPOT, {"tpot_s", STORED(SECONDS, timeline.tpot_ns)}, "tpot_stats_s", "TPOT",
           .metric = {"gen_ai_server_time_per_output_token_seconds", SCALE_TOKEN,
                      "Mean time for each token after the first, in a successful request."})
SUMMARISED(QUEUE, {"queue_s", COMPUTED(SECONDS, queue_ns)}, "queue_stats_s", "Queue",
           .metric = {"tracecar_queue_duration_seconds", SCALE_WAIT,
                      "Queue time of successful requests."})
SUMMARISED(PREFILL, {"prefill_s", COMPUTED(SECONDS, prefill_ns)}, "prefill_stats_s", "Prefill",
           .metric = {"tracecar_prefill_duration_seconds", SCALE_WAIT,
                      "Prefill time of successful requests."})
SUMMARISED(DECODE, {"decode_s", COMPUTED(SECONDS, decode_ns)}, "decode_stats_s", "Decode",
           .metric = {"tracecar_decode_duration_seconds", SCALE_LONG,
                      "Decode time of successful requests."})
MEASURE(LOAD, {"load_s", COMPUTED(SECONDS, load_ns)})
MEASURE(STALL, {"max_stall_s", STORED(SECONDS, max_stall_ns)},
        .metric = {"tracecar_max_stall_seconds", SCALE_WAIT,
                   "Longest gap between two outputs of a successful stream."})
MEASURE(CLIENT_BLOCKED, {"client_blocked_s", STORED(SECONDS, client_blocked_ns)})
MEASURE(CONCURRENCY, {"concurrency", STORED(COUNT, concurrency)})

MEASURE(INPUT_TOKENS, {"input_length", STORED(COUNT, tokens.input)},
        .metric = {"tracecar_input_tokens_total", SCALE_TOTAL,
                   "Prompt tokens, cached ones included."})
SUMMARISED(CACHED_TOKENS, {"cached_tokens", STORED(COUNT, tokens.cached)}, "cached_tokens_stats",
           "Cached tokens")
MEASURE(COMPUTED_TOKENS, {"effective_input_length", COMPUTED(COUNT, computed_tokens)})
MEASURE(MISSED_TOKENS, {"missed_tokens", STORED(COUNT, cache_miss.missed_tokens)})
MEASURE(MISS_OFFSET, {"cache_miss_offset", STORED(COUNT, cache_miss.offset)})
MEASURE(MISS_BYTES, {"cache_miss_bytes", STORED(COUNT, cache_miss.bytes)})
/* The hit ratio's two sides, which count only the requests that have both. */
MEASURE(RATIO_CACHED, {NULL, COMPUTED(COUNT, ratio_cached_tokens)},
        .metric = {"tracecar_cached_tokens_total", SCALE_TOTAL,
                   "Prompt tokens served from the prefix cache."})
MEASURE(RATIO_INPUT, {NULL, COMPUTED(COUNT, ratio_input_tokens)},
        .metric = {"tracecar_cache_known_input_tokens_total", SCALE_TOTAL,
                   "Prompt tokens of the requests that had a cached count."})
SUMMARISED(OUTPUT_TOKENS, {"actual_output_tokens", STORED(COUNT, tokens.output)},
           "actual_output_tokens_stats", "Output tokens",
           .metric = {"tracecar_output_tokens_total", SCALE_TOTAL, "Generated tokens."})
MEASURE(OUTPUT_LENGTH, {"output_length", STORED(COUNT, tokens.output)})
MEASURE(REQUESTED_TOKENS, {"requested_output_tokens", STORED(COUNT, max_tokens)})
MEASURE(OUTPUT_CHUNKS, {"output_chunks", STORED(COUNT, output_chunks)})
