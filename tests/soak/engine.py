"""The simulated engine, which tracecar runs as it would vLLM."""

import asyncio
import os
import re
import sys
import time
from itertools import pairwise
from urllib.parse import unquote

from .dialects import CHAT
from .ledger import Ledger, count, fingerprint
from .messages import LAST_CHUNK, MessageReader
from .plan import Plan

PACE_S = 0.001
ASKS_FOR_USAGE = b'"stream_options":{"include_usage":true},'
USAGE_EVENT = b'data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":1}}\n\n'
METRICS = (
    b"vllm:num_requests_running 1\nvllm:num_requests_waiting 0\nvllm:generation_tokens_total %d\n"
)


def with_additions(piece, was_asked_for_usage):
    """Adds what tracecar's flag and its option bring about, which no client may see."""
    if was_asked_for_usage:
        piece = piece.replace(b"data: [DONE]", USAGE_EVENT + b"data: [DONE]")
    details = rb'\1,"prompt_tokens_details":{"cached_tokens":4}'
    return re.sub(rb'("completion_tokens":\d+)', details, piece)


def reply_writes(plan, traceparent, was_asked_for_usage):
    head = b"HTTP/1.1 %d Simulated\r\nContent-Type: %s\r\nX-Serial: %d\r\n" % (
        plan.status,
        plan.reply_type(),
        plan.serial,
    )
    if plan.engine_span:
        head += b"X-Traceparent: %s\r\n" % traceparent
    if plan.connection == "engine_closes":
        head += b"Connection: close\r\n"
    pieces = plan.reply_pieces()
    pieces[-1] = with_additions(pieces[-1], was_asked_for_usage)
    if not plan.stream or plan.status != 200:
        return [b"%sContent-Length: %d\r\n\r\n%s" % (head, len(pieces[0]), pieces[0])]
    chunks = [b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces]
    return [head + b"Transfer-Encoding: chunked\r\n\r\n" + chunks[0], *chunks[1:], LAST_CHUNK]


def cut_anywhere(data, parts):
    """Equal parts, which end in the middle of heads, events and characters."""
    step = len(data) // parts + 1
    return [data[start : start + step] for start in range(0, len(data), step)]


class EngineConnection(MessageReader):
    def __init__(self, seed, ledger):
        self.seed = seed
        self.ledger = ledger

    def on_head(self):
        if not self.field(b"x-turn-id"):
            self.plan = None  # a question of tracecar's own
            return
        self.plan = Plan(self.seed, int(self.field(b"x-turn-id")))
        count(self.ledger.arrivals, self.plan.serial)
        _, trace_id, span_id, _ = self.field(b"traceparent").decode().split("-")
        self.ledger.ids_at_engine[self.plan.serial] = fingerprint(trace_id, span_id)

    def on_message(self):
        plan = self.plan
        path = self.head.split(b" ", 2)[1]
        if not plan:
            page = METRICS % time.monotonic_ns() if path == b"/metrics" else b"{}"
            self.transport.write(
                b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(page), page)
            )
            return
        is_asked = plan.stream and plan.dialect is CHAT
        body = plan.request_body().replace(b"{", b"{" + ASKS_FOR_USAGE, is_asked)
        if self.body != body or path != plan.dialect.path or plan.cancel == "upload":
            count(self.ledger.altered, plan.serial)
        writes = reply_writes(plan, self.field(b"traceparent"), is_asked)
        if plan.is_dropped:
            self.transport.close()
        elif plan.stalls:
            if plan.cancel == "mid_stream":
                self.transport.write(writes[0])
        elif not plan.paced:
            self.send([b"".join(writes)])
        elif plan.variant % 2 or len(writes) > 8:
            self.send(cut_anywhere(b"".join(writes), 3))
        else:
            self.send(writes)

    def send(self, writes):
        if self.transport.is_closing():
            return
        self.transport.write(writes[0])
        if len(writes) > 1:
            asyncio.get_running_loop().call_later(PACE_S, self.send, writes[1:])
        elif self.plan.connection == "engine_closes":
            self.transport.close()


async def serve(seed, requests, ledger_path, *words):
    """`words` are vLLM's."""
    flags = dict(pairwise(words))
    assert "--enable-prompt-tokens-details" in words
    with open(ledger_path, "r+b") as file:
        ledger = Ledger(file, int(requests))
    server = await asyncio.get_running_loop().create_server(
        lambda: EngineConnection(int(seed), ledger), "127.0.0.1", flags["--port"], backlog=1024
    )
    token = unquote(os.environ["OTEL_EXPORTER_OTLP_TRACES_HEADERS"].partition("=")[2])
    line = f"engine {os.getpid()} sends spans to {flags['--otlp-traces-endpoint']} as {token}\n"
    os.write(1, line.encode())
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
