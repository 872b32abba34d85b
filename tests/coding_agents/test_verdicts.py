"""The cache diagnosis of real agents' requests, against what the real engine computed."""

import pytest
from coding_agents.programs import ClaudeCode, Codex
from coding_agents.rig import Rig, check_verdicts
from coding_agents.witnesses import LlamaCpp, Ollama


def work(rig, agent):
    for name in "ab":
        lines = (f"Shelf {name}{n} holds {n * 7 % 23} copies this morning.\n" for n in range(120))
        (agent.project / name).write_text("".join(lines))
    with rig.step("start"):
        first = agent.say("Good morning.")
    with rig.step("follow-up"):
        agent.say("Are you ready?", first)
    with rig.step("tool loop"):
        rig.relay.plan("Look at both", [agent.read("a"), agent.read("b")])
        agent.say("Look at both lists.", first)
    with rig.step("subagent"):
        rig.relay.plan("Hand it over", agent.delegate("Count the shelves."))
        rig.relay.plan("Count the shelves", [agent.read("a")], is_subagent=True)
        agent.say("Hand it over.", first)
    with rig.step("compaction"):
        agent.compact(first)
        agent.say("What is left?", first)
    with rig.step("new session"):
        second = agent.say("Here is another task.")
    with rig.step("side by side"):
        for number in range(2):
            agent.say(f"Step {number} of the first.", first)
            agent.say(f"Step {number} of the second.", second)


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
@pytest.mark.parametrize(
    ("engine", "is_wrapped"), [(LlamaCpp, False), (Ollama, False), (Ollama, True)]
)
def test_each_verdict_is_what_the_engine_did(tmp_path, engine, is_wrapped, kind):
    with Rig(tmp_path, engine(tmp_path, is_wrapped=is_wrapped)) as rig:
        work(rig, rig.agent(kind))
        turns = rig.turns()
    # This Ollama gives no cached count, and tells its number of slots only by its environment.
    check_verdicts(turns, sees_all=engine is LlamaCpp or is_wrapped)

    def of_step(name):
        return [turn for turn in turns if turn.step == name]

    assert {turn.record["client"] for turn in turns} == {kind.name}
    assert len({turn.line for turn in turns}) == 3
    loop = [len(turn.prefill.tokens) for turn in of_step("tool loop")]
    assert len(loop) == 3 and loop[2] - loop[1] > 1000, "the agent did not read the files"
    subagent = [turn for turn in turns if turn.record["agent_id"]]
    assert len(subagent) == 2 and not subagent[0].is_avoidable
    assert subagent[1].record["previous_request_id"] == subagent[0].record["request_id"]
    compaction = of_step("compaction")
    assert len(compaction[-1].prefill.tokens) < loop[2], "the agent did not compact"
    assert "expected" in [turn.record["cache_miss_detail"] for turn in compaction]
    changed = [t for t in compaction if t.record["cache_miss_reason"] != "not_reused"]
    assert not any(turn.is_avoidable for turn in changed)
