"""Metrics, the store, the API and who may use them."""

import os
import re
import time

import pytest
from harness.engine_spans import JSON, batch, span
from harness.events import ASK, ASK_STREAM, CHAT, DONE, STOP, TOK, Parent, answer, event, usage
from harness.marks import preloads
from harness.sidecar import preloading
from harness.wire import Client

OPENMETRICS = {"Accept": "application/openmetrics-text;version=1.0.0,text/plain;q=0.5,*/*;q=0.1"}


@pytest.fixture(autouse=True)
def answering_engine(engine):
    engine.handler = lambda call: call.respond(answer())


def ask(sidecar, body=ASK, headers=()):
    client = sidecar.request("POST", CHAT, body, headers)
    response = client.whole_response()
    client.close()
    return response.header("x-trace-id")


def scrape(sidecar, headers=()):
    return sidecar.admin("GET", "/metrics", headers=headers).body.decode()


def is_stored(sidecar, trace_id):
    return sidecar.admin("GET", f"/api/traces/{trace_id}").status == 200


def test_metrics_agree_with_the_records(sidecar, engine):
    families = re.findall("# TYPE .*", scrape(sidecar))
    last = event({"choices": [], "usage": usage(10, 2, 8)})

    def reply(call):
        call.start().send(TOK)
        time.sleep(0.05)
        call.send(TOK, STOP, last, DONE).end()

    engine.handler = reply
    for _ in range(3):
        ask(sidecar, ASK_STREAM)
    engine.handler = lambda call: call.respond(status=500)
    ask(sidecar)

    assert re.findall("# TYPE .*", scrape(sidecar)) == families
    good = sidecar.records(3, outcome="ok")
    for name, key in [
        ("gen_ai_server_time_to_first_token_seconds", "ttft_s"),
        ("gen_ai_server_time_per_output_token_seconds", "tpot_s"),
        ("tracecar_decode_duration_seconds", "decode_s"),
        ("tracecar_max_stall_seconds", "max_stall_s"),
    ]:
        assert sidecar.metric(f"{name}_bucket", le="+Inf", gen_ai_request_model="m") == 3
        assert sidecar.metric(f"{name}_sum") == pytest.approx(sum(r[key] for r in good))
    assert sidecar.metric("tracecar_queue_duration_seconds_count") == 0
    assert sidecar.metric("gen_ai_server_request_duration_seconds_count", error_type="500") == 1
    kinds = ("input", "cached", "output")
    assert [sidecar.metric(f"tracecar_{kind}_tokens_total") for kind in kinds] == [30, 24, 6]
    assert sidecar.metric("process_resident_memory_bytes") > 1e6


def test_exemplars_name_only_sampled_traces(sidecar):
    sampled = ask(sidecar)
    ask(sidecar, headers=Parent("00").headers)
    text = scrape(sidecar, OPENMETRICS)
    assert set(re.findall(r' # \{trace_id="(\w+)"', text)) == {sampled}
    assert text.endswith("# EOF\n") and "# TYPE tracecar_requests counter" in text
    assert "trace_id" not in scrape(sidecar)


def test_made_up_models_cannot_crowd_out_real_ones(sidecar, engine):
    engine.handler = lambda call: call.respond(answer(), 404 if b"fake" in call.body else 200)
    client = sidecar.connect()
    for name in ["early", *(f"fake{n}" for n in range(1000)), "late", 'q"\\\nx', "nul\0"]:
        client.request("POST", CHAT, {"model": name}).whole_response()
    models = set(re.findall(r'gen_ai_request_model="((?:[^"\\]|\\.)*)"', scrape(sidecar)))
    assert {name for name in models if "fake" not in name} == {
        "early",
        "late",
        'q\\"\\\\\\nx',
        "_OTHER",
    }
    assert len(models) <= 12 and sidecar.metric("tracecar_requests_total") == 1004


def test_models_past_the_cap_share_a_label(start):
    sidecar = start("--max-model-labels", "2")
    for name in "abcda":
        ask(sidecar, {"model": name})
    totals = [sidecar.metric("tracecar_requests_total", gen_ai_request_model=n) for n in "abc"]
    assert totals == [2, 1, 0]
    assert sidecar.metric("tracecar_requests_total", gen_ai_request_model="_OTHER") == 2


def test_request_filters(start):
    sidecar = start("--max-recent-requests", "4")
    for n in range(5):
        ask(sidecar, {"model": f"m {n % 2}"}, {"X-Request-Id": n, "X-Session-ID": f"s{n // 2}"})

    def ids(query):
        return "".join(r["request_id"] for r in sidecar.api(f"/api/requests?{query}")["requests"])

    queries = ["", "limit=2", "model=m+1", "session_id=s1&model=m%200", "request_id=3"]
    assert [ids(query) for query in queries] == ["4321", "43", "31", "2", "3"]
    assert ids("outcome=error") == ids("min_latency_s=1e6") == ""
    for wrong in ("limit=x", "min_latency_s=slow", "outcome=good"):
        response = sidecar.admin("GET", f"/api/requests?{wrong}")
        assert response.status == 400 and wrong.split("=")[0] in response.json()["message"]


def test_trace_is_there_at_the_end_mark_and_stays_deleted(sidecar, engine):
    engine.handler = None
    other, parent = Parent(), Parent()
    for caller in (other, parent, parent):
        client = sidecar.request("POST", CHAT, ASK_STREAM, caller.headers)
        call = engine.accept().start().send(TOK + DONE)
        response = client.response()
        response.read_exactly(len(TOK + DONE))
    assert len(sidecar.trace(parent.trace_id.upper())) == 8
    assert sidecar.admin("DELETE", f"/api/traces/{parent.trace_id}").status == 204
    call.end()
    response.finish()
    assert (is_stored(sidecar, parent.trace_id), is_stored(sidecar, other.trace_id)) == (
        False,
        True,
    )
    assert sidecar.admin("GET", "/api/traces/xyz").status == 400


