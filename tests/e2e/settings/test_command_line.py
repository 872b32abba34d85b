import re

import pytest
from harness.events import ASK, CHAT
from harness.sidecar import ROOT, run

UPSTREAM = ["--upstream", "http://127.0.0.1:9"]


def flags_in_help():
    text = run("--help=all").stdout.decode()
    return set(re.findall(r"^  --([a-z-]+)", text, re.M)) - {"help", "version", "config"}


def service_name(sidecar, play):
    play(sidecar, CHAT, ASK, lambda call: call.respond())
    return sidecar.tree(sidecar.record()).server.resource["service.name"]


def test_version_and_help():
    assert re.fullmatch(rb"tracecar \d+\.\d+\.\d+\n", run("--version").stdout)
    result = run("--help")
    assert result.returncode == 0 and b"Examples:" in result.stdout
    assert len(result.stdout.splitlines()) <= 70 and b"--help=all" in result.stdout
    assert run("--help=some").returncode == 2


def test_sample_file_and_reference_list_every_flag_with_its_default():
    sample = dict(
        re.findall(r"^#([a-z-]+) = ?(.*)", (ROOT / "conf/tracecar.conf").read_text(), re.M)
    )
    reference = (ROOT / "docs/reference/settings.md").read_text()
    documented = dict(re.findall(r"^\| `--([a-z-]+)` \| `?([^`|]*)`? \|", reference, re.M))
    assert set(sample) == set(documented) - {"config"} == flags_in_help()
    entries = re.split(r"\n(?=  --|\n)", run("--help=all").stdout.decode())
    for name, default in re.findall(
        r"(?sm)^  --([a-z-]+) [^\0]*?\[([^\]\0]+)\]\0", "\0\n".join(entries)
    ):
        assert sample[name] == documented[name] == " ".join(default.split())


def test_sample_file_works_with_its_defaults_uncommented(start, play, tmp_path):
    """But for the token, which has no default: an empty one locks the port."""
    text = re.sub(
        r"(?m)^#(?!admin-token)(?=[a-z-]+ =)", "", (ROOT / "conf/tracecar.conf").read_text()
    )
    (tmp_path / "conf").write_text(text)
    assert service_name(start("--config", tmp_path / "conf"), play) == "tracecar"


@pytest.mark.parametrize("winner", ["file", "otel", "environment", "flag"])
def test_precedence(start, play, tmp_path, winner):
    layers = ["file", "otel", "environment", "flag"]
    present = layers[: layers.index(winner) + 1]
    (tmp_path / "conf").write_text("service-name = file\n")
    env = {
        "TRACECAR_CONFIG": str(tmp_path / "conf"),
        "OTEL_SERVICE_NAME": "otel" if "otel" in present else "",
        "TRACECAR_SERVICE_NAME": "environment" if "environment" in present else "",
    }
    flags = ["--service-name", "flag"] if "flag" in present else []
    assert service_name(start(*flags, env=env), play) == winner


@pytest.mark.parametrize("ending", ["\r\n", "\r", "\n"])
def test_file_as_people_save_it(start, play, tmp_path, ending):
    name = "a ;b #" + "c" * 900
    text = f'\ufeff; note\r\n[tracecar]\r\n\r\nworkers=1 ; why\r\n  Service_Name = "{name}"  # why'
    (tmp_path / "conf").write_bytes(text.replace("\r\n", ending).encode())
    assert service_name(start("--config", tmp_path / "conf"), play) == name


