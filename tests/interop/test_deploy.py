"""What can be checked of deploy/ with no container engine, cluster, Tempo or Grafana."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, closing

import kubernetes_validate
import pytest
import yaml
from harness import network
from harness.events import ASK, CHAT, Parent, answer
from harness.ports import reserve_address
from harness.process import Process
from harness.servers import Collector, Server
from harness.sidecar import BINARY, BUILD, ROOT, Sidecar, Simulator
from harness.wire import Client, wait_until
from interop.clients import ids_of, sdk_tracer
from interop.programs import OtelCollector, write_config
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

DEPLOY = ROOT / "deploy"
STACK = {"tracecar", "tempo", "prometheus", "grafana"}


@pytest.fixture
def running():
    """Stops what is passed to it when the test ends."""
    with ExitStack() as stack:

        def keep(thing):
            stack.callback(thing.stop if isinstance(thing, Process) else thing.close)
            return thing

        yield keep


def output(*command, **env):
    env = {"PATH": os.environ["PATH"], **env}
    done = subprocess.run([*map(str, command)], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("overlay", "env", "upstream", "extra"),
    [
        (None, {}, "http://simulated-engine:8000", {"simulated-engine", "sample-traffic"}),
        (None, {"UPSTREAM": "http://mine:1"}, "http://mine:1", set()),
        ("llama-cpp", {}, "http://engine:8080", {"engine"}),
        ("ollama", {}, "http://engine:11434", {"engine"}),
        ("vllm", {}, "http://engine:8000", {"engine"}),
    ],
)
def test_compose_has_one_engine_and_only_loopback_ports(overlay, env, upstream, extra):
    files = ["-f", DEPLOY / "docker-compose.yml"]
    files += ["-f", DEPLOY / f"compose/{overlay}.yml"] if overlay else []
    services = yaml.safe_load(output("docker-compose", *files, "config", **env))["services"]
    assert set(services) == STACK | extra
    assert services["tracecar"]["environment"]["TRACECAR_UPSTREAM"] == upstream
    (volume,) = services["tracecar"]["volumes"]
    assert volume["target"] == services["tracecar"]["environment"]["TRACECAR_DATA_DIR"]
    assert f"-o 10001 -g 10001 -m 700 {volume['target']}\n" in (DEPLOY / "Dockerfile").read_text()
    for service in services.values():
        assert "build" in service or any(map(str.isdigit, service["image"].split(":")[1]))
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        for volume in service.get("volumes", []):
            assert volume["type"] == "volume" or os.path.exists(volume["source"])


@pytest.mark.parametrize("version", ["1.29", "1.36"])
@pytest.mark.parametrize("name", ["vllm", "collector"])
def test_manifests_fit_the_kubernetes_schema(name, version):
    for resource in yaml.safe_load_all((DEPLOY / f"kubernetes/{name}.yaml").read_text()):
        kubernetes_validate.validate(resource, version, strict=True)


def test_pre_stop_hook_holds_the_engine_while_a_request_is_in_flight(running, tmp_path):
    deployment, _ = yaml.safe_load_all((DEPLOY / "kubernetes/vllm.yaml").read_text())
    pod = deployment["spec"]["template"]["spec"]
    _, _, script, _, _, patience = pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"]
    assert pod["terminationGracePeriodSeconds"] > int(patience) + 25 + 4

    engine, collector = running(Server()), running(Collector())
    flags = [*pod["initContainers"][0]["args"], f"--upstream={engine.url}"]
    flags += ["--otlp-grpc-listen", reserve_address(), "--data-dir", tmp_path]
    sidecar = running(Sidecar(engine.url, *flags, f"--otlp-endpoint={collector.url}"))

    def relay(call):
        call.respond(sidecar.admin("GET", "/metrics").body)

    counted = running(Server(relay))
    client, call = sidecar.request("POST", CHAT, ASK), engine.accept()
    hook = running(Process([sys.executable, "-c", script, counted.url, 0, patience]))
    wait_until(lambda: len(counted.received) >= 2, "the hook to ask again")
    call.respond(answer())
    assert client.whole_response().status == 200
    assert hook.wait() == 0, hook.log


def value_of(flag, arguments):
    (value,) = [word.partition("=")[2] for word in arguments if word.startswith(f"{flag}=")]
    return value


def test_pods_data_directory_is_on_a_volume_with_room_to_spare():
    deployment, _ = yaml.safe_load_all((DEPLOY / "kubernetes/vllm.yaml").read_text())
    pod = deployment["spec"]["template"]["spec"]
    flags, (mount,) = (pod["initContainers"][0][key] for key in ("args", "volumeMounts"))
    (volume,) = [volume for volume in pod["volumes"] if volume["name"] == mount["name"]]
    assert os.path.dirname(value_of("--data-dir", flags)) == mount["mountPath"]
    limit = int(value_of("--max-data-size", flags).removesuffix("GiB"))
    assert int(volume["emptyDir"]["sizeLimit"].removesuffix("Gi")) >= 2 * limit


def test_units_data_directory_is_the_one_that_systemd_makes():
    unit = (DEPLOY / "systemd/tracecar.service.in").read_text().splitlines()
    state = "/var/lib/" + value_of("StateDirectory", unit)
    assert value_of("Environment", unit) == f"TRACECAR_DATA_DIR={state}"


def compose_join():
    """The sidecar's flags and environment, where it listens, and where the engine exports to."""
    services = yaml.safe_load((DEPLOY / "compose/vllm.yml").read_text())["services"]
    env = services["tracecar"]["environment"]
    target = value_of("--otlp-traces-endpoint", services["engine"]["command"])
    return [], env, env["TRACECAR_OTLP_GRPC_LISTEN"], target


