"""What tracecar knows of real vLLM and SGLang, under `--` and with --upstream.

An engine takes a minute to start, so each start serves all the tests, and the last one kills it.
"""

import contextlib
import json
import os
import random
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
from engines import launch
from engines.launch import MODEL, Engine
from harness.ports import reserve_port
from harness.servers import Collector
from harness.sidecar import Sidecar, View
from harness.wrapper import Wrapper, descendants_of
from interop.clients import openai_client
from interop.programs import TOOLS, get
from prometheus_client.parser import text_string_to_metric_families

KEY = "key-of-the-engine"
SLOTS, CONTEXT_TOKENS = 2, 4000
PATIENCE_S = 600


def vllm(port, caches):
    flags = ["--max-num-seqs", SLOTS, "--max-model-len", CONTEXT_TOKENS]
    flags += ["--num-gpu-blocks-override", 128]
    flags += ["--enable-prefix-caching" if caches else "--no-enable-prefix-caching"]
    return launch.vllm(port, *flags)


def sglang(port, caches):
    flags = ["--max-running-requests", SLOTS, "--context-length", CONTEXT_TOKENS]
    flags += ["--enable-metrics", "--decode-log-interval", 5]
    flags += ["--schedule-conservativeness", 0.01]  # so that it admits more than will fit
    return launch.sglang(port, *flags, *([] if caches else ["--disable-radix-cache"]))


@dataclass
class Kind:
    name: str
    start: object
    block_tokens: int
    core: str  # how the name of the process that runs the model starts
    metrics: dict

    @property
    def version(self):
        package = self.name.lower()
        [folder] = TOOLS.glob(f"{package}/lib/python3.13/site-packages/{package}-*.dist-info")
        return folder.stem.removeprefix(f"{package}-")


VLLM = Kind(
    "vLLM",
    vllm,
    32,
    "VLLM::EngineCor",
    {
        "running": "vllm:num_requests_running",
        "waiting": "vllm:num_requests_waiting",
        "kv_usage": "vllm:kv_cache_usage_perc",
        "preemptions": "vllm:num_preemptions_total",
    },
)
SGLANG = Kind(
    "SGLang",
    sglang,
    1,
    "sglang::schedul",
    {
        "running": "sglang:num_running_reqs",
        "waiting": "sglang:num_queue_reqs",
        "kv_usage": "sglang:token_usage",
        "preemptions": "sglang:num_retracted_requests_total",
    },
)


@dataclass
class Scene:
    kind: Kind
    sidecar: Sidecar
    terminal: object  # the process whose log has the engine's lines
    engine_url: str
    data_dir: Path
    collector: Collector
    own_scrapes: int = 0

    @property
    def is_wrapped(self):
        return self.terminal is self.sidecar

    def generate(self, prompt, tokens, stream=False):
        """A number for `prompt` stands for that many tokens, which no cache has."""
        if isinstance(prompt, int):
            prompt = random.choices(range(1000, 40000), k=prompt)
        client = openai_client(self.sidecar).with_options(api_key=KEY, timeout=PATIENCE_S)
        reply = client.completions.create(
            model=MODEL,
            prompt=prompt,
            max_tokens=tokens,
            stream=stream,
            extra_body={"temperature": 0, "min_tokens": tokens},
        )
        return list(reply) if stream else reply

    def latest_records(self, count):
        return self.sidecar.api(f"/api/requests?outcome=ok&limit={count}")["requests"]

    def own_figures(self):
        self.own_scrapes += 1
        families = text_string_to_metric_families(get(f"{self.engine_url}/metrics").decode())
        samples = [sample for family in families for sample in family.samples]
        return {
            key: sum(sample.value for sample in samples if sample.name == name)
            for key, name in self.kind.metrics.items()
        }

    def logged_questions(self):
        return len(re.findall(r'"GET /', self.terminal.log)) - self.own_scrapes

    def core_pid(self):
        pids = descendants_of(self.terminal.process.pid)
        names = {pid: Path(f"/proc/{pid}/comm").read_text() for pid in pids}
        [pid] = [pid for pid, name in names.items() if name.startswith(self.kind.core)]
        return pid

    def statuses_during(self, *calls, also=lambda: None):
        """Makes the calls, each once the one before is in flight, and watches until all end."""
        statuses = []
        with ThreadPoolExecutor() as pool:
            futures = []
            while len(futures) < len(calls) or not all(future.done() for future in futures):
                if len(futures) < len(calls):
                    futures.append(pool.submit(self.generate, *calls[len(futures)]))
                time.sleep(0.25)
                statuses.append(self.sidecar.engine_status())
                also()
            for future in futures:
                future.result()
        return statuses


