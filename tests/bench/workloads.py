"""The inputs: chat requests as an OpenAI client sends them, and request logs."""

import functools
import json
import random
import secrets
from itertools import accumulate, pairwise
from pathlib import Path

MODEL = "bench-8b-instruct"
CHAT_ROUTE = "/v1/chat/completions"
API_KEY = f"sk-{secrets.token_hex(24)}"  # only LiteLLM checks it

HEADERS = {
    "Host": "127.0.0.1",
    "Accept": "application/json",
    "Accept-Encoding": "gzip, deflate",
    "Content-Type": "application/json",
    "User-Agent": "OpenAI/Python 2.29.0",
    "Authorization": f"Bearer {API_KEY}",
    "X-Stainless-Lang": "python",
    "X-Stainless-Retry-Count": "0",
}

OPENING = [
    {
        "role": "system",
        "content": "You help the on-call engineer of an online bookshop. Answer in a few plain "
        "sentences, name the dashboard or log that supports each claim, and say so when you "
        "are unsure.",
    },
    {"role": "user", "content": "Checkout has been slow since noon. Where should I look first?"},
]

# Pasted logs and code, as long prompts are: the JSON has an escape every few dozen bytes.
PASTED_LINE = 'Order 5821 left the warehouse late; the log says status="retry" for the courier.\n'

STREAMING = {"stream": True, "stream_options": {"include_usage": True}}


def encode(body: object) -> bytes:
    return json.dumps(body, separators=(",", ":")).encode()


def chat_body(size: int = 0, /, **parameters: object) -> bytes:
    """Grown to about `size` bytes with 4 KB turns. Parameters come last, as clients send them."""
    turns = [{"role": role, "content": PASTED_LINE * 48} for role in ("assistant", "user")]
    messages = OPENING + turns * round(size / len(json.dumps(turns)))
    return encode({"messages": messages, "model": MODEL, "temperature": 0.7, **parameters})


BODIES = {
    "small": lambda: chat_body(max_tokens=256),
    "100kb": lambda: chat_body(100_000, max_tokens=256),
    "1mb": lambda: chat_body(1_000_000, max_tokens=256),
    "10mb": lambda: chat_body(10_000_000, max_tokens=256),
    "90mb": lambda: chat_body(90_000_000, max_tokens=256),
    "90mb-text": lambda: chat_body(messages=[{"role": "user", "content": PASTED_LINE * 1_070_000}]),
    "token-ids": lambda: encode(
        {"prompt": random.Random(1).choices(range(150_000), k=1_000_000), "model": MODEL}
    ),
    # These leave usage unasked, so a wrapper has to ask for it and take it out again.
    "short-stream": lambda: chat_body(max_tokens=2, stream=True),
    "held-stream": lambda: chat_body(max_tokens=4096, stream=True),
    # The bench engine looks only at a body's beginning.
    "400kb-stream": lambda: b'{"max_tokens":2,"stream":true,' + chat_body(400_000)[1:],
}


def raw_request(body: bytes, route: str = CHAT_ROUTE) -> bytes:
    """It has no traceparent, so each one starts a trace of its own."""
    headers = {**HEADERS, "Content-Length": len(body)}
    lines = [f"POST {route} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body


@functools.cache
def request_file(folder: Path, name: str) -> Path:
    route = "/v1/completions" if name == "token-ids" else CHAT_ROUTE
    path = folder / f"{name}.http"
    path.write_bytes(raw_request(BODIES[name](), route))
    return path


DETAIL = {
    "server_span_id": "7570d165f6306913",
    "trace_flags": 1,
    "method": "POST",
    "path": "/v1/chat/completions",
    "http_version": "1.1",
    "client_address": "127.0.0.1",
    "upload_s": 0.000089037,
    "provider": "openai",
    "n": 1,
    "engine_url": "http://127.0.0.1:8000",
    "engine_host": "127.0.0.1",
    "engine_port": 8000,
    "engine_status": 200,
    "response_id": "chatcmpl-fb6c136831d4df2a5c3ae938f8c09dd8",
    "response_model": MODEL,
    "max_stall_at_s": 0.037324042,
    "choice_count": 1,
}


def log_record(rng: random.Random, number: int) -> dict[str, object]:
    """Every key of the request record. One request in fifty is cancelled."""
    cancelled = number % 50 == 49
    prompt, output = rng.randrange(64, 8192), rng.randrange(2, 1024)
    cached = rng.randrange(prompt) // 16 * 16
    queue, prefill = rng.expovariate(20), rng.uniform(0.01, 0.4)
    tpot = rng.uniform(0.008, 0.03)
    decode = tpot * (output - 1)
    ends = [0, *(round(end, 6) for end in accumulate((queue, prefill, decode)))]
    phases = zip(("queue", "prefill", "decode"), pairwise(ends), strict=True)
    return {
        **dict.fromkeys(("cache_miss_at", "cache_miss_bytes", "cache_miss_offset")),
        "caller": f"team-{number % 30}",
        "instance": f"replica-{number % 4}",
        **dict.fromkeys(("queue_source", "prefill_source", "decode_source"), "engine"),
        "cache_miss_reason": "none",
        "concurrency": 1 + number % 600,
        "detail": DETAIL,
        "error_type": None,
        "generated_nothing": False,
        "missed_tokens": 0,
        "previous_request_id": f"{number:032x}",
        "sampled": True,
        "timeline": [
            {"name": name, "source": "engine", "start_s": start, "end_s": end}
            for name, (start, end) in phases
        ],
        "user_agent": HEADERS["User-Agent"],
        "actual_output_tokens": output,
        "cached_tokens": cached,
        "client_blocked_s": 0.0,
        "decode_s": round(decode, 6),
        "effective_input_length": prompt - cached,
        "error": "cancelled" if cancelled else None,
        "finish_reason": None if cancelled else "stop",
        "input_length": prompt,
        "latency_s": round(queue + prefill + decode, 6),
        "load_s": None,
        "max_stall_s": round(3 * tpot, 6),
        "model": MODEL,
        "outcome": "cancelled" if cancelled else "ok",
        "output_chunks": output,
        "output_length": output,
        "phase": "decode" if cancelled else None,
        "prefill_s": round(prefill, 6),
        "queue_s": round(queue, 6),
        "request_id": f"{rng.getrandbits(128):032x}",
        "request_type": "chat",
        "requested_output_tokens": 1024,
        "route": "/v1/chat/completions",
        "schema": 1,
        "session_id": f"session-{number // 8}",
        "span_id": f"{rng.getrandbits(64):016x}",
        "status": 200,
        "stream": True,
        "tpot_s": round(tpot, 6),
        "trace_id": f"{rng.getrandbits(128):032x}",
        "trace_timestamp_s": round(1767225600 + number * 0.013, 6),
        "ttft_s": round(queue + prefill, 6),
        "turn_id": number % 8,
    }


def write_request_log(path: Path, rows: int) -> None:
    rng = random.Random(1)
    to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
    with path.open("w") as log:
        log.writelines(to_json(log_record(rng, number)) + "\n" for number in range(rows))