def kubernetes_join():
    deployment, _ = yaml.safe_load_all((DEPLOY / "kubernetes/vllm.yaml").read_text())
    pod = deployment["spec"]["template"]["spec"]
    flags = pod["initContainers"][0]["args"]
    target = value_of("--otlp-traces-endpoint", pod["containers"][0]["args"])
    return flags, {}, value_of("--otlp-grpc-listen", flags), target


@pytest.mark.parametrize("settings", [compose_join, kubernetes_join])
def test_engine_exports_straight_to_the_sidecar(running, settings, tmp_path):
    """The SDK's gRPC exporter stands in for vLLM, under the name by which vLLM would call."""
    flags, env, listen, target = settings()
    assert listen.split(":")[1] == target.split(":")[1]
    engine, collector = running(Server()), running(Collector())
    address, caller = reserve_address(), Parent()
    here = [
        f"--upstream={engine.url}",
        f"--otlp-endpoint={collector.url}",
        f"--data-dir={tmp_path}",
    ]
    sidecar = running(Sidecar(engine.url, *flags, *here, "--otlp-grpc-listen", address, env=env))

    client, call = sidecar.request("POST", CHAT, ASK, caller.headers), engine.accept()
    authority = (("grpc.default_authority", target),)
    exporter = OTLPSpanExporter(address, insecure=True, channel_options=authority)
    attributes = {"gen_ai.request.id": "chatcmpl-" + call.header("x-request-id")}
    with sdk_tracer("stand-in", exporter) as tracer:
        span = tracer.start_span("llm_request", attributes=attributes)
        span.end()
    call.respond(answer())
    assert client.whole_response().status == 200
    sidecar.stop()
    (joined,) = [found for found in collector.spans if found.span_id == ids_of(span)[1]]
    assert joined.trace_id == caller.trace_id


def compose_settings():
    env = yaml.safe_load((DEPLOY / "docker-compose.yml").read_text())["services"]["tracecar"]
    return [], {name: value for name, value in env["environment"].items() if "_ADMIN_" in name}


@pytest.mark.parametrize(
    ("settings", "from_outside"), [(compose_settings, 200), (kubernetes_join, 403)]
)
def test_who_may_use_the_admin_port(settings, from_outside, tmp_path):
    """A published port is called from the bridge, and a forwarded one from the pod's loopback."""
    flags, env = settings()[:2]
    [image_env] = [line for line in (DEPLOY / "Dockerfile").open() if line.startswith("ENV ")]
    env |= dict(word.split("=") for word in image_env.split()[1:])
    here = ["--upstream=http://127.0.0.1:1", "--otlp-export=false", f"--data-dir={tmp_path}"]

    def status(host, address, path):
        with closing(Client((address, 8711), host.connect)) as client:
            return client.request("GET", path, None, {"Host": "localhost"}).whole_response().status

    with (
        network.two_hosts() as (server, caller),
        Process([*server.launcher, BINARY, *flags, *here], env) as sidecar,
    ):
        sidecar.wait_for_log("exporting")
        for path in "/", "/api/requests":
            assert status(server, "127.0.0.1", path) == 200
            assert status(caller, network.SERVER_IPV4, path) == from_outside
        for path in "/metrics", "/healthz", "/readyz":
            assert status(caller, network.SERVER_IPV4, path) == 200