@pytest.fixture(
    scope="module",
    params=[(VLLM, True), (VLLM, False), (SGLANG, True), (SGLANG, False)],
    ids=["vllm-wrapped", "vllm-upstream", "sglang-wrapped", "sglang-upstream"],
)
def scene(request, tmp_path_factory):
    """Prefix caching is on under `--`, and off with --upstream."""
    kind, is_wrapped = request.param
    plan, data_dir = kind.start(reserve_port(), caches=is_wrapped), tmp_path_factory.mktemp("data")
    with contextlib.ExitStack() as stack:
        collector = stack.enter_context(contextlib.closing(Collector()))
        flags = ["--data-dir", data_dir, "--otlp-endpoint", collector.url, "--otlp-delay", "100ms"]
        if is_wrapped:
            command = [*plan.command, "--api-key", KEY]
            terminal = sidecar = Wrapper(command, *flags, env=plan.env, patience_s=PATIENCE_S)
            stack.enter_context(sidecar)
            assert sidecar.engine_status()["state"] == "starting"
            url = sidecar.wait_until_ready().engine.url
        else:
            terminal = stack.enter_context(Engine(plan))
            url = terminal.url
            sidecar = stack.enter_context(Sidecar(url, *flags))
        yield Scene(kind, sidecar, terminal, url, data_dir, collector)


def test_identity_and_limits(scene):
    if not scene.is_wrapped:
        assert scene.sidecar.engine_status()["kind"] is None
    scene.generate(60, 4)
    knows_slots = scene.is_wrapped or scene.kind is SGLANG
    limits = {
        "slots": SLOTS if knows_slots else None,
        "context_tokens": CONTEXT_TOKENS,
        "kv_tokens": 4096,
        "block_tokens": scene.kind.block_tokens,
        "prefix_caching": scene.is_wrapped,
    }
    [record] = scene.latest_records(1)
    status = scene.sidecar.engine_status()
    assert (status["kind"], status["version"]) == (scene.kind.name, scene.kind.version)
    assert status["limits"] == limits
    assert (record["engine"], record["context_tokens"]) == (scene.kind.name, CONTEXT_TOKENS)
    [run] = scene.sidecar.api("/api/runs")["runs"]
    assert (run["id"], run["limits"], run["ending"]) == (status["run_id"], limits, None)
    if scene.is_wrapped:
        assert (run["settings"]["--dtype"], run["settings"]["--api-key"]) == ("float32", None)


def test_an_idle_engine_is_asked_nothing(scene):
    time.sleep(2)
    before = scene.logged_questions(), scene.sidecar.engine_status()["sampled_s"]
    time.sleep(4)
    assert (scene.logged_questions(), scene.sidecar.engine_status()["sampled_s"]) == before


def test_the_engines_spans_hold_no_prompt(scene):
    if not scene.is_wrapped:
        pytest.skip("the engine sends spans only under --")
    scene.generate("The password is xylophone. Say it:", 4)
    [record] = scene.latest_records(1)
    name = "llm_request" if scene.kind is VLLM else "Req "

    def exported():
        spans = [span for span in scene.collector.spans if span.trace_id == record["trace_id"]]
        return any(name in span.name for span in spans) and json.dumps([s.raw for s in spans])

    assert "xylophone" not in scene.sidecar.wait_until(exported, "export the engine's spans", 30)
    stored = json.dumps(scene.sidecar.api(f"/api/traces/{record['trace_id']}"))
    assert name in stored
    assert "xylophone" not in stored


def test_a_frozen_core_is_hung_within_ten_seconds(scene):
    """Recent requests were whole replies and had to queue, so their waits were long."""
    if scene.kind is SGLANG and not scene.is_wrapped:
        pytest.skip("SGLang has no probe that is safe")
    scene.statuses_during(*[(60, 30)] * 3)
    pid = scene.core_pid()
    with ThreadPoolExecutor() as pool:
        os.kill(pid, signal.SIGSTOP)
        try:
            reply, frozen_at = pool.submit(scene.generate, 60, 4), time.monotonic()
            while scene.sidecar.engine_status()["state"] != "hung":
                assert time.monotonic() - frozen_at < 10
                time.sleep(0.1)
            print(f"hung after {time.monotonic() - frozen_at:.1f} s")
            assert scene.sidecar.metric("tracecar_engine_state", state="hung") == 1
            if scene.is_wrapped:
                assert scene.sidecar.engine_status()["processes"]["stopped"] == 1
        finally:
            os.kill(pid, signal.SIGCONT)
        reply.result()
    assert scene.latest_records(1)[0]["detail"]["engine_state"]["hung_s"] >= 2
    assert scene.sidecar.engine_status()["state"] == "serving"


