"""With real engines and clients, the record's token counts are those the client was told."""

import json

import pytest
from interop.clients import (
    CHAT,
    COMPLETION,
    MESSAGES,
    PROMPT,
    TOKENS,
    WITH_USAGE,
    anthropic_client,
    ollama_client,
    openai_client,
)
from interop.programs import MODEL, Ollama

both_engines = pytest.mark.parametrize("engine", ["llama", "ollama"], indirect=True)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])
both_routes = pytest.mark.parametrize("route", ["chat", "completions"])


def counts(record):
    assert (record["outcome"], record["status"], record["model"]) == ("ok", 200, MODEL)
    return record["input_length"], record["cached_tokens"], record["actual_output_tokens"]


def told(usage):
    details = usage.prompt_tokens_details
    return usage.prompt_tokens, details and details.cached_tokens, usage.completion_tokens


def generate(server, route, **options):
    """The chunks of a stream, or a list of the one reply."""
    client = openai_client(server)
    if route == "chat":
        reply = client.chat.completions.create(**CHAT, **options)
    else:
        reply = client.completions.create(**COMPLETION, **options)
    return list(reply) if options.get("stream") else [reply]


@both_engines
@both_routes
@both_ways
def test_openai(engine, sidecar_for, route, stream):
    sidecar = sidecar_for(engine)
    usage = generate(sidecar, route, **(WITH_USAGE if stream else {}))[-1].usage
    record = sidecar.record()
    assert counts(record) == told(usage)
    assert usage.completion_tokens == record["requested_output_tokens"] == TOKENS
    assert (record["stream"], record["finish_reason"]) == (stream, "length")
    assert (record["ttft_s"] is not None) == stream


def test_repeated_prompt_is_a_cache_hit(llama, sidecar_for):
    generate(llama, "chat")
    sidecar = sidecar_for(llama)
    prompt, cached, output = told(generate(sidecar, "chat")[-1].usage)
    record = sidecar.record()
    assert cached > 0
    assert counts(record) == (prompt, cached, output)
    assert record["effective_input_length"] == prompt - cached


@both_engines
@both_routes
def test_request_usage_gets_counts_and_hides_the_extra_event(engine, sidecar_for, route):
    prompt, _, output = told(generate(engine, route, **WITH_USAGE)[-1].usage)
    sidecar = sidecar_for(engine, "--request-usage")
    chunks = generate(sidecar, route, stream=True)
    assert all(chunk.choices for chunk in chunks)
    assert chunks[-1].choices[0].finish_reason == "length"
    assert counts(sidecar.record())[::2] == (prompt, output)


@both_routes
def test_ollama_stream_without_usage_has_no_counts(ollama, sidecar_for, route):
    sidecar = sidecar_for(ollama)
    generate(sidecar, route, stream=True)
    assert counts(sidecar.record()) == (None, None, None)


@both_routes
def test_llama_streamed_choices_are_summed(llama, sidecar_for, route):
    sidecar = sidecar_for(llama)
    usages = [chunk.usage for chunk in generate(sidecar, route, n=2, **WITH_USAGE) if chunk.usage]
    assert [usage.completion_tokens for usage in usages] == [TOKENS, TOKENS]
    record = sidecar.record()
    assert counts(record)[::2] == (usages[0].prompt_tokens, 2 * TOKENS)
    assert record["tpot_s"] is None


def test_llama_whole_reply_counts_one_choice_of_two_so_is_not_believed(llama, sidecar_for):
    sidecar = sidecar_for(llama)
    (reply,) = generate(sidecar, "chat", n=2)
    assert (len(reply.choices), reply.usage.completion_tokens) == (2, TOKENS)
    assert counts(sidecar.record())[::2] == (reply.usage.prompt_tokens, None)


@both_ways
def test_ollama_ignores_a_second_choice(ollama, sidecar_for, stream):
    sidecar = sidecar_for(ollama)
    usage = generate(sidecar, "chat", n=2, **(WITH_USAGE if stream else {}))[-1].usage
    assert usage.completion_tokens == TOKENS
    assert counts(sidecar.record()) == told(usage)


@pytest.mark.parametrize("engine", ["embedding_llama", "ollama"], indirect=True)
def test_embeddings(engine, sidecar_for):
    sidecar = sidecar_for(engine)
    reply = openai_client(sidecar).embeddings.create(model=MODEL, input=["one", "another"])
    record = sidecar.record()
    assert len(reply.data) == 2
    assert counts(record) == (reply.usage.prompt_tokens, None, None)
    assert record["request_type"] == "embeddings"


@both_engines
@both_ways
def test_responses(engine, sidecar_for, stream):
    sidecar = sidecar_for(engine)
    reply = openai_client(sidecar).responses.create(
        model=MODEL, input=PROMPT, max_output_tokens=TOKENS, stream=stream
    )
    usage = (list(reply)[-1].response if stream else reply).usage
    assert usage.output_tokens == TOKENS
    cached = usage.input_tokens_details.cached_tokens
    if isinstance(engine, Ollama):
        assert cached == 0
        cached = None  # it says 0 whatever happened
    assert counts(sidecar.record()) == (usage.input_tokens, cached, TOKENS)


@both_engines
@both_ways
def test_anthropic_messages(engine, sidecar_for, stream):
    sidecar = sidecar_for(engine)
    messages = anthropic_client(sidecar).messages
    if stream:
        with messages.stream(**CHAT) as events:
            usage = events.get_final_message().usage
    else:
        usage = messages.create(**CHAT).usage
    assert usage.output_tokens == TOKENS
    # Here input_tokens leaves out the cached ones.
    cached = usage.cache_read_input_tokens
    assert counts(sidecar.record()) == (usage.input_tokens + (cached or 0), cached, TOKENS)


@pytest.mark.parametrize("route", ["chat", "generate"])
@both_ways
def test_ollama_client(ollama, sidecar_for, route, stream):
    sidecar = sidecar_for(ollama)
    ask = {"messages": MESSAGES} if route == "chat" else {"prompt": PROMPT}
    call = getattr(ollama_client(sidecar), route)
    reply = call(MODEL, **ask, stream=stream, options={"num_predict": TOKENS})
    last = list(reply)[-1] if stream else reply
    record = sidecar.record()
    assert last.eval_count == TOKENS
    assert counts(record) == (last.prompt_eval_count, None, TOKENS)
    assert sidecar.tree(record).names == ["load", "queue", "prefill", "decode"]


def test_ollama_client_embeddings(ollama, sidecar_for):
    sidecar = sidecar_for(ollama)
    reply = ollama_client(sidecar).embed(MODEL, PROMPT)
    assert counts(sidecar.record()) == (reply.prompt_eval_count, None, None)


@both_ways
def test_llama_native_completion(llama, sidecar_for, stream):
    sidecar = sidecar_for(llama)
    ask = {"model": MODEL, "prompt": PROMPT, "n_predict": TOKENS, "stream": stream}
    body = sidecar.request("POST", "/completion", ask).whole_response().body
    last = json.loads(body.strip().splitlines()[-1].removeprefix(b"data: "))
    record = sidecar.record()
    assert last["tokens_predicted"] == TOKENS
    assert counts(record) == (last["tokens_evaluated"], last["timings"]["cache_n"], TOKENS)
    assert sidecar.tree(record).names == ["queue", "prefill", "decode"]
