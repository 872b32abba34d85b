"""Usage: seeds.py TARGET FOLDER. Writes the target's first inputs, mostly from tests/fixtures."""

import gzip
import json
import sys
import zlib
from pathlib import Path

FIXTURES = [
    fixture
    for path in sorted((Path(__file__).parent.parent / "fixtures").glob("*/*/*.json"))
    if (fixture := json.loads(path.read_text()))["status"]
]
TRACE_ID = "0af7651916cd43dd8448eb211c80319c"


def headers_of(fixture):
    headers = {"content-type": fixture["content_type"], **fixture.get("headers", {})}
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items())


def responses(content_type):
    return [each["response"] for each in FIXTURES if content_type in each["content_type"]]


def trace_context():
    yield f"00-{TRACE_ID}-b7ad6b7169203331-01"
    yield f"cc-{TRACE_ID}-b7ad6b7169203331-ff-later"
    yield ", ".join(f"k{number}@v={number}" for number in range(32))
    yield "k" * 256 + "=" + "v" * 256
    yield "user=a;p=1, session.id = a%20b;q"


def sse():
    yield "\ufeff: note\nevent: error\ndata\ndata:x\nid: 1\n\n\0"
    for body in responses("event-stream"):
        for ending in ("\n", "\r", "\r\n"):
            yield body[-600:].replace("\n", ending) + "\3"


def ndjson():
    return [body + "\3" for body in responses("ndjson")]


def json_documents():
    yield json.dumps({"text": 'é😀\0"\\' * 4, "list": [*range(20)], "x": -1.5e-7}) + "\x09\1"
    yield "[" * 9 + '"deep"' + "]" * 9 + "\x40\1"
    for body in responses("application/json"):
        yield body + "\x40\3"


def usage_splice():
    for options in (None, {}, {"include_usage": False}, {"continuous_usage_stats": True}):
        yield json.dumps({"stream": True, "stream_options": options})
    for word in ("No", "t", 0, 1.0):
        yield json.dumps({"stream_options": {"include_usage": word, "continuous_usage_stats": 0}})
    yield from (each["request"] for each in FIXTURES)


def dialect_input(fixture, switches):
    status = "\0" if fixture["status"] == 200 else "\7"
    parts = (fixture["path"], fixture["request"], headers_of(fixture), fixture["response"])
    return "\0".join(parts) + status + "\x7c" + chr(switches) + "\6"


def tool_exchanges():
    """No fixture calls a tool."""
    call = {"index": 0, "id": "c", "function": {"name": "f", "arguments": "{}"}}
    use = {"type": "tool_use", "id": "c", "name": "f", "input": {"url": "data:a;base64,AA=="}}
    item = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    result = {"type": "tool_result", "tool_use_id": "c", "content": [{"text": "r"}]}
    history = [
        {"role": "assistant", "tool_calls": [call], "content": [use, {"thinking": "t"}]},
        {"role": "tool", "tool_call_id": "c", "content": "r"},
        {"role": "user", "content": [result, {"type": "image"}], "images": ["AA"]},
        item,
        {"type": "function_call_output", "call_id": "c", "output": "r"},
    ]
    replies = {
        "/v1/chat/completions": {"choices": [{"message": {"tool_calls": [call]}}]},
        "/v1/messages": {"content": [use], "stop_reason": "tool_use"},
        "/v1/responses": {"output": [item], "status": "completed"},
    }
    for path, reply in replies.items():
        yield {
            "path": path,
            "request": json.dumps({"system": "s", "messages": history}),
            "status": 200,
            "content_type": "application/json",
            "response": json.dumps(reply),
        }


def dialects():
    capture_content, request_usage = 1, 2
    for fixture in [*FIXTURES, *tool_exchanges()]:
        yield dialect_input(fixture, capture_content)
        if "include_usage" in fixture["request"]:
            unasked = fixture["request"].replace("include_usage", "other")
            yield dialect_input({**fixture, "request": unasked}, request_usage)


def otlp():
    request_id = {"key": "gen_ai.request.id", "value": {"stringValue": "chatcmpl-1"}}
    root = {"traceId": TRACE_ID, "spanId": "ab" * 8, "kind": 2, "attributes": [request_id]}
    child = {"traceId": TRACE_ID, "spanId": "cd" * 8, "parentSpanId": "ab" * 8, "name": "x"}
    scope = {"scope": {"name": "engine"}, "schemaUrl": "u", "spans": [child, root]}
    resource = {"resource": {"droppedAttributesCount": 0}, "scopeSpans": [scope]}
    yield json.dumps({"resourceSpans": [resource]})

    def field(number, *parts):
        payload = b"".join(parts)
        return bytes([number << 3 | 2, len(payload)]) + payload

    ids = field(1, bytes.fromhex(TRACE_ID)) + field(2, b"12345678")
    values = [b"\x18\x01", b"\x21" + bytes(8), field(7, b"b"), field(5, field(1, field(1, b"a")))]
    for value in values:
        span = field(2, ids, field(9, field(1, b"k"), field(2, value)), field(13, ids))
        batch = field(1, field(1, b"\x10\x01"), field(2, field(1, field(1, b"e")), span))
        yield batch.decode(errors="surrogateescape")


