"""Every kind of inference route, and requests that are not plain JSON."""

import gzip
import json
import subprocess
import zlib

import pytest
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, USE, answer, delta, event, usage

TRANSCRIBE = "/v1/audio/transcriptions"
FORM = {"Content-Type": 'multipart/form-data; charset=utf-8; Boundary="b=1"'}
MEDIA = b"RIFF\x00\xff\r\n--b\r\n\r\n" + b"SECRET" * 50_000

VECTORS = {"usage": usage(3, 0)}
SGLANG = {"text": "a", "meta_info": {"prompt_tokens": 3, "finish_reason": {"type": "stop"}}}
TGI = {"generated_text": "a", "details": {"input_length": 3}}
RESPONSE = {"status": "completed", "usage": {"input_tokens": 3}}
ROUTES = [  # path, the request's own keys, reply, type, whether it takes a slot
    (CHAT + "/batch", {}, answer(), "chat", True),
    ("/responses", {}, RESPONSE, "chat", True),
    ("/api/v1/chat", {}, {"stats": {"input_tokens": 3}}, "chat", True),
    (
        "/cohere/v2/chat",
        {},
        {"finish_reason": "COMPLETE", "usage": {"tokens": {"input_tokens": 3}}},
        "chat",
        True,
    ),
    ("/invocations", ASK, answer(), "chat", True),
    ("/invocations", ASK, {"data": [], **VECTORS}, "embeddings", True),
    ("/invocations", {"prompt": "a"}, answer(), "text_completion", True),
    ("/invocations", {"inputs": "a"}, [TGI], "text_completion", True),
    ("/invocations", {"input": "a"}, VECTORS, "embeddings", False),
    ("/invocations", {"text_1": "a"}, VECTORS, "infer", False),
    ("/", {"inputs": "a"}, [TGI], "text_completion", True),
    ("/vertex_generate", {}, {"predictions": [SGLANG]}, "text_completion", True),
    ("/v2/embed", {}, {"meta": {"billed_units": {"input_tokens": 3}}}, "embeddings", False),
    ("/encode", {}, [SGLANG], "embeddings", False),
    *((path, {}, VECTORS, "rerank", False) for path in ("/rerank", "/v2/rerank", "/v1/reranking")),
    *((path, {}, VECTORS, "score", False) for path in ("/v1/score", "/generative_scoring")),
    *((path, {}, VECTORS, "classify", False) for path in ("/classify", "/v1/systemone")),
    ("/pooling", {}, VECTORS, "pooling", False),
    (TRANSCRIBE, {}, {"text": "a", "usage": {"input_tokens": 3}}, "transcription", True),
    ("/v1/audio/translations", {}, {"usage": {"input_tokens": 3}}, "translation", True),
    ("/v1/images/generations", {}, {"usage": {"input_tokens": 3}}, "generate_content", True),
]


def form(**fields):
    """The file comes first, under a name that would be read if it were a field."""
    parts = [b'name="prompt"; filename="a.wav"\r\nContent-Type: audio/wav\r\n\r\nSECRET']
    parts += [b'name="file"; filename="a.wav"\r\n\r\n' + MEDIA]
    parts += [f'name="{name}"\r\n\r\n{value}'.encode() for name, value in fields.items()]
    start = b"--b=1\r\nContent-Disposition: form-data; "
    return b"".join(start + part + b"\r\n" for part in parts) + b"--b=1--\r\n"


def zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd}


def test_every_route_is_counted_in_flight_and_recorded(start, engine):
    sidecar = start("--engine-slots", "1")
    for path, keys, reply, _, takes_slot in ROUTES:
        client = sidecar.request("POST", path, {"model": "m", **keys})
        call = engine.accept()
        in_flight = [(r["route"], r["phase"]) for r in sidecar.api("/api/inflight")["requests"]]
        assert in_flight == [(path, "compute" if takes_slot else "waiting")]
        call.respond(reply)
        assert client.whole_response().json() == reply
        sidecar.wait_for_phases()

    for record, (path, _, _, kind, takes_slot) in zip(
        sidecar.records(len(ROUTES)), ROUTES, strict=True
    ):
        found = [record[key] for key in ("route", "request_type", "outcome", "input_length")]
        assert found == [path, kind, "ok", 3]
        assert takes_slot or record["actual_output_tokens"] is None
        assert sidecar.tree(record).engine.name == f"{kind} m"
    durations = "gen_ai_server_request_duration_seconds_count"
    assert sidecar.metric(durations, gen_ai_operation_name="rerank") == 3


