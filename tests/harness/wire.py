"""HTTP/1.1 over bare sockets, so that a test decides every byte and sees every byte."""

import json
import socket
import struct
import time

# Only ever reached by a test that is failing.
PATIENCE_S = 20


class BrokenStream(Exception):
    """The connection ended before HTTP said that the message had."""


def wait_until(condition, what="the condition"):
    """Polls for state that nothing announces, and returns the first true result."""
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.005)
    return result


def as_bytes(body):
    if isinstance(body, bytes):
        return body
    return (body if isinstance(body, str) else json.dumps(body)).encode()


def head_bytes(start_line, headers):
    pairs = list(headers.items() if isinstance(headers, dict) else headers)
    if not start_line.startswith("HTTP/") and "host" not in [name.lower() for name, _ in pairs]:
        pairs.insert(0, ("Host", "localhost"))
    lines = [start_line, *(f"{name}: {value}" for name, value in pairs), "", ""]
    return "\r\n".join(lines).encode("latin-1")


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


class Peer:
    """One end of a connection."""

    def __init__(self, sock):
        self.sock = sock
        sock.settimeout(PATIENCE_S)
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = sock.makefile("rb")

    def send(self, data):
        self.sock.sendall(data)

    def read(self, count):
        try:
            data = self.file.read(count)
        except ConnectionError as error:
            raise BrokenStream from error
        if len(data) < count:
            raise BrokenStream
        return data

    def line(self):
        try:
            line = self.file.readline()
        except ConnectionError as error:
            raise BrokenStream from error
        if not line.endswith(b"\n"):
            raise BrokenStream
        return line.rstrip(b"\r\n").decode("latin-1")

    def is_closed_by_peer(self):
        """Waits for the other end to close or to send."""
        try:
            return self.file.peek(1) == b""
        except ConnectionError:
            return True

    def close(self):
        self.file.close()
        self.sock.close()

    def reset(self):
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()


class Message:
    """A head that has been read, and a body that is read on demand."""

    def __init__(self, peer):
        self.peer = peer
        self.start_line = peer.line()
        self.headers = []
        while line := peer.line():
            name, _, value = line.partition(":")
            self.headers.append((name, value.strip()))

    def all(self, name):
        return [value for key, value in self.headers if key.lower() == name.lower()]

    def header(self, name):
        values = self.all(name)
        assert len(values) <= 1, f"{name} was sent {len(values)} times"
        return values[0] if values else None

    def next_chunk(self):
        data = self.peer.read(int(self.peer.line(), 16))
        assert self.peer.line() == ""
        return data

    def read_exactly(self, count):
        """The next bytes of a chunked body; `count` must end on a chunk's boundary."""
        data = b""
        while len(data) < count:
            piece = self.next_chunk()
            assert piece, "the body ended early"
            data += piece
        return data

    def read_body(self):
        if self.header("transfer-encoding"):
            return b"".join(iter(self.next_chunk, b""))
        return self.peer.read(int(self.header("content-length") or 0))


class Response(Message):
    def __init__(self, peer):
        super().__init__(peer)
        self.status = int(self.start_line.split()[1])
        self.body = None

    def finish(self):
        self.body = self.read_body()
        return self

    def json(self):
        return json.loads(self.body)


class Client(Peer):
    def __init__(self, address, connect=socket.create_connection):
        super().__init__(connect(address))

    def request(self, method, target, body=None, headers=()):
        """Sends a request, and does not wait."""
        pairs = list(headers.items() if isinstance(headers, dict) else headers)
        data = b"" if body is None else as_bytes(body)
        if body is not None:
            pairs.append(("Content-Length", len(data)))
        self.send(head_bytes(f"{method} {target} HTTP/1.1", pairs) + data)
        return self

    def response(self):
        """Waits for the head only."""
        return Response(self)

    def whole_response(self):
        return self.response().finish()