def test_shared_collector_passes_spans_on(running, tmp_path):
    config_map, *_ = yaml.safe_load_all((DEPLOY / "kubernetes/collector.yaml").read_text())
    config, store = yaml.safe_load(config_map["data"]["config.yaml"]), running(Collector())
    protocols = config["receivers"]["otlp"]["protocols"]
    for protocol in protocols.values():
        protocol["endpoint"] = reserve_address()
    (exporter,) = config["exporters"].values()
    exporter |= {"endpoint": store.url, "encoding": "json"}
    config["service"]["telemetry"] = {"metrics": {"level": "none"}}
    running(OtelCollector(tmp_path, write_config(tmp_path, config)))

    engine = running(Server(lambda call: call.respond(answer())))
    endpoint = f"http://{protocols['http']['endpoint']}"
    sidecar = running(Sidecar(engine.url, "--otlp-endpoint", endpoint))
    sidecar.request("POST", CHAT, ASK).whole_response()
    assert store.wait_for(2, sidecar.record()["trace_id"])


def test_tempo_is_set_to_hold_and_return_a_hundred_captured_turns():
    config = yaml.safe_load((DEPLOY / "compose/tempo.yaml").read_text())
    limits = config["overrides"]["defaults"]
    messages = [config["server"][f"grpc_server_max_{way}_msg_size"] for way in ("recv", "send")]
    messages += [config["querier"]["frontend_worker"]["grpc_client_config"]["max_send_msg_size"]]
    turn_bytes = (8 + 1 + 1) * 32 * 1024  # the history, the instructions and the reply
    assert 100 * turn_bytes < limits["global"]["max_bytes_per_trace"] < min(messages)
    assert limits["ingestion"]["max_traces_per_user"] > 10_000
    assert config["distributor"]["max_attribute_bytes"] == 0


@pytest.mark.parametrize("name", ["compose/vllm.yml", "kubernetes/vllm.yaml"])
def test_the_deployed_vllm_is_the_one_that_is_tested(name):
    version = re.search(r"vllm-openai:v(\S+)", (DEPLOY / name).read_text())[1]
    assert f"vllm=={version}" in (ROOT / "tests/engines/install/vllm.txt").read_text().split()


def test_logrotate_loses_no_line(running, tmp_path):
    log = tmp_path / "requests.jsonl"
    engine = running(Server(lambda call: call.respond(answer())))
    sidecar = running(Sidecar(engine.url, "--request-log", log))
    # Stands in for systemd, and sends the signal that it is asked to.
    systemctl = tmp_path / "systemctl"
    systemctl.write_text(f'#!/bin/sh\nkill -s "${{2#--signal=}}" {sidecar.process.pid}\n')
    systemctl.chmod(0o755)
    rules = tmp_path / "rules"
    shipped = (DEPLOY / "systemd/logrotate").read_text()
    rules.write_text(shipped.replace("/var/log/tracecar", str(tmp_path)))
    rules.chmod(0o644)
    path = f"{tmp_path}:{os.environ['PATH']}"
    for count in 1, 2:
        sidecar.request("POST", CHAT, ASK).whole_response()
        sidecar.wait_for_metric("tracecar_request_log_written_lines_total", count)
        output("logrotate", "--force", "--state", tmp_path / "state", rules, PATH=path)
        wait_until(log.exists, "the log to be reopened")
    summary = output(BUILD / "tracecar", "summary", "--json", f"{log}.1", f"{log}.2.gz")
    assert json.loads(summary)["request_count"] == 2


@pytest.mark.parametrize("sampler", ["always_on", "always_off"])
def test_smoke_test_passes_only_if_the_trace_is_found(running, sampler):
    sidecar = running(Sidecar(running(Simulator()).url, "--sampler", sampler))

    def stand_in_for_grafana(call):
        _, is_trace, trace_id = call.target.partition("/api/traces/")
        if is_trace:
            sidecar.record()
            call.respond(sidecar.admin("GET", f"/api/traces/{trace_id}").body)
        else:
            call.respond('echo "panels" gen_ai_request_model')

    grafana = running(Server(stand_in_for_grafana))
    env = {"PROXY_URL": sidecar.url, "GRAFANA_URL": grafana.url, "TRIES": "3"}
    smoke = Process([DEPLOY / "smoke-test", "--running"], env)
    assert (smoke.wait() == 0) == (sampler == "always_on"), smoke.log
    assert ("FAILED: trace" in smoke.log) == (sampler == "always_off")
