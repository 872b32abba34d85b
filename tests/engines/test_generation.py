"""The same requests to vLLM's two front ends and SGLang, with and without their reporting flags."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from urllib.parse import urljoin

import anthropic
import openai
import pytest
from engines import calls, launch
from engines.calls import ENDLESS, TOKENS, chat, completion, message, response
from engines.comparison import compare
from engines.launch import Engine
from engines.witnesses import SglangSpans, VllmMetrics, VllmSpans, wait_for_load
from harness.ports import reserve_port
from harness.wire import Client, head_bytes

USAGE = {"stream_options": {"include_usage": True}}
IN_AND_OUT = ("input_length", "output_length")
REPORTED = {"queue": "engine", "prefill": "engine", "decode": "engine"}
ON_THE_WIRE = {"time_to_first_token": "wire", "decode": "wire"}
VLLM_FLAGS = ("--enable-auto-tool-choice", "--tool-call-parser", "hermes")
# The second flag keeps /v1/loads up to date, for the tests' barriers.
SGLANG_FLAGS = ("--tool-call-parser", "hermes", "--load-snapshot-publish-interval", 1)
NEVER_MET = "z" * 30
OPENAI = (chat, completion, response)
ALL = (*OPENAI, message)

streamed_or_whole = pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])


@dataclass
class Setup:
    name: str
    flags: tuple
    timed: tuple = ()  # the APIs whose replies have timings
    cached: tuple = ()  # and those with a cached count

    @property
    def is_sglang(self):
        return self.name.startswith("sglang")

    @property
    def is_rust(self):
        return self.name.startswith("vllm-rust")

    @property
    def apis(self):
        return OPENAI if self.is_rust else ALL

    def expects(self, api, stream):
        counts = (*IN_AND_OUT, "cached_tokens") if api in self.cached else IN_AND_OUT
        phases = REPORTED if api in self.timed else ON_THE_WIRE if stream else {}
        return {"counts": counts, **phases}


SETUPS = [
    Setup("vllm-default", VLLM_FLAGS),
    Setup("vllm-reporting", VLLM_FLAGS + launch.VLLM_REPORTING, OPENAI, ALL),
    Setup("vllm-rust-default", VLLM_FLAGS),
    Setup("vllm-rust-reporting", VLLM_FLAGS + launch.VLLM_REPORTING, OPENAI, OPENAI),
    Setup("sglang-default", SGLANG_FLAGS),
    Setup("sglang-reporting", SGLANG_FLAGS + launch.SGLANG_REPORTING, (), ALL),
]


@pytest.fixture(scope="module", params=SETUPS, ids=lambda setup: setup.name)
def setup(request):
    return request.param


@pytest.fixture(scope="module")
def engine(setup, sink):
    if setup.is_sglang:
        how = launch.sglang(reserve_port(), *setup.flags, spans_to=sink.endpoint)
    elif setup.is_rust:
        how = launch.vllm(reserve_port(), *setup.flags, rust=True)
    else:
        how = launch.vllm(reserve_port(), *setup.flags, spans_to=sink.endpoint)
    with Engine(how) as engine:
        # A route's first call loads code, which no figure of the engine's covers.
        for api in setup.apis:
            list(api(engine, tokens=2, stream=True))
        yield engine


@pytest.fixture(params=ALL)
def api(request, setup):
    if request.param not in setup.apis:
        pytest.skip("the Rust front end does not serve it")
    return request.param


@pytest.fixture
def witness(setup, engine, sink):
    if setup.is_sglang:
        witness = SglangSpans(engine, sink)
    else:
        witness = VllmMetrics(engine) if setup.is_rust else VllmSpans(engine, sink)
    witness.begin()
    yield witness
    wait_for_load(witness, running=0, waiting=0)


@pytest.fixture
def sidecar(engine, witness, sidecar_for):
    return sidecar_for(engine)


@pytest.fixture
def verify(setup, witness):
    """Compares a successful record with the engine's account, and returns the record."""

    def verify(sidecar, record=None, account=None, **expected):
        record = record or sidecar.record()
        assert (record["outcome"], record["error_type"]) == ("ok", None), record
        compare(setup.name, sidecar, record, account or witness.account(record), **expected)
        return record

    return verify


