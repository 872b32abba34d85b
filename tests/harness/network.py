"""Two hosts in network namespaces of the test's own, which nothing outside can reach.

Run as a program, this keeps a namespace alive and hands out sockets that belong to it.
"""

import contextlib
import socket
import subprocess
import sys

SERVER_IPV4, CALLER_IPV4 = "192.0.2.1", "192.0.2.2"
SERVER_IPV6, CALLER_IPV6 = "2001:db8::1", "2001:db8::2"
UNSHARE = ["unshare", "--map-root-user", "--net"]


def is_permitted():
    return subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0


class Host:
    """`launcher` goes before a command that is to run there."""

    def __init__(self, stack, unshare):
        self.channel, theirs = socket.socketpair()
        with theirs:
            self.holder = subprocess.Popen([*unshare, sys.executable, "-I", __file__], stdin=theirs)
        stack.callback(self.holder.wait)
        stack.enter_context(self.channel)
        self.channel.recv(1)
        self.launcher = ["nsenter", f"--target={self.holder.pid}", "--user", "--net"]
        self.launcher.append("--preserve-credentials")
        self.ip("link set lo up")

    def ip(self, words):
        subprocess.run([*self.launcher, "ip", *words.split()], check=True)

    def connect(self, address):
        self.channel.send(b"6" if ":" in address[0] else b"4")
        [descriptor] = socket.recv_fds(self.channel, 1, 1)[1]
        with contextlib.ExitStack() as on_failure:
            sock = on_failure.enter_context(socket.socket(fileno=descriptor))
            sock.connect(address)
            on_failure.pop_all()
        return sock


@contextlib.contextmanager
def two_hosts(ipv4=True):
    """Yields the server's host and the caller's."""
    with contextlib.ExitStack() as stack:
        server = Host(stack, UNSHARE)
        caller = Host(stack, [*server.launcher, "unshare", "--net"])
        server.ip(f"link add wire type veth peer name wire netns {caller.holder.pid}")
        for host, v4, v6 in (server, SERVER_IPV4, SERVER_IPV6), (caller, CALLER_IPV4, CALLER_IPV6):
            if ipv4:
                host.ip(f"address add {v4}/24 dev wire")
            host.ip(f"address add {v6}/64 dev wire nodad")
            host.ip("link set wire up")
        yield server, caller


if __name__ == "__main__":
    with socket.socket(fileno=0) as channel:
        channel.send(b"!")
        while family := channel.recv(1):
            with socket.socket(socket.AF_INET6 if family == b"6" else socket.AF_INET) as made:
                socket.send_fds(channel, [b"!"], [made.fileno()])