@pytest.mark.parametrize(
    ("path", "content_type", "reply"),
    [
        ("/v1/audio/speech", "audio/wav", MEDIA),
        ("/v1/images/edits", "application/json", b'{"data":[{"b64_json":"SECRET"}]}'),
        (TRANSCRIBE, "text/plain", b"[music] hello"),
        ("/embedding", "application/json", b'[{"index":0,"embedding":[[0.5]]}]'),
        ("/v1/rerank", "text/html", b"<p>"),
    ],
    ids=["speech", "image", "text", "embedding", "html"],
)
def test_reply_without_counts_is_relayed_and_yields_nulls(start, play, path, content_type, reply):
    sidecar = start("--capture-content")
    request = {"model": "m", "input": "hi", "stream": True}
    _, response = play(
        sidecar, path, request, lambda call: call.respond(reply, content_type=content_type)
    )
    record = sidecar.record()
    assert response.body == reply and record["outcome"] == "ok"
    assert record["input_length"] is record["actual_output_tokens"] is record["ttft_s"] is None
    assert "SECRET" not in json.dumps(sidecar.tree(record).engine.attributes)


def test_form_gives_its_settings_and_never_its_file(start, play):
    sidecar = start("--capture-content", "--request-usage")
    body = form(model='whi"sper', stream="True", temperature="0.5", max_completion_tokens=7)
    call, _ = play(sidecar, TRANSCRIBE, body, lambda call: call.stream(TOK, STOP, USE, DONE), FORM)
    record = sidecar.record()
    attributes = sidecar.tree(record).engine.attributes
    assert call.body == body and "SECRET" not in json.dumps(attributes)
    assert (record["model"], record["requested_output_tokens"]) == ('whi"sper', 7)
    assert (record["outcome"], record["finish_reason"], record["input_length"]) == ("ok", None, 3)
    assert attributes["gen_ai.request.stream"] and attributes["gen_ai.request.temperature"] == 0.5
    assert json.loads(attributes["gen_ai.output.messages"])[0]["parts"][0]["content"] == "a"


def test_form_cut_short_yields_nulls(sidecar, play):
    body = form(model="whisper")[: -len("r\r\n--b=1--\r\n")]
    call, _ = play(sidecar, TRANSCRIBE, body, lambda call: call.respond({"text": "a"}), FORM)
    assert call.body == body and sidecar.record()["model"] is None


def test_leaving_between_two_clips_of_a_transcript_is_a_cancellation(sidecar, engine):
    client = sidecar.request("POST", TRANSCRIBE, form(stream="true"), FORM)
    engine.accept().start().send(delta(content="a", finish_reason="stop"))
    sidecar.wait_for_phases("decode")
    client.close()
    record = sidecar.record()
    assert (record["outcome"], record["finish_reason"]) == ("cancelled", None)


@pytest.mark.parametrize(
    ("header", "encoding"),
    [*(("Content-Encoding", name) for name in PACKERS), ("x-body-compressed", "zstd")],
)
def test_compressed_request_is_read_and_forwarded_as_it_is(start, play, header, encoding):
    sidecar = start("--capture-content", "--request-usage")
    body = PACKERS[encoding](json.dumps({"pad": "x" * 2_000_000, **ASK_STREAM}).encode())
    call, response = play(
        sidecar, CHAT, body, lambda call: call.stream(TOK, STOP, USE, DONE), {header: encoding}
    )
    record = sidecar.record()
    assert (call.body, call.header(header.lower())) == (body, encoding)
    assert response.body == TOK + STOP + USE + DONE and record["model"] == "m"
    assert '"hi"' in sidecar.tree(record).engine.attributes["gen_ai.input.messages"]