def generate(api, server, stream, **options):
    """Returns the reply, or a stream's events. Asks for usage where a stream needs that."""
    usage = USAGE if stream and api in (chat, completion) else {}
    reply = api(server, stream=stream, **usage, **options)
    return list(reply) if stream else reply


def by_arrival(sidecar, count):
    return sorted(sidecar.records(count), key=lambda record: record["trace_timestamp_s"])


@streamed_or_whole
def test_a_generation(setup, sidecar, verify, api, stream):
    generate(api, sidecar, stream, prompt=calls.uncached())
    record = verify(sidecar, **setup.expects(api, stream))
    assert record["stream"] == stream
    assert (record["tpot_s"] is None) == (record["decode_s"] is None)


def test_a_stream_without_usage(sidecar, verify):
    list(chat(sidecar, stream=True))
    assert verify(sidecar, **ON_THE_WIRE)["output_length"] is None


def test_usage_requested_by_the_sidecar(setup, engine, sidecar_for, verify):
    sidecar = sidecar_for(engine, "--request-usage")
    assert all(chunk.choices for chunk in chat(sidecar, stream=True))
    verify(sidecar, **setup.expects(chat, stream=True))


@pytest.mark.parametrize("api", [chat, completion])
def test_requested_usage_leaves_the_fingerprint_where_it_was(setup, engine, sidecar_for, api):
    if setup.is_rust and api is completion:
        pytest.skip("its completions lose the fingerprint, as documented")
    direct, relayed = (
        [chunk.system_fingerprint for chunk in api(server, stream=True, tokens=1)]
        for server in (engine, sidecar_for(engine, "--request-usage"))
    )
    assert relayed == direct
    assert setup.is_sglang or setup.is_rust or direct[-1]


def test_a_redirect_leads_back_through_the_sidecar(setup, sidecar):
    if setup.is_rust:
        pytest.skip("the Rust front end does not redirect")
    method, route, *rest = calls.chat_request(tokens=2)
    reply = sidecar.request(method, f"{route}/", *rest).whole_response()
    assert reply.status == 307
    assert urljoin(sidecar.url, reply.header("location")) == sidecar.url + route


@streamed_or_whole
def test_a_prefix_cache_hit(setup, sidecar, witness, verify, stream):
    prompt = calls.uncached(padding=32)
    chat(sidecar, prompt=prompt, tokens=2)
    witness.account(sidecar.record())
    generate(chat, sidecar, stream, prompt=prompt)
    record = sidecar.records(2)[1]
    account = witness.account(record)
    assert account["cached_tokens"] >= 64
    verify(sidecar, record, account, **setup.expects(chat, stream))


@streamed_or_whole
def test_waiting_in_the_engines_queue(setup, sidecar, witness, verify, stream):
    with ThreadPoolExecutor() as pool, chat(sidecar, tokens=24, stream=True) as ahead:
        sidecar.wait_for_phases("decode")
        behind = pool.submit(generate, chat, sidecar, stream, prompt=calls.uncached())
        list(ahead)
        witness.account(sidecar.record())
        behind.result()
    record = by_arrival(sidecar, 2)[1]
    account = witness.account(record)
    assert account["queue_s"] > 0.2
    verify(sidecar, record, account, **setup.expects(chat, stream))


