"""A scripted stand-in for an engine's process, which proves nothing about a real one.

It prints how it was started, and relays its port to the test's own server. Variables steer it:
FAKE_HELP is its help, FAKE_RECIPE what --dry-run prints, FAKE_RELAY that server's port, and
FAKE_MANNERS a list of the words below.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time

MANNERS = os.environ.get("FAKE_MANNERS", "").split()


def say(line):
    os.write(1, f"fake {line}\n".encode())


def after(*flags):
    return next(sys.argv[i + 1] for i, word in enumerate(sys.argv) if word in flags)


def pump(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def describe_caller(client, peer):
    """For a network from which the test's own server cannot be reached."""
    with client, client.makefile("rb") as file, contextlib.suppress(OSError):
        while head := [line.decode().strip().lower() for line in read_head(file)]:
            body = json.dumps({"peer": peer[0], "head": head}).encode()
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


def read_head(file):
    while (line := file.readline()).strip():
        yield line


def chatter():
    """As a buffered standard output does, this stops in the middle of lines."""
    while True:
        os.write(1, b"ter\nchat")
        time.sleep(0.0005)


def start_worker():
    """By default in a session of its own, as some engines' are."""
    is_apart = "close-worker" not in MANNERS
    deafen = "trap '' TERM; " if "deaf-worker" in MANNERS else ""
    command = ["sh", "-c", f"{deafen}echo; exec sleep 600"]
    worker = subprocess.Popen(command, start_new_session=is_apart, stdout=subprocess.PIPE)
    worker.stdout.readline()
    return worker


def on_term(*_):
    say("got SIGTERM")
    if "deaf" not in MANNERS:
        os._exit(0)


def main():
    if any(word.startswith("--help") for word in sys.argv):
        if "slow-help" in MANNERS:
            os.symlink(str(os.getpid()), os.environ["FAKE_MARK"])
            signal.pause()
        print(os.environ["FAKE_HELP"])
        return
    if "--dry-run" in sys.argv:
        print(os.environ["FAKE_RECIPE"])
        print("a log line (that is no part of it)", file=sys.stderr)
        return

    if "refuses" in MANNERS:
        sys.exit(2)

    signal.signal(signal.SIGTERM, on_term)
    signal.signal(signal.SIGUSR2, lambda *_: os._exit(7))
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    worker = start_worker()
    started = {"argv": sys.argv[1:], "env": dict(os.environ)}
    say(json.dumps(started | {"pid": os.getpid(), "worker": worker.pid}))
    if "asks" in MANNERS:
        say(f"read {input()} from a terminal: {os.isatty(0) and os.isatty(1)}")
    if "loads" in MANNERS:
        signal.sigwait([signal.SIGUSR1])

    if "chatters" in MANNERS:
        threading.Thread(target=chatter, daemon=True).start()

    port = os.environ.get("OLLAMA_HOST", "").rpartition(":")[2] or after("--port", "--http-port")
    is_ipv6 = "::1" in os.environ.get("OLLAMA_HOST", "")
    host, family = ("::1", socket.AF_INET6) if is_ipv6 else ("127.0.0.1", socket.AF_INET)
    with socket.create_server((host, int(port)), family=family) as listener:
        while True:
            client, peer = listener.accept()
            if "describes" in MANNERS:
                threading.Thread(target=describe_caller, args=(client, peer), daemon=True).start()
                continue
            server = socket.create_connection(("127.0.0.1", int(os.environ["FAKE_RELAY"])))
            for ends in (client, server), (server, client):
                threading.Thread(target=pump, args=ends, daemon=True).start()


main()
