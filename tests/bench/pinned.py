"""Programs pinned to cores, and calls to them."""

import http.client
import os
import subprocess
from collections.abc import Sequence
from typing import Any

from harness.process import Process, private_state_home
from results import BenchError


class Pinned(Process):
    patience_s = 120
    poll_s = 0.03

    def __init__(
        self, command: Sequence[object], cores: set[int], read_output: bool = False, **options: Any
    ):
        stdout = subprocess.PIPE if read_output else None
        super().__init__(
            command, stdout=stdout, preexec_fn=lambda: os.sched_setaffinity(0, cores), **options
        )

    @staticmethod
    def environment(extra: dict[str, str] | None) -> dict[str, str]:
        """No setting of the user's (OTEL_*, http_proxy) changes what is measured or sent."""
        return {"PATH": os.environ["PATH"], **private_state_home(), **(extra or {})}


def call(port: int, method: str, path: str, body: bytes | None = None) -> str:
    """The body of a 200 reply from a local port."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=Pinned.patience_s)
    try:
        connection.request(method, path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read().decode()
    except (OSError, http.client.HTTPException) as error:
        raise BenchError(f"{method} {path}: {error!r}") from error
    finally:
        connection.close()
    if response.status != 200:
        raise BenchError(f"{method} {path}: {response.status} {text[:200]}")
    return text