@streamed_or_whole
def test_waiting_for_a_slot_here(setup, engine, sidecar_for, witness, verify, stream):
    sidecar = sidecar_for(engine, "--engine-slots", 1)
    with ThreadPoolExecutor() as pool, chat(sidecar, stream=True) as first:
        second = pool.submit(generate, chat, sidecar, stream, prompt=calls.uncached(padding=32))
        sidecar.wait_for_phases("decode", "queue")
        list(first)
        witness.account(sidecar.record())
        second.result()
    ahead, record = by_arrival(sidecar, 2)
    waited_s = ahead["trace_timestamp_s"] + ahead["latency_s"] - record["trace_timestamp_s"]
    work = {"prefill": "wire", "decode": "wire"} if stream else {"compute": "wire"}
    expected = REPORTED | {"queue": "derived"} if chat in setup.timed else work | {"queue": "wire"}
    account = witness.account(record)
    account["queue_s"] += waited_s
    verify(sidecar, record, account, counts=IN_AND_OUT, **expected)


@streamed_or_whole
def test_a_tool_call(setup, sidecar, verify, stream):
    """The model is too small to call a tool unless it is made to. The parser holds tokens back."""
    if setup.is_sglang:
        forced = {"regex": re.escape(calls.TOOL_CALL)}
    else:
        forced = {"structured_outputs": {"choice": [calls.TOOL_CALL]}}
    reply = generate(chat, sidecar, stream, tokens=80, tools=[calls.TOOL], **forced)
    if stream:
        assert any(choice.delta.tool_calls for chunk in reply for choice in chunk.choices)
    else:
        assert reply.choices[0].message.tool_calls[0].function.name == "f"
    record = verify(sidecar, **setup.expects(chat, stream=False))
    assert record["finish_reason"] == "tool_calls"


@pytest.mark.parametrize(("stop", "slots"), [(NEVER_MET, 0), (NEVER_MET, 1), (", 9", 0)])
def test_a_stop_string_holds_output_back(setup, engine, sidecar_for, verify, stop, slots):
    sidecar = sidecar_for(engine, "--engine-slots", slots)
    generate(completion, sidecar, stream=True, tokens=16, stop=[stop])
    record = verify(sidecar, **setup.expects(completion, stream=False))
    assert record["finish_reason"] == ("stop" if stop == ", 9" else "length")


@streamed_or_whole
def test_two_choices(setup, sidecar, witness, verify, stream):
    if setup.is_rust and stream:
        pytest.skip("its metrics do not say when the first choice began")
    generate(chat, sidecar, stream, n=2, temperature=0.8, ignore_eos=True)
    record = sidecar.record()
    account = witness.account(record, sequences=2, **({"warmups": 1} if setup.is_sglang else {}))
    account["input_length"] /= 2
    account["cached_tokens"] /= 2
    verify(sidecar, record, account, counts=IN_AND_OUT)
    assert (record["output_length"], record["tpot_s"]) == (2 * TOKENS, None)


def test_a_batch_of_prompts(sidecar, witness, verify):
    completion(sidecar, prompt=[calls.uncached(), calls.uncached()])
    record = sidecar.record()
    verify(sidecar, record, witness.account(record, sequences=2), counts=IN_AND_OUT)


@streamed_or_whole
def test_sglangs_own_route(setup, sidecar, verify, stream):
    if not setup.is_sglang:
        pytest.skip("only SGLang has it")
    sampling = {"max_new_tokens": TOKENS, "temperature": 0}
    body = {"text": calls.PROMPT, "sampling_params": sampling, "stream": stream}
    assert sidecar.request(*calls.post("/generate", body)).whole_response().status == 200
    is_timed = "--enable-metrics" in setup.flags
    phases = REPORTED | {"decode": "derived"} if is_timed else ON_THE_WIRE if stream else {}
    verify(sidecar, counts=(*IN_AND_OUT, "cached_tokens"), **phases)


def test_a_refusal(engine, sidecar_for):
    sidecar = sidecar_for(engine, "--engine-slots", 1)
    with pytest.raises(openai.BadRequestError):
        chat(sidecar, prompt=calls.uncached(padding=2000))
    record = sidecar.record()
    assert (record["outcome"], record["status"], record["phase"]) == ("error", 400, None)
    assert sidecar.tree(record).names == ["queue"]


