"""A program on a real pseudo-terminal."""

import contextlib
import fcntl
import os
import pty
import re
import signal
import struct
import subprocess
import termios
import threading
import unicodedata

from .process import clean_environment
from .wire import PATIENCE_S, wait_until

STYLE = re.compile(r"\x1b\[\d+m")


def columns(line):
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in line)


def own_terminal():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits SIG_IGN
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


class Terminal:
    """`output` is all that the program wrote, with its escape sequences."""

    def __init__(self, command, env=None, rows=24):
        self.master, terminal = pty.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", rows, 80, 0, 0))
        self.written = b""
        self.process = subprocess.Popen(
            [*map(str, command)],
            env=clean_environment({"TERM": "xterm", "NO_COLOR": ""} | (env or {})),
            start_new_session=True,
            preexec_fn=own_terminal,
            **dict.fromkeys(["stdin", "stdout", "stderr"], terminal),
        )
        os.close(terminal)
        self.reader = threading.Thread(target=self._gather, daemon=True)
        self.reader.start()

    def _gather(self):
        with contextlib.suppress(OSError):  # EIO, once the program has closed its end
            while data := os.read(self.master, 65536):
                self.written += data

    @property
    def output(self):
        return self.written.decode(errors="replace").replace("\r\n", "\n")

    @property
    def text(self):
        return STYLE.sub("", self.output)

    def wait_for(self, pattern):
        wait_until(lambda: re.search(pattern, self.text), f"{pattern!r} on the terminal")
        return re.search(pattern, self.text)

    def interrupt(self):
        os.write(self.master, b"\x03")

    def wait(self):
        status = self.process.wait(PATIENCE_S)
        self.reader.join(PATIENCE_S)
        return status

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.wait()
        os.close(self.master)
