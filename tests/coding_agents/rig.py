"""An agent, tracecar and an engine in a row, and the judging of each verdict by what the engine
computed."""

import contextlib
import json
import os
from dataclasses import dataclass

from coding_agents.relay import Relay
from coding_agents.witnesses import Prefill, user_mark
from harness.servers import Server
from harness.sidecar import Sidecar, run

# A token was computed before if it lies in a run of this many that the earlier prompt has too.
RUN_TOKENS = 32
BLOCK_TOKENS = 32  # these engines have no blocks; this covers a template's marks and a short reply


def end_of_shared_dialogue(old, new):
    """Past the point where two conversations' messages differ, no cure could have saved a token."""
    mark = user_mark()

    def first_message(tokens):
        return next(at for at in range(len(tokens)) if tokens[at : at + len(mark)] == mark)

    start = first_message(new)
    return start + len(os.path.commonprefix([old[first_message(old) :], new[start:]]))


@dataclass
class Turn:
    step: str
    record: dict
    prefill: Prefill

    @property
    def line(self):
        return self.record["session_id"], self.record["agent_id"]

    @property
    def is_miss(self):
        return self.record["cache_miss_reason"] not in (None, "none")

    @property
    def is_avoidable(self):
        return self.is_miss and self.record["cache_miss_detail"] != "expected"

    def computed_again(self, earlier):
        """The tokens that the engine computed for this prompt, and had for the earlier one."""
        old, new = earlier.prefill.tokens, self.prefill.tokens
        if earlier.line != self.line and self.record["cache_miss_detail"] != "expected":
            new = new[: end_of_shared_dialogue(old, new)]
        runs = {tuple(old[at : at + RUN_TOKENS]) for at in range(len(old))}
        again = set()
        for at in range(max(self.prefill.reused - RUN_TOKENS, 0), len(new) - RUN_TOKENS + 1):
            if tuple(new[at : at + RUN_TOKENS]) in runs:
                again.update(range(max(at, self.prefill.reused), at + RUN_TOKENS))
        return len(again)

    def __str__(self):
        keys = "cache_miss_reason", "cache_miss_detail", "cache_miss_at", "missed_tokens"
        verdict = " ".join(str(self.record[key]) for key in keys)
        return f"{self.step}: {self.prefill.reused} of {len(self.prefill.tokens)} reused; {verdict}"


class Rig(contextlib.ExitStack):
    """The relay is behind tracecar, which so sees each tool call being made and sent back. If
    tracecar has started the engine, there is no room between them, and the relay is in front."""

    def __init__(self, folder, engine):
        super().__init__()
        self.folder, self.steps = folder, []
        self.engine = self.enter_context(engine)
        self.relay = self.enter_context(contextlib.closing(Relay(engine)))
        self.outside = Server(lambda call: call.respond(status=403))
        self.callback(self.outside.close)
        self.sidecar = engine.sidecar or self.enter_context(Sidecar(self.relay.url))
        self.url = self.relay.url if engine.sidecar else self.sidecar.url

    def agent(self, kind, name="user"):
        return kind(self.folder / name, self.url, self.outside.url)

    @contextlib.contextmanager
    def step(self, name):
        yield
        count = len(self.relay.prefills) - len(self.steps)
        assert count, f"{name} sent nothing"
        self.steps += [name] * count

    def turns(self):
        """In the order in which the engine took them."""
        assert not self.outside.received, "an agent called out"
        pairs = zip(self.steps, self.relay.prefills.items(), strict=True)
        return [Turn(step, self.sidecar.record(request_id=id), seen) for step, (id, seen) in pairs]

    def misses_in_report(self):
        report = json.loads(run("report", "--json", self.sidecar.admin_url).stdout)
        return [cause for cause in report["causes"] if cause["cause"] == "cache_miss"]


def find_previous(turn, earlier):
    """The last of its own line. For a first turn, tracecar may choose among those of its kind."""
    own = [each for each in earlier if each.line == turn.line]
    named = [e for e in earlier if e.record["request_id"] == turn.record["previous_request_id"]]
    alike = [each for each in earlier if bool(each.line[1]) == bool(turn.line[1])]
    return next(reversed(own or named or alike), None)


def find_faults(turn, earlier, sees_all):
    record, previous = turn.record, find_previous(turn, earlier)
    again = turn.computed_again(previous) if previous else 0
    print(f"{turn}; {again} computed again")
    if record["input_length"] != len(turn.prefill.tokens):
        yield f"its length is given as {record['input_length']}"
    if record["cached_tokens"] not in (None, turn.prefill.reused):
        yield f"{record['cached_tokens']} are given as cached"
    if turn.is_miss and again <= BLOCK_TOKENS:
        yield "that miss did not happen"
    if sees_all and not turn.is_miss and again > len(turn.prefill.tokens) / 10:
        yield f"{again} tokens were computed again"
    missed = record["missed_tokens"]
    # What an expected miss shares is a small part of its prompt, and is estimated from its bytes.
    allowed = max(again * (0.1 if turn.is_avoidable else 0.4), BLOCK_TOKENS)
    if turn.is_miss and missed is not None and abs(missed - again) > allowed:
        yield f"it was {again} tokens"


def check_verdicts(turns, sees_all=True):
    """Unless tracecar `sees_all`, a miss may go unreported."""
    faults = []
    for at, turn in enumerate(turns):
        faults += [f"{turn}: {fault}" for fault in find_faults(turn, turns[:at], sees_all)]
    assert not faults, "\n".join(faults)
