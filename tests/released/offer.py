"""What a build offers, found by running it: a set of lines, each one promise.

Routes and OTEL_* variables cannot be listed, only tried. `hints` is any bytes that name them: the
binary itself when a release is pinned, and its pinned offer when a later build is held to it."""

import contextlib
import json
import re

from harness.events import ASK, CHAT, Parent
from harness.servers import Server
from harness.sidecar import Sidecar, run, summary_of

from . import scenario

SPAN_KINDS = {1: "INTERNAL", 2: "SERVER", 3: "CLIENT"}
JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
# A whole value of these may be written with or without a fraction.
FRACTIONAL = re.compile(r"(_s|_ratio|\.mean|\.p\d+)$")
# Keys, attributes and labels whose values are names too.
ENUMERATED = re.compile(r"(^|\.)(outcome|phase|request_type|source|reason|result)$")


def flags_of(binary, *command):
    """Each flag in --help, with its default or None."""
    text = run(*command, "--help=all", binary=binary).stdout.decode()
    text = text or run(*command, "--help", binary=binary).stdout.decode()  # up to 45e7c7e
    flags = {}
    for name, rest in re.findall(r"^  --([a-z0-9-]+)(.*(?:\n {3,}.*)*)", text, re.M):
        default = re.search(r"\s\[([^\]]+)\]$", rest)
        is_switch = rest.startswith("  ") and not command and name not in ("help", "version")
        switch = "true" if rest.startswith("[=false]") else "false" if is_switch else None
        flags[name] = " ".join(default[1].split()) if default else switch
    return flags


def settings_of(binary):
    flags = flags_of(binary)
    return {name: flags[name] for name in flags if name not in ("config", "help", "version")}


def flags(binary):
    for command in [], ["summary"]:
        for name, default in flags_of(binary, *command).items():
            yield " ".join(["flag", *command, f"--{name}"])
            if default:
                yield f"flag --{name} defaults to {default}"


def variables(binary, hints, folder):
    """A build reads a variable if it objects to a wrong value, or does as a right one says."""
    with contextlib.closing(Server(lambda call: call.respond())) as engine:
        # The port is taken, so tracecar exits even when it has no objection.
        config = folder / "taken.conf"
        config.write_text(
            f"upstream = unix:none\nlisten = 127.0.0.1:{engine.port}\nadmin-listen = off\n"
            f"otlp-endpoint = {engine.url}\n"
        )

        def complaint(name):
            env = {"TRACECAR_CONFIG": str(config), "OTEL_TRACES_SAMPLER": "traceidratio"}
            done = run(env=env | {name: "/dev/null/no such thing"}, binary=binary)
            return done.stderr.decode().replace(name, "THE_VARIABLE")

        unknown = complaint("TRACECAR_NO_SUCH_THING")
        for name in [*settings_of(binary), "config"]:
            variable = "TRACECAR_" + name.upper().replace("-", "_")
            if complaint(variable) != unknown:
                yield f"variable {variable}"
        for variable in {name.decode() for name in re.findall(rb"OTEL_[A-Z_]+", hints)}:
            if "THE_VARIABLE" in complaint(variable):
                yield f"variable {variable}"

        def spans_under(**env):
            with Sidecar(engine.url, env=env, binary=binary) as sidecar:
                return exchange(sidecar, "POST", CHAT)

        if spans_under(OTEL_SERVICE_NAME="s")[0].resource["service.name"] == "s":
            yield "variable OTEL_SERVICE_NAME"
        if not spans_under(OTEL_SDK_DISABLED="true"):
            yield "variable OTEL_SDK_DISABLED"


def exchange(sidecar, method, path, headers=()):
    """The spans that one request leaves."""
    client = sidecar.request(method, path, None if method == "GET" else ASK, headers)
    trace_id = client.whole_response().header("x-trace-id")
    client.close()
    is_stored = sidecar.admin("GET", f"/api/traces/{trace_id}").status == 200
    return sidecar.trace(trace_id) if is_stored else []