@pytest.mark.parametrize("encoding", PACKERS)
def test_request_that_cannot_be_inflated_is_forwarded_and_yields_nulls(start, play, encoding):
    sidecar, pack = start("--request-usage"), PACKERS[encoding]
    plain = json.dumps(ASK_STREAM).encode()
    cases = [(pack(plain + b" " * (17 << 20)), encoding), (pack(plain)[:-3], encoding)]
    cases += [(plain, encoding), (b"", encoding), (plain, "br")]
    for body, name in cases:
        headers = {"Content-Encoding": name}
        call, _ = play(sidecar, CHAT, body, lambda call: call.stream(TOK, STOP, DONE), headers)
        assert call.body == body
    for record in sidecar.records(len(cases)):
        assert (record["model"], record["outcome"], record["stream"]) == (None, "ok", True)
        assert sidecar.tree(record).engine.attributes["gen_ai.request.stream"] is True


def test_span_says_what_was_asked_and_the_record_what_came(sidecar, play):
    play(sidecar, CHAT, ASK_STREAM, lambda call: call.respond(answer()))
    play(sidecar, CHAT, ASK, lambda call: call.stream(TOK, STOP, DONE))
    found = [
        (sidecar.tree(record).engine.attributes["gen_ai.request.stream"], record["stream"])
        for record in sidecar.records(2)
    ]
    assert found == [(True, False), (False, True)]


@pytest.mark.parametrize(
    ("stream", "options", "is_asked_for"),
    [
        *((word, None, True) for word in ("true", "True", "1", "yes", "ON", "t", "y", 1, 1.0)),
        *((word, None, False) for word in ("false", "0", 0, "maybe", 2)),
        *((True, {"include_usage": word}, True) for word in (False, None)),
        *((True, {"include_usage": word}, False) for word in ("False", 0, "true", 1, "maybe")),
        (True, {"continuous_usage_stats": "true"}, False),
    ],
)
def test_booleans_in_other_spellings(start, play, stream, options, is_asked_for):
    sidecar = start("--request-usage")
    request = {**ASK, "stream": stream, "stream_options": options}
    call, response = play(sidecar, CHAT, request, lambda call: call.stream(TOK, STOP, USE, DONE))
    asked = {"stream_options": {"include_usage": True}} if is_asked_for else {}
    assert json.dumps(json.loads(call.body)) == json.dumps(request | asked)
    assert (USE not in response.body) is is_asked_for


def test_numbers_in_quotes(sidecar, play):
    request = {**ASK, "max_tokens": "12", "n": "2", "top_p": "0.5", "temperature": "warm"}
    play(sidecar, CHAT, request, lambda call: call.respond(answer()))
    attributes = sidecar.tree(sidecar.record()).engine.attributes
    keys = ("max_tokens", "choice.count", "top_p", "temperature")
    assert [attributes.get(f"gen_ai.request.{key}") for key in keys] == [12, 2, 0.5, None]


@pytest.mark.parametrize(
    ("path", "members", "expected"),
    [
        (CHAT, {}, [None, None, None]),
        (CHAT, {"seed": 2**63 - 1, "top_k": 40}, [2**63 - 1, 40, None]),
        (CHAT, {"seed": -7, "top_k": -1}, [-7, None, None]),
        (CHAT, {"seed": 2**64, "top_k": "many", "response_format": "json"}, [None, None, None]),
        (CHAT, {"response_format": {"type": "text"}}, [None, None, "text"]),
        (CHAT, {"response_format": {"type": "json_schema"}}, [None, None, "json"]),
        (CHAT, {"response_format": {"type": "structural_tag"}}, [None, None, None]),
        ("/v1/responses", {"text": {"format": {"type": "json_object"}}}, [None, None, "json"]),
        (
            "/v1/messages",
            {"output_config": {"format": {"type": "json_schema"}}},
            [None, None, "json"],
        ),
        ("/api/chat", {"format": "json", "options": {"seed": 0, "top_k": 5}}, [0, 5, "json"]),
        ("/completion", {"json_schema": {}}, [None, None, "json"]),
        ("/v1/audio/speech", {"response_format": "mp3"}, [None, None, "speech"]),
        ("/v1/images/generations", {}, [None, None, "image"]),
        ("/v1/embeddings", {"format": "json"}, [None, None, None]),
    ],
)
def test_seed_top_k_and_output_type(sidecar, play, path, members, expected):
    play(sidecar, path, ASK | members, lambda call: call.respond(answer()))
    attributes = sidecar.tree(sidecar.record()).engine.attributes
    keys = ("request.seed", "request.top_k", "output.type")
    assert [attributes.get(f"gen_ai.{key}") for key in keys] == expected