def test_a_paused_vllm_is_not_hung(scene):
    if scene.kind is not VLLM or scene.is_wrapped:
        pytest.skip("the test needs vLLM's log of its probes")

    def failed_probes():
        return len(re.findall(r"GET /health_generate.* 503", scene.terminal.log))

    before = failed_probes()
    assert scene.sidecar.request("POST", "/pause?mode=keep", {}).whole_response().status == 200
    with ThreadPoolExecutor() as pool:
        try:
            reply, paused_at = pool.submit(scene.generate, 60, 4), time.monotonic()
            while failed_probes() < before + 3:
                assert scene.sidecar.engine_status()["state"] != "hung"
                assert time.monotonic() - paused_at < 30
                time.sleep(0.25)
        finally:
            scene.sidecar.request("POST", "/resume", {}).whole_response()
        reply.result()


@pytest.mark.parametrize("call", [(3900, 1, True), (60, 500)], ids=["prefill", "whole-reply"])
def test_long_work_stays_serving_and_is_asked_little(scene, call):
    lines, began = scene.logged_questions(), time.monotonic()
    statuses = scene.statuses_during(call)
    seconds, lines = time.monotonic() - began, scene.logged_questions() - lines
    print(f"{lines} lines in {seconds:.1f} s")
    assert {status["state"] for status in statuses} == {"serving"}
    assert len({status["sampled_s"] for status in statuses}) <= seconds + 2
    assert lines <= (0 if scene.is_wrapped else min(seconds + 1, 11 + seconds * 0.35))


def test_samples_agree_with_the_engines_metrics(scene):
    """Two requests outgrow the cache together, while a third waits for a slot."""
    since, own = time.time(), []
    calls = (1990, 110, True), (1950, 110, True), (60, 4, True)
    statuses = scene.statuses_during(*calls, also=lambda: own.append(scene.own_figures()))
    assert {status["state"] for status in statuses} == {"serving"}
    records = [record["detail"]["engine_state"] for record in scene.latest_records(3)]
    periods = scene.sidecar.api(f"/api/series?every=1h&since={since:.3f}")["series"]

    def largest(samples, key):
        return max(sample.get(key) or 0 for sample in samples)

    assert largest(own, "running") == SLOTS
    for samples in statuses, records, periods:
        assert largest(samples, "running") == SLOTS
        assert 1 <= largest(samples, "waiting") <= largest(own, "waiting")
        assert largest(samples, "kv_usage") == pytest.approx(largest(own, "kv_usage"), abs=0.04)

    preemptions = scene.own_figures()["preemptions"]
    assert preemptions > 0
    # An idle engine is not sampled, so a late preemption is seen with the next request.
    while scene.sidecar.engine_status()["preemptions"] != preemptions:
        assert time.time() - since < PATIENCE_S
        scene.generate(60, 10)
    periods = scene.sidecar.api(f"/api/series?every=1h&since={since:.3f}")["series"]
    assert sum(period["preemptions"] or 0 for period in periods) == preemptions
    assert largest(records, "preemptions") == preemptions


def test_a_kill_is_down_and_ends_the_run(scene):
    run_id = scene.sidecar.engine_status()["run_id"]
    if scene.is_wrapped:
        _keeper, engine, *_ = scene.sidecar.descendants()
        os.kill(engine, signal.SIGKILL)
        assert scene.sidecar.wait() == 128 + signal.SIGKILL
        ending = "exited", 128 + signal.SIGKILL
    else:
        scene.terminal.kill()
        assert scene.sidecar.request("GET", "/v1/models").whole_response().status == 502
        assert scene.sidecar.engine_status()["state"] == "down"
        scene.sidecar.stop()
        ending = "unreachable", None
    with View(scene.data_dir) as view:
        [run] = view.api("/api/runs")["runs"]
    assert (run["id"], run["ending"], run["exit_status"]) == (run_id, *ending)
    assert not any(KEY.encode() in p.read_bytes() for p in scene.data_dir.rglob("*") if p.is_file())


def test_triton_is_known_by_its_command():
    plan = launch.triton(reserve_port())
    with Wrapper(plan.command, env=plan.env, patience_s=PATIENCE_S) as wrapper:
        version = json.loads(get(f"{wrapper.wait_until_ready().engine.url}/v2"))["version"]
        wrapper.wait_for_engine(20, kind="Triton", version=version, state="serving")
        wrapper.stop()
