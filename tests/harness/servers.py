"""The scripted engine and collector. The test's own thread plays both sides, which orders the
events."""

import contextlib
import gzip
import json
import queue
import re
import select
import socket
import threading

from .spans import flatten
from .wire import (
    PATIENCE_S,
    BrokenStream,
    Message,
    Peer,
    as_bytes,
    chunk,
    head_bytes,
    wait_until,
)

OWN_AGENT = re.compile(r"tracecar/\d\S*")


class Call(Message):
    """A request that has arrived whole, and the means to answer it."""

    def __init__(self, peer):
        super().__init__(peer)
        self.method, self.target, _ = self.start_line.split(" ")
        self.body = self.read_body()
        self.answered = threading.Event()

    def raw(self, data):
        """Sends a whole response as given; the connection is then read again."""
        self.peer.send(data)
        self.answered.set()

    def respond(self, body=b"{}", status=200, headers=(), content_type="application/json"):
        body = as_bytes(body)
        fields = {"Content-Type": content_type, **dict(headers), "Content-Length": len(body)}
        self.raw(head_bytes(f"HTTP/1.1 {status} Scripted", fields) + body)

    def start(self, status=200, headers=(), content_type="text/event-stream"):
        fields = {"Content-Type": content_type, **dict(headers), "Transfer-Encoding": "chunked"}
        self.peer.send(head_bytes(f"HTTP/1.1 {status} Scripted", fields))
        return self

    def send(self, *pieces):
        for piece in pieces:
            self.peer.send(chunk(piece))
        return self

    def end(self):
        self.raw(chunk(b""))

    def fill(self, data):
        """Repeats raw `data` until the other end has stopped reading; returns the bytes sent."""
        sent = 0
        while sent < 256 << 20 and select.select([], [self.peer.sock], [], 0.3)[1]:
            sent += self.peer.sock.send(data[sent % len(data) :])
        return sent

    def stream(self, *pieces, **head):
        self.start(**head).send(*pieces).end()


class Server:
    """Hands each request to `handler`, or else keeps it for accept().

    tracecar's own questions are kept apart, in `asked`. `answers` has a body or a function for each
    path that the engine has.
    """

    def __init__(self, handler=None, port=0, unix_path=None, tls=None):
        self.handler = handler
        self.tls = tls
        self.calls = queue.Queue()
        self.received = []
        self.asked = []
        self.answers = {}
        self.peers = []
        if unix_path:
            self.listener = socket.create_server(str(unix_path), family=socket.AF_UNIX)
            self.url = f"unix:{unix_path}"
        else:
            self.listener = socket.create_server(("127.0.0.1", port), backlog=1024)
            self.port = self.listener.getsockname()[1]
            self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        with contextlib.suppress(OSError):
            while True:
                sock, _ = self.listener.accept()
                threading.Thread(target=self._serve, args=(sock,), daemon=True).start()

    def _serve(self, sock):
        with contextlib.suppress(BrokenStream, OSError, ValueError):
            peer = Peer(self.tls.wrap_socket(sock, server_side=True) if self.tls else sock)
            self.peers.append(peer)
            while True:
                call = Call(peer)
                if call.method == "GET" and OWN_AGENT.fullmatch(call.header("user-agent") or ""):
                    self.asked.append(call)
                    self.answer(call)
                else:
                    self.received.append(call)
                    (self.handler or self.calls.put)(call)
                call.answered.wait()

    def answer(self, call):
        answer = self.answers.get(call.target.partition("?")[0])
        if callable(answer):
            answer(call)
        else:
            call.respond(answer or b"{}", status=200 if answer else self.unknown_status(call))

    def unknown_status(self, call):
        return 404

    def asked_paths(self):
        return [call.target for call in self.asked]

    def accept(self):
        return self.calls.get(timeout=PATIENCE_S)

    def hang_up(self):
        for peer in self.peers:
            with contextlib.suppress(OSError):
                peer.sock.shutdown(socket.SHUT_RDWR)

    def close(self):
        with contextlib.suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.hang_up()


def spans_of(call):
    """Decodes an export strictly: it must be UTF-8, and JSON."""
    assert call.header("content-type") == "application/json"
    packed = call.header("content-encoding") == "gzip"
    return flatten(json.loads((gzip.decompress(call.body) if packed else call.body).decode()))


class Collector(Server):
    """Accepts every batch. For other answers, use a plain Server."""

    def __init__(self, **where):
        self.spans = []
        super().__init__(self._take, **where)

    def _take(self, call):
        self.spans += spans_of(call)
        call.respond()

    def wait_for(self, count, trace_id=None):
        def matching():
            return [span for span in self.spans if trace_id in (None, span.trace_id)]

        wait_until(lambda: len(matching()) >= count, f"{count} spans")
        return matching()