def test_store_evicts_whole_traces_oldest_first(start):
    sidecar = start("--store-size", "16KiB")
    stored = [is_stored(sidecar, trace_id) for trace_id in [ask(sidecar) for _ in range(40)]]
    assert stored == sorted(stored) and 0 < sum(stored) < 40
    assert sidecar.metric("tracecar_store_evicted_traces_total") == 40 - sum(stored)
    assert sidecar.metric("tracecar_store_bytes") <= 16384


def test_spans_of_one_trace_are_capped(start):
    sidecar, parent = start("--max-trace-spans", "4"), Parent()
    for _ in range(3):
        ask(sidecar, headers=parent.headers)
    assert len(sidecar.trace(parent.trace_id)) == 4
    assert sidecar.metric("tracecar_store_dropped_spans_total") == 2


def test_token(start):
    sidecar = start("--admin-token", "s3cret")
    for path in ("/healthz", "/readyz", "/"):
        assert sidecar.admin("GET", path).status == 200
    for path in ("/metrics", "/api/requests", "/api/inflight", "/api/summary"):
        for wrong in ("", "Bearer", "Bearer s3cre", "Bearer s3crets3cret", "Basic s3cret"):
            assert sidecar.admin("GET", path, headers={"Authorization": wrong}).status == 401
        right = {"Authorization": "bearer s3cret", "Host": "any.example"}
        assert sidecar.admin("GET", path, headers=right).status == 200
    assert sidecar.admin("DELETE", "/api/traces/" + "1" * 32).status == 401
    assert sidecar.admin("POST", "/v1/traces", b"{}").status == 401


def test_unknown_host_gets_only_health_and_metrics(start):
    sidecar = start("--admin-hosts", "one, Sidecar.internal")
    paths = ("/healthz", "/readyz", "/metrics", "/", "/api/requests")
    for host in ("127.0.0.1:1", "[::1]:80", "LOCALHOST", "sidecar.internal:8711"):
        assert {sidecar.admin("GET", path, None, {"Host": host}).status for path in paths} == {200}
    for host in ("evil.example", "127.0.0.1.evil.example", "localhost.evil.example:80"):
        statuses = [sidecar.admin("GET", path, None, {"Host": host}).status for path in paths]
        assert statuses == [200, 200, 200, 403, 403]


def test_strict_policy_and_no_cors(sidecar):
    response = sidecar.admin("GET", "/", headers={"Origin": "http://evil.example"})
    policy = response.header("content-security-policy")
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert not [name for name, _ in response.headers if name.lower().startswith("access-control")]
    assert sidecar.admin("OPTIONS", "/api/requests").status == 405


def test_admin_client_that_never_reads_delays_nothing(sidecar):
    for _ in range(200):
        ask(sidecar)
    stuck = Client(sidecar.admin_address)
    for _ in range(100):
        stuck.request("GET", "/api/requests?limit=200")
    assert is_stored(sidecar, ask(sidecar))
    stuck.close()


def test_slow_readers_are_refused_past_a_limit_and_the_rest_goes_on(start):
    sidecar, parent = start("--capture-content", "--max-content-size", "1MiB"), Parent()
    for _ in range(3):
        ask(sidecar, {"messages": [{"role": "user", "content": "a" * 10**6}] * 6}, parent.headers)
    target, readers = f"/api/traces/{parent.trace_id}", []
    while not readers or readers[-1].status == 200:
        assert len(readers) < 9
        readers.append(Client(sidecar.admin_address).request("GET", target).response())
    *slow, refused = readers
    assert len(slow) > 1 and "128 MiB" in refused.finish().json()["message"]
    assert refused.header("retry-after") == "1"
    assert 0 < sidecar.metric("tracecar_admin_answer_bytes") <= 128 << 20
    assert sidecar.metric("tracecar_admin_refused_answers_total") == 1
    sidecar.records(3)

    whole = slow[0].finish().body
    for reader in readers:
        reader.peer.close()
    sidecar.wait_for_metric("tracecar_admin_answer_bytes", 0)
    assert sidecar.admin("GET", target).body == whole


@preloads
@pytest.mark.parametrize("held", ["json_loadb", "json_dump_callback", "opendir"])
def test_work_that_is_held_up_delays_neither_health_nor_other_kinds(start, tmp_path, held):
    env = preloading("gates") | {"GATES": str(tmp_path)}
    sidecar = start("--capture-content", "--join-engine-spans", env=env)
    work = {
        "json_loadb": ("POST", "/v1/traces", batch(span(Parent().trace_id)), JSON),
        "json_dump_callback": ("GET", f"/api/traces/{ask(sidecar)}/messages"),
        "opendir": ("GET", "/metrics"),
    }
    os.mkfifo(gate := tmp_path / held)
    waiting = Client(sidecar.admin_address).request(*work.pop(held))
    with gate.open("w"):
        gate.unlink()
        for request in [("GET", "/healthz"), ("GET", "/readyz"), *work.values()]:
            assert sidecar.admin(*request).status == 200
    assert waiting.whole_response().status == 200
    waiting.close()


def test_idle_pool_cannot_crowd_out_health_checks(start):
    sidecar = start("--max-admin-connections", "8")
    pool = []
    for _ in range(20):
        pool.append(Client(sidecar.admin_address))
        assert pool[-1].request("GET", "/healthz").whole_response().status == 200
    for client in pool:
        client.close()