IMAGE = {"type": "image", "data_url": "data:image/png;base64,SECRET"}


@pytest.mark.parametrize(
    ("path", "request_body"),
    [
        (CHAT, {"messages": [{"role": "user", "content": [{"type": "text", "text": "q"}, IMAGE]}]}),
        (CHAT + "/batch", {"messages": [[{"role": "user", "content": ["q", IMAGE]}]]}),
        ("/responses", {"input": [{"role": "user", "content": [{"text": "q"}, IMAGE]}]}),
        ("/api/v1/chat", {"input": [{"type": "text", "content": "q"}, IMAGE]}),
    ],
)
def test_content_as_a_list_of_parts(start, play, path, request_body):
    sidecar = start("--capture-content")
    play(sidecar, path, request_body, lambda call: call.respond())
    messages = json.loads(sidecar.tree(sidecar.record()).engine.attributes["gen_ai.input.messages"])
    parts = [part for message in messages for part in message["parts"]]
    assert parts == [{"type": "text", "content": "q"}, {"type": "image", "omitted": True}]


def whole(reply):
    return lambda call: call.respond(reply)


def streamed(*events):
    return lambda call: call.stream(*events)


VLLM_STOP = event({**json.loads(STOP[len("data: ") :]), "system_fingerprint": "vllm-0.35.0"})
TRITON = "/v2/models/m/generate_stream"


@pytest.mark.parametrize(
    ("path", "request_body", "reply", "flags"),
    [
        pytest.param(CHAT, ASK, whole(answer()), {"--engine-slots"}, id="unknown"),
        pytest.param(
            TRITON, {}, streamed(event({"text_output": "a"})), {"--engine-slots"}, id="triton"
        ),
        pytest.param(
            CHAT,
            ASK,
            whole(answer(system_fingerprint="vllm-0.35.0")),
            {"--enable-prompt-tokens-details", "--enable-per-request-metrics"},
            id="vllm",
        ),
        pytest.param(
            CHAT, ASK_STREAM, streamed(TOK, VLLM_STOP, DONE), {"--request-usage"}, id="no usage"
        ),
        pytest.param(
            CHAT,
            {**ASK_STREAM, "stream_options": {"include_usage": True}},
            streamed(TOK, VLLM_STOP, DONE),
            set(),
            id="usage asked for in vain",
        ),
        pytest.param(
            CHAT,
            ASK,
            whole(answer(metadata={"weight_version": "default"})),
            {"--enable-cache-report"},
            id="sglang chat",
        ),
        pytest.param("/generate", {}, whole(SGLANG), {"--enable-metrics"}, id="sglang generate"),
        pytest.param("/v1/rerank", {}, whole(VECTORS), set(), id="rerank"),
    ],
)
def test_hints_name_only_flags_that_would_help(sidecar, play, path, request_body, reply, flags):
    for _ in range(4):
        play(sidecar, path, request_body, reply)
    sidecar.records(4)
    sidecar.stop()
    hints = " ".join(line for line in sidecar.log.splitlines() if "hint:" in line)
    assert {word.rstrip(",") for word in hints.split() if word.startswith("--")} == flags


@pytest.mark.parametrize(("method", "path"), [("GET", "/v1/loads"), ("POST", "/ping")])
def test_polls_start_no_trace(sidecar, play, method, path):
    call, _ = play(sidecar, path, None, whole({}), method=method)
    assert call.header("traceparent").endswith("-00")