def summary():
    rows = [json.dumps({"model": "m", "latency_s": 1.5, **each["expected"]}) for each in FIXTURES]
    yield from ("\n".join(rows[start : start + 4]) for start in range(0, len(rows), 4))
    yield '{"error":"cancelled","ttft_s":NaN}\n{"tpot_s":1e308}\n{"tpot_s":-1e30}'
    for log in sorted((Path(__file__).parent.parent / "released").glob("*/*.jsonl")):
        yield from log.read_text().splitlines()
    counts = {"latency_s": 6, "load_s": 2, "queue_s": 3, "concurrency": 3, "context_tokens": 512}
    counts |= {"input_length": 200, "actual_output_tokens": 312, "finish_reason": "length"}
    states = {"slots": 2, "kv_tokens": 9}, {"preemptions": 1}, {"model_was_loaded": False}
    for engine in ("vLLM", "SGLang", "llama.cpp", "Ollama"):
        yield "\n".join(
            json.dumps(
                {"engine": engine, "trace_timestamp_s": 9 * at, "detail": {"engine_state": state}}
                | counts
            )
            for at, state in enumerate((*states, {"hung_s": 4}), 1)
        )
    stalls = [{"start_s": 1, "length_s": 2}, {"start_s": 4, "length_s": 1}]
    stalled = {"request_id": "a", "ttft_s": 0.5, "decode_s": 5, "detail": {"stalls": stalls}}
    other = {"request_id": "b", "queue_s": 1, "prefill_s": 2, "concurrency": 3}
    left = {"request_id": "c", "outcome": "cancelled", "phase": "waiting", "stream": True}
    yield "\n".join(
        json.dumps({"trace_timestamp_s": 9 + place / 10, "latency_s": 6, **row})
        for place, row in enumerate((stalled, other, left))
    )
    stage = {"source": "engine", "start_s": 1, "end_s": 2, "reported_s": 3}
    choice = {"seen": True, "start_s": 1, "end_s": 2, "finished": True, "finish_reason": "stop"}
    detail = {"method": "POST", "path": "/p", "query": "q", "engine_url": "u", "trace_flags": 1}
    detail |= {"n": 2, "choice_count": 2, "choices": [choice] * 2, "max_stall_at_s": 1}
    detail |= {"slot_holders": [{"trace_id": TRACE_ID, "span_id": "ab" * 8}], "top_p": 0.5}
    timeline = [{"name": name, **stage} for name in ("queue", "decode")]
    row = {"request_type": "chat", "trace_timestamp_s": 4e9, "ttft_s": 1, "max_stall_s": 1}
    yield json.dumps({**row, "outcome": "error", "timeline": timeline, "detail": detail})


def response_head():
    yield "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 101 OK\r\nUpgrade:\r\n websocket\r\n\r\nframe\0\x7f"
    yield "HTTP/1.1 403 No\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nno\r\n0\r\n\r\n\0\x7f"
    for each in FIXTURES:
        head = f"HTTP/1.1 {each['status']} X\r\n{headers_of(each)}Content-Length: 4\r\n\r\n"
        yield head + each["response"][:8] + "\1\x7f"


def websocket():
    for frames in (
        b"\x01\x03Hel\x89\x01p\x80\x82maskAB\x82\x7e\0\1x\x88\0",
        b"\xc1\x07\xf2\x48\xcd\xc9\xc9\x07\0\xc1\x05\xf2\0\x11\0\0",
    ):
        yield frames.decode(errors="surrogateescape") + "\1\1"


def request_body():
    form = '--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nRIFF\r\n'
    form += "--b\r\ncontent-disposition: form-data; name=model\r\n\r\nm\r\n--b--\r\n"
    plain = form.encode()
    raw_zstd = b"\x28\xb5\x2f\xfd\0\0" + (len(plain) << 3 | 1).to_bytes(3, "little") + plain
    bodies = {"": plain, "gzip": gzip.compress(plain), "deflate": zlib.compress(plain)}
    for encoding, body in (bodies | {"zstd": raw_zstd}).items():
        text = body.decode(errors="surrogateescape")
        yield f'{encoding}\0multipart/form-data; boundary="b"\0{text}'


def prompts():
    call = {"id": "c", "function": {"name": "f", "arguments": {"a": "@a"}}}
    result = {"type": "tool_result", "content": [{"type": "text", "text": "@b"}]}
    messages = [{"role": "system", "content": "@s"}, {"role": "assistant", "tool_calls": [call]}]
    messages += [{"role": "user", "content": [result]}, {"type": "reasoning", "summary": "@r"}]
    tools = [{"name": "a", "description": "@t"}, {"name": "b", "cache_control": {}}]
    chat = {"model": "m", "tools": tools, "messages": messages}
    for change in ({"tools": tools[::-1]}, {"messages": messages[1:]}, {"system": "@u"}, {}):
        yield "\0".join(map(json.dumps, (chat, chat | change, {"prompt": "@a@b"}, chat)))


def engine_state():
    for path in sorted((Path(__file__).parent.parent / "fixtures/state").iterdir()):
        yield path.read_text()
    yield from (each["request"] for each in FIXTURES)


TARGETS = {
    "dialects": dialects,
    "engine_state": engine_state,
    "json": json_documents,
    "ndjson": ndjson,
    "otlp": otlp,
    "prompts": prompts,
    "request_body": request_body,
    "response_head": response_head,
    "sse": sse,
    "summary": summary,
    "trace_context": trace_context,
    "usage_splice": usage_splice,
    "websocket": websocket,
}

if __name__ == "__main__":
    target, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[target]()):
        (folder / f"seed-{number}").write_bytes(seed.encode(errors="surrogateescape"))