def test_no_break_spaces_around_a_name_or_value_are_no_part_of_it(start, play, tmp_path):
    (tmp_path / "conf").write_bytes("service-name\xa0=\xa0 a\xa0b\xa0 # why\n".encode())
    assert service_name(start("--config", tmp_path / "conf"), play) == "a\xa0b"


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ([], "--upstream is required"),
        (["--upstream"], "--upstream needs a value"),
        (["--upstream", "localhost:8000"], "--upstream: give a URL such as http://"),
        (["--upstream", "http://u:SECRET@h"], "--upstream: leave out credentials"),
        (["--upstream", "http://127.0.0.1:8710"], "tracecar's own --listen"),
        ([*UPSTREAM, "--tokn=SECRET"], "unknown flag --tokn"),
        (["stray"], 'unexpected argument "stray"'),
        ([*UPSTREAM, "stray"], "unexpected argument after --upstream"),
        ([*UPSTREAM, "--listen", "8710"], "--listen: give HOST:PORT"),
        ([*UPSTREAM, "--drain-timeout", "25"], '--drain-timeout: "25" is not a duration with a'),
        ([*UPSTREAM, "--store-size", "lots"], "such as 512KiB"),
        ([*UPSTREAM, "--slo", "ttft=500"], "not a time with a unit; write any of ttft=500ms"),
        ([*UPSTREAM, "--workers", "0"], "give 1 to 256"),
        ([*UPSTREAM, "--engine-slots", "-1"], "is not a whole number"),
        ([*UPSTREAM, "--sampler", "some"], "is not one of always_on"),
        ([*UPSTREAM, "--capture-content=maybe"], "neither true nor false"),
        ([*UPSTREAM, "--otlp-headers", "SECRET"], "--otlp-headers: write key=value"),
        ([*UPSTREAM, "--otlp-endpoint", "grpc://h"], "--otlp-endpoint: give a URL"),
        ([*UPSTREAM, "--admin-token", ""], "--admin-token: cannot be empty"),
        ([*UPSTREAM, "--join-engine-spans", "--admin-listen", "off"], "cannot be off"),
        ([*UPSTREAM, "--config", "/no/such"], "cannot read /no/such"),
    ],
)
def test_wrong_setting_exits_2_and_says_what_is_right(arguments, says):
    result = run(*arguments)
    assert result.returncode == 2 and says in result.stderr.decode()
    assert b"SECRET" not in result.stderr


@pytest.mark.parametrize(
    ("line", "says"),
    [("wrokers = 2", "wrokers: no such"), ("workers = two", "workers: "), ("workers", "expected")],
)
def test_wrong_line_is_named(tmp_path, line, says):
    (tmp_path / "conf").write_text(f"\n{line}\n")
    result = run(*UPSTREAM, "--config", tmp_path / "conf")
    assert result.returncode == 2 and f"conf:2: {says}" in result.stderr.decode()


def test_wrong_variable_is_named():
    result = run(*UPSTREAM, env={"TRACECAR_WORKERS": "x"})
    assert result.returncode == 2 and b"TRACECAR_WORKERS" in result.stderr


@pytest.mark.parametrize("name", ["ADMIN_TOKEN", "UPSTREAM_CA_FILE", "OTLP_CA_FILE"])
def test_guard_that_is_set_but_empty_gets_a_warning(start, tmp_path, name):
    assert f"warning: TRACECAR_{name} is set but empty" in start(env={f"TRACECAR_{name}": ""}).log
    (tmp_path / "conf").write_text(f"{name} =\n")
    assert f"conf:1: {name} is set but empty" in start("--config", tmp_path / "conf").log


def test_empty_variable_leaves_a_token_from_elsewhere_in_force(start, tmp_path):
    (tmp_path / "conf").write_text("admin-token = t\n")
    for flags in (["--config", tmp_path / "conf"], ["--admin-token", "t"]):
        sidecar = start(*flags, env={"TRACECAR_ADMIN_TOKEN": "", "TRACECAR_WORKERS": ""})
        assert "warning" not in sidecar.log and sidecar.admin("GET", "/metrics").status == 401


def test_taken_port_exits_1_even_with_several_workers(start):
    taken = "{}:{}".format(*start("--workers", "2").address)
    result = run(*UPSTREAM, "--workers", "2", "--listen", taken, "--admin-listen", "off")
    assert result.returncode == 1 and b"Address already in use" in result.stderr


def test_start_says_where_it_listens_forwards_and_exports(start, engine, collector):
    sidecar = start("--otlp-endpoint", collector.url, "--admin-listen", "off")
    assert f"forwarding to {engine.url}\n" in sidecar.log
    assert f"exporting spans to {collector.url}/v1/traces\n" in sidecar.log
    assert "viewer" not in sidecar.log
