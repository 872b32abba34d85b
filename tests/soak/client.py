"""Sends planned requests, hangs up where the plan says, and notes what came back."""

import asyncio
import socket
import struct
import time

from .messages import LAST_CHUNK, MessageReader

SLOW_READER_PAUSE_S = 0.2
FIELDS = (b"content-type", b"x-serial", b"x-request-id", b"x-trace-id", b"x-traceparent")


class Attempt:
    """One request, and all that is heard of it."""

    def __init__(self, plan, engine_life, sidecar_life):
        self.plan = plan
        self.engine_life = engine_life
        self.sidecar_life = sidecar_life
        self.began = time.time()
        self.ended = None
        self.ending = None  # completed, cancelled or broken
        self.breakage = ""
        self.status = None
        self.fields = {}
        self.body = b""  # until it has been checked
        self.body_bytes = 0
        self.has_every_event = False
        self.engine_span_taken = None  # when
        self.copies = []  # "log", "history", "server span" and "engine span", as each is found
        self.record = None
        self.ids_in_span = 0


def request_bytes(plan):
    """The head and the framed body. X-Turn-ID and User-Agent carry the serial number into the
    record and the SERVER span, since request ids and trace ids repeat."""
    body = plan.request_body()
    head = (
        f"{'POST' if body else 'GET'} {plan.dialect.path.decode()} HTTP/1.1\r\nHost: soak\r\n"
        f"User-Agent: soak/{plan.serial}\r\nX-Turn-ID: {plan.serial}\r\n"
        f"X-Session-ID: session-{plan.serial // 3}\r\n"
    )
    if plan.parent != "none":
        flags = "01" if plan.parent == "sampled" else "00"
        head += f"traceparent: 00-{plan.caller_trace_id}-{plan.caller_span_id}-{flags}\r\n"
    if request_id := plan.request_id:
        head += f"X-Request-Id: {request_id}\r\n"
    if plan.connection == "client_closes":
        head += "Connection: close\r\n"
    if body and plan.chunked_upload:
        head += "Transfer-Encoding: chunked\r\n"
        body = b"%x\r\n%s\r\n%s" % (len(body), body, LAST_CHUNK)
    elif body:
        head += f"Content-Length: {len(body)}\r\n"
    return head.encode() + b"\r\n", body


class ClientConnection(MessageReader):
    def __init__(self, life):
        self.life = life
        self.loop = asyncio.get_running_loop()
        self.attempt = None
        self.previous_serial = None

    def send(self, attempt):
        """Returns a future that is done once `attempt.ending` is set."""
        self.attempt, plan = attempt, attempt.plan
        self.ended = self.loop.create_future()
        head, body = request_bytes(plan)
        if plan.cancel == "upload":
            body = body[: plan.variant % len(body)]
        self.transport.write(head + body)
        if plan.cancel in ("upload", "before_head"):
            self.loop.call_later(plan.variant % 7 * 0.002, self.hang_up, attempt)
        elif plan.size == "slow_reader":
            self.transport.pause_reading()
            self.loop.call_later(SLOW_READER_PAUSE_S, self.transport.resume_reading)
        return self.ended

    def hang_up(self, attempt):
        if attempt is not self.attempt:
            return
        if attempt.plan.resets:
            self.transport.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
        self.transport.abort()
        self.end("cancelled")

    def end(self, ending):
        attempt, self.attempt = self.attempt, None
        attempt.ending = ending
        self.previous_serial = attempt.plan.serial
        attempt.body, attempt.body_bytes = self.body, len(self.body)
        if not self.ended.cancelled():
            self.ended.set_result(None)

    def data_received(self, data):
        if not self.attempt:
            raise ValueError(f"bytes that answer no request: {data[:80]}")
        super().data_received(data)
        if self.attempt and self.body and self.attempt.plan.cancel == "mid_stream":
            self.hang_up(self.attempt)

    def on_head(self):
        self.attempt.status = int(self.head[9:12])
        self.attempt.fields = {name: self.field(name) for name in FIELDS}

    def on_message(self):
        if self.field(b"connection") == b"close":
            self.transport.close()
        self.end("completed")

    def connection_lost(self, error):
        if self.attempt:
            self.attempt.breakage = (
                f" by {error or 'end of file'} after {time.time() - self.attempt.began:.3f} s"
                f" (the connection's previous request: {self.previous_serial})"
            )
            self.end("broken")
