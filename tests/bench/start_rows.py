"""How much later a real vLLM is ready under tracecar."""

import os
import tempfile
import time

import figures
from harness.ports import reserve_port
from pinned import Pinned
from results import BenchError, Results, Sample
from settings import Settings

ROUNDS = 3
ALONE, FIRST, LATER = "vLLM alone", "the first start", "a later start"


def vllm_start(settings: Settings, results: Results) -> None:
    """A first start has a cache folder of its own, and the later ones share one."""
    os.environ["TOOLS"] = str(settings.tools)
    from engines import launch  # which reads that variable

    def measure(name: str) -> Sample:
        plan = launch.vllm(reserve_port())
        if not plan.command[0].exists():
            raise BenchError(f"{plan.command[0]} is missing; `make engine-tools` installs it")
        cache = tempfile.mkdtemp(dir=settings.scratch) if name == FIRST else settings.scratch
        env = plan.env | {"HOME": str(settings.scratch), "XDG_CACHE_HOME": str(cache)}
        wrapper = [settings.build / "tracecar", "--admin-listen", "127.0.0.1:0", "--"]
        command = plan.command if name == ALONE else [*wrapper, *plan.command]
        cores, start, sample = settings.cores.engine | settings.cores.proxy, time.monotonic(), {}
        with Pinned(command, cores, env=env, start_new_session=True) as process:
            if name != ALONE:
                process.wait_for_log("tracecar: running")
                sample[figures.UNTIL_RUN] = time.monotonic() - start
            process.wait_for_http(plan.port, plan.ready_path)
            sample[figures.UNTIL_READY] = time.monotonic() - start
            process.process.terminate()  # so that it removes its shared memory
            process.wait()
        return sample

    measure(LATER)  # fills that cache, and the page cache
    results.interleave(
        {name: name for name in (ALONE, FIRST, LATER)}, min(settings.rounds, ROUNDS), measure
    )
