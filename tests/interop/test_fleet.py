"""The shipped dashboard and alert rules, against a real Prometheus that scrapes two sidecars in
front of the simulated engine. Grafana is not run: its variables are filled in here."""

import json
import math
import re
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml
from harness.events import ASK_STREAM, CHAT
from harness.servers import Collector
from harness.sidecar import ROOT, Sidecar, Simulator
from harness.wire import wait_until
from interop.programs import Prometheus

DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/tracecar.json").read_text())
PANELS = {p["title"]: p for p in DASHBOARD["panels"] if p["datasource"]["uid"] == "prometheus"}
(GROUP,) = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"]
SLOS = {"east": "latency=1h", "west": "latency=0.001ms"}


def promtool(*arguments):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_promtool_accepts_the_configuration():
    assert "rules found" in promtool("check", "config", ROOT / "deploy/prometheus/prometheus.yml")


def test_alerts_fire_when_they_should():
    cases = Path(__file__).with_name("alerts_test.yml")
    assert "SUCCESS" in promtool("test", "rules", cases)
    assert all(rule["alert"] in cases.read_text() for rule in GROUP["rules"])


class Fleet:
    """Only west's prompts have a clock in them, and only west misses its SLO."""

    def __init__(self, stack, folder):
        def running(process):
            stack.callback(process.stop)
            return process

        self.collector, self.engines, self.sidecars, self.turns = Collector(), {}, {}, 0
        stack.callback(self.collector.close)
        for name, slo in SLOS.items():
            flags = ["--instance-name", name, "--slo", slo, "--request-usage", "--engine-slots", 1]
            flags += ["--otlp-endpoint", self.collector.url]
            self.engines[name] = running(Simulator())
            self.sidecars[name] = running(Sidecar(self.engines[name].url, *flags))
        targets = [sidecar.admin_url.removeprefix("http://") for sidecar in self.sidecars.values()]
        self.addresses = dict(zip(SLOS, targets, strict=True))
        self.prometheus = stack.enter_context(Prometheus(folder, *targets))
        # A rate needs a sample from before what it counts.
        for count in (2, 4, 6):
            self.send_traffic()
            seen = f"sum(tracecar_requests_total) == {count}"
            wait_until(lambda seen=seen: self.values(seen), seen)

    def send_traffic(self):
        self.turns += 1
        for name, sidecar in self.sidecars.items():
            clock = f"It is {self.turns} o'clock. " if name == "west" else ""
            rules = " ".join(f"Rule {number} applies." for number in range(200))
            messages = [{"role": "system", "content": clock + rules}, *ASK_STREAM["messages"]]
            body = ASK_STREAM | {"model": "simulated", "messages": messages, "max_tokens": 4}
            assert sidecar.request("POST", CHAT, body).whole_response().status == 200

    def ask(self, route, query, instance=".*", **more):
        for name, value in {"__rate_interval": "5m", "model": ".*", "instance": instance}.items():
            query = query.replace(f"${name}", value)
        return self.prometheus.api(route, query=query, **more)

    def values(self, query, instance=".*", by=None):
        found = self.ask("query", query, instance)["result"]
        pairs = [(row["metric"].get(by), float(row["value"][1])) for row in found]
        return {label: value for label, value in pairs if math.isfinite(value)}

    def panel(self, title, instance=".*"):
        """Its first query's values, by the label in its legend."""
        target = PANELS[title]["targets"][0]
        label = re.search(r"{{(\w+)}}", target["legendFormat"])
        return self.values(target["expr"], instance, label and label[1])


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with ExitStack() as stack:
        yield Fleet(stack, tmp_path_factory.mktemp("fleet"))


def test_selector_offers_the_instances_by_name(fleet):
    (variable,) = [v for v in DASHBOARD["templating"]["list"] if v["name"] == "instance"]
    series, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert fleet.prometheus.api(f"label/{label}/values", **{"match[]": series}) == list(SLOS)


@pytest.mark.parametrize("title", PANELS)
def test_every_query_has_data_and_obeys_the_selector(fleet, title):
    for target in PANELS[title]["targets"]:
        for instance in (".*", "west", "(east|west)"):
            assert fleet.values(target["expr"], instance), target["expr"]
        assert not fleet.values(target["expr"], "nobody"), target["expr"]
    if title.startswith("Replicas"):
        assert set(fleet.panel(title)) == set(SLOS) and set(fleet.panel(title, "east")) == {"east"}


def test_replicas_are_told_apart(fleet):
    assert fleet.panel("Replicas: met the SLO") == {"east": 1, "west": 0}
    hits = fleet.panel("Replicas: prefix cache hit ratio")
    assert hits["east"] > 0.5 and hits["west"] < 0.1
    for title in ("Cache misses by cause", "Prompt tokens computed again a second, by cause"):
        assert set(fleet.panel(title)) == {"system_changed"} and not fleet.panel(title, "east")


def test_the_state_panel_shows_an_engine_that_has_gone(tmp_path):
    (mapping,) = PANELS["Engine state"]["fieldConfig"]["defaults"]["mappings"]
    names = {int(code): option["text"] for code, option in mapping["options"].items()}
    (rule,) = [rule for rule in GROUP["rules"] if rule["alert"] == "TracecarEngineDown"]
    with ExitStack() as stack:
        fleet = Fleet(stack, tmp_path)

        def states():
            return {name: names[code] for name, code in fleet.panel("Engine state").items()}

        assert set(fleet.values("tracecar_engine_state", by="state")) == set(names.values())
        assert states() == {"east": "serving", "west": "serving"}
        fleet.engines["west"].stop()
        response = fleet.sidecars["west"].request("POST", CHAT, ASK_STREAM).whole_response()
        assert response.status == 502
        wait_until(lambda: states() == {"east": "serving", "west": "down"}, "west to be down")
        assert set(fleet.values(rule["expr"], by="instance")) == {fleet.addresses["west"]}


def test_the_manuals_query_names_the_replicas(fleet):
    manual = (ROOT / "docs/reference/deploy.md").read_text()
    query = re.search(r"sum by \(instance_name\).*?build_info\)", manual, re.S)[0]
    assert set(fleet.values(query, by="instance_name")) == set(SLOS)


def test_exemplars_lead_to_exported_traces(fleet):
    targets = [t for panel in PANELS.values() for t in panel["targets"] if t["exemplar"]]
    assert targets
    for target in targets:
        span = {"start": time.time() - 3600, "end": time.time() + 1}
        exemplar = fleet.ask("query_exemplars", target["expr"], **span)[0]["exemplars"][0]
        fleet.collector.wait_for(1, exemplar["labels"]["trace_id"])


def test_rules_read_metrics_that_exist_and_single_out_the_slow_replica(fleet):
    names = fleet.prometheus.api("label/__name__/values")
    for rule in GROUP["rules"]:
        assert set(re.findall(r"tracecar_\w+", rule["expr"])) <= set(names)
        expected = {fleet.addresses["west"]} if "Slo" in rule["alert"] else set()
        assert set(fleet.values(rule["expr"], by="instance")) == expected