def routes(binary, hints):
    # With their endings, since a linker keeps "/completions" inside "/v1/completions".
    endings = re.findall(rb"(?=(/[a-z][a-z0-9_{}*/-]+)[\0\s])", hints)
    with (
        contextlib.closing(Server(lambda call: call.respond())) as engine,
        Sidecar(engine.url, "--capture-content", "--join-engine-spans", binary=binary) as sidecar,
    ):
        for path in {"/", *(ending.decode() for ending in endings)}:
            for method in "POST", "PUT":
                spans = {span.kind: span.attributes for span in exchange(sidecar, method, path)}
                if 3 in spans and spans[2]["http.route"] == path:
                    yield f"inference route {method} {path} is {spans[3]['gen_ai.operation.name']}"
            if not exchange(sidecar, "GET", path):
                (span,) = exchange(sidecar, "GET", path, Parent().headers)
                if span.attributes["http.route"] == path:
                    yield f"probe route GET {path}"
            trace_id = exchange(sidecar, "POST", CHAT)[0].trace_id if "*" in path else ""
            for method, body in ("GET", None), ("POST", {"resourceSpans": []}), ("DELETE", None):
                target, headers = path.replace("*", trace_id), {"Content-Type": "application/json"}
                if (status := sidecar.admin(method, target, body, headers).status) < 300:
                    yield f"admin route {method} {path} answers {status}"
        sidecar.stop()


def keys(place, value, path=""):
    """A null has no type, so the scenario gives each key a value at least once."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield from keys(place, member, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for item in value:
            yield from keys(place, item, f"{path}[]")
    elif value is not None:
        is_fractional = type(value) is int and FRACTIONAL.search(path)
        yield f"{place} key {path} is {'number' if is_fractional else JSON_TYPES[type(value)]}"
        if ENUMERATED.search(path):
            yield f"{place} key {path} can be {value}"


def attributes(place, holder):
    for attribute in holder.get("attributes", []):
        ((kind, value),) = attribute["value"].items()
        if kind == "arrayValue":
            kind += " of " + next(iter(value["values"][0]))
        yield f"{place} attribute {attribute['key']} is {kind}"
        if ENUMERATED.search(attribute["key"]):
            yield f"{place} attribute {attribute['key']} can be {value}"


def spans(all_spans):
    for span in all_spans:
        kind = SPAN_KINDS[span.kind]
        place = f"span {span.name if kind == 'INTERNAL' else kind}"
        yield f"span name {span.name} is {kind} in scope {span.scope}"
        yield from attributes(place, span.raw)
        if span.raw.get("links"):
            yield f"{place} has links"
        for event in span.raw.get("events", []):
            yield from attributes(f"{place} event {event['name']}", event)
        for key, value in span.resource.items():
            yield f"resource attribute {key} is {JSON_TYPES[type(value)]}"


def metrics(text):
    for name, kind in re.findall(r"^# TYPE (\S+) (\S+)$", text, re.M):
        yield f"metric {name} is {kind}"
    for name, labels in re.findall(r"^(\w+?)(?:_bucket|_sum|_count)?\{(.*)\} ", text, re.M):
        for label, value in re.findall(r'(\w+)="(.*?)"', labels):
            yield f"metric {name} label {label}"
            if ENUMERATED.search(label):
                yield f"metric {name} label {label} can be {value}"


def observe(binary, hints, folder):
    """Leaves the scenario's log in `folder`, as requests.jsonl, and any data directory as data."""
    log_path = folder / "requests.jsonl"
    keeping = ["--data-dir", folder / "data", "--instance-name", "pinned"]
    seen = scenario.play(binary, log_path, keeping if "data-dir" in settings_of(binary) else [])
    lines = {*flags(binary), *variables(binary, hints, folder), *routes(binary, hints)}
    lines |= {
        *spans(seen.spans),
        *metrics(seen.metrics),
        *keys("summary", summary_of(log_path, binary=binary)),
    }
    lines |= {
        f"header {name} goes to the {receiver}"
        for receiver, name in seen.headers
        if name.startswith(("x-", "trace"))
    }
    for row in log_path.read_text().splitlines():
        lines.update(keys("record", json.loads(row)))
    for route, document in seen.documents:
        lines.update(keys(f"answer of {route}", document))
    return lines
