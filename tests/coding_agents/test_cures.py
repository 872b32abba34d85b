"""A miss of a real agent is reported, the cure is applied as printed, and the miss is gone."""

import random

import pytest
from coding_agents.programs import ClaudeCode, Codex
from coding_agents.rig import Rig, check_verdicts
from coding_agents.witnesses import LlamaCpp
from drill.traffic import words


def observe(folder, traffic, changes):
    """Gives the last turn, and the report's cures. Each of `changes` is (where, setting, value)."""
    folder.mkdir()
    flags = [word for where, *words in changes if where == "engine" for word in words if word]
    with Rig(folder, LlamaCpp(folder, *flags)) as rig:

        def user(kind, name):
            agent = rig.agent(kind, name)
            for where, setting, value in changes:
                if where == "client" and setting.startswith("-"):
                    agent.flags.append(setting)
                elif where == "client":
                    agent.env[setting] = value
            return agent

        with rig.step(traffic.__name__):
            traffic(user)
        turns, misses = rig.turns(), rig.misses_in_report()
    check_verdicts(turns)
    return turns[-1], [cause["cure"] for cause in misses]


def drill(folder, traffic, *settings, given=()):
    before, cures = observe(folder / "before", traffic, given)
    changes = [(c["where"], e["setting"], e["value"]) for c in cures for e in c["changes"]]
    assert before.is_avoidable and [change[1] for change in changes] == list(settings)
    after, cures = observe(folder / "after", traffic, [*given, *changes])
    assert not after.is_avoidable and cures == []
    assert after.prefill.reused > before.prefill.reused


NO_BILLING_LINE = "client", "CLAUDE_CODE_ATTRIBUTION_HEADER", "0"


def test_billing_line(tmp_path):
    def two_sessions(user):
        agent = user(ClaudeCode, "user")
        agent.say("Good morning.")
        agent.say("Here is another task.")

    drill(tmp_path, two_sessions, "CLAUDE_CODE_ATTRIBUTION_HEADER")


def test_project_in_the_system_prompt(tmp_path):
    def two_projects(user):
        user(ClaudeCode, "one").say("Good morning.")
        user(ClaudeCode, "two").say("Here is another task.")

    drill(
        tmp_path, two_projects, "--exclude-dynamic-system-prompt-sections", given=[NO_BILLING_LINE]
    )


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
def test_sessions_that_take_each_others_slot(tmp_path, kind):
    def side_by_side(user):
        agent, dice = user(kind, "user"), random.Random(1)
        sessions = [agent.say(words(dice, 2500)) for _ in range(2)]
        for session in sessions:
            agent.say("Go on.", session)
        agent.say(words(dice, 2500), sessions[0])

    drill(tmp_path, side_by_side, "--parallel", "--slot-prompt-similarity", given=[NO_BILLING_LINE])