def assert_cancelled(sidecar, record, phase, spans):
    assert (record["outcome"], record["phase"]) == ("cancelled", phase), record
    assert sidecar.tree(record).names == spans
    assert (record["output_length"], record["tpot_s"]) == (None, None)


def test_leaving_in_the_upload(sidecar):
    client = sidecar.connect()
    head = head_bytes("POST /v1/chat/completions HTTP/1.1", {"Host": "a", "Content-Length": 100})
    client.send(head + b"{")
    sidecar.wait_for_phases("upload")
    client.close()
    assert_cancelled(sidecar, sidecar.record(), "upload", [])


@pytest.mark.parametrize(("slots", "phase", "spans"), [(0, "waiting", []), (1, "queue", ["queue"])])
def test_leaving_in_the_queue(engine, sidecar_for, witness, slots, phase, spans):
    sidecar = sidecar_for(engine, "--engine-slots", slots)
    with contextlib.closing(sidecar.request(*calls.chat_request())):
        sidecar.wait_for_phases("decode")
        with contextlib.closing(sidecar.request(*calls.chat_request())):
            sidecar.wait_for_phases("decode", phase)
            wait_for_load(witness, running=1, waiting=1 - slots)
        assert_cancelled(sidecar, sidecar.record(), phase, spans)


@pytest.mark.parametrize(("stream", "phase"), [(True, "prefill"), (False, "compute")])
def test_leaving_before_any_output(engine, sidecar_for, witness, stream, phase):
    sidecar = sidecar_for(engine, "--engine-slots", 1)
    request = calls.chat_request(calls.uncached(padding=200), stream=stream)
    with contextlib.closing(sidecar.request(*request)) as client:
        if stream and not isinstance(witness, SglangSpans):
            client.response()  # vLLM sends the head at once, SGLang with the first token
        sidecar.wait_for_phases(phase)
    assert_cancelled(sidecar, sidecar.record(), phase, ["queue", phase])


def test_leaving_in_decode(sidecar, api):
    with api(sidecar, tokens=ENDLESS, stream=True):
        sidecar.wait_for_phases("decode")
    assert_cancelled(sidecar, sidecar.record(), "decode", ["time_to_first_token", "decode"])


def abort_everything(setup, engine):
    if setup.is_sglang:
        requests = [("/abort_request", {"abort_all": True})]
    else:
        requests = [("/pause?mode=abort&clear_cache=false", {}), ("/resume", {})]
    with contextlib.closing(Client(engine.address)) as client:
        for target, body in requests:
            assert client.request(*calls.post(target, body)).whole_response().status == 200


def generate_until_aborted(api, sidecar, stream):
    with contextlib.suppress(openai.APIError, anthropic.APIError):
        generate(api, sidecar, stream, tokens=ENDLESS)


@streamed_or_whole
def test_an_abort_in_the_engine(setup, engine, sidecar, witness, api, stream):
    is_hidden = api is (message if setup.is_sglang else response) and not setup.is_rust
    if is_hidden:  # only a known engine's reply shows that it was aborted in the queue
        generate(chat, sidecar, False)
    with ThreadPoolExecutor() as pool:
        for waiting in (0, 1):
            pool.submit(generate_until_aborted, api, sidecar, stream)
            wait_for_load(witness, running=1, waiting=waiting)
        abort_everything(setup, engine)
    running, queued = by_arrival(sidecar, 2 + is_hidden)[-2:]
    for record in [queued] if is_hidden else [running, queued]:
        assert record["outcome"] == "error" and record["error_type"], record
    assert is_hidden or running["phase"] == "decode", running
    assert (queued["prefill_s"], queued["decode_s"], queued["tpot_s"]) == (None, None, None), queued
