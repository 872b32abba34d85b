"""Cache misses that a setting cures, on llama.cpp and Ollama. tests/coding_agents has those that a
coding agent's own setting cures."""

import subprocess
import sys
from dataclasses import replace

from drill.rig import CHAT, drill
from drill.test_llama_cpp import llama
from drill.test_ollama import ollama  # noqa: F401
from drill.traffic import letters, take_turns
from interop import tiny_model


def by_its_timings(trial, reply):
    return reply.events[-1]["timings"]["cache_n"]


def settings_of(report):
    return [change["setting"] for each in report["causes"] for change in each["cure"]["changes"]]


def conversations(dice, count):
    return [letters(dice, dice.randrange(1300, 1600)) for _ in range(count)]


def test_request_turns_caching_off(tmp_path, dice):
    traffic = take_turns(conversations(dice, 1), by_its_timings, cache_prompt=False)
    report = drill(tmp_path, llama("-np", 1, "-c", 4096), traffic, "cache_miss")
    assert settings_of(report) == ["cache_prompt"]


def test_evicted_with_no_memory_on_the_host(tmp_path, dice):
    traffic = take_turns(conversations(dice, 2), by_its_timings)
    report = drill(tmp_path, llama("-np", 1, "-c", 4096, "-cram", 0), traffic, "cache_miss")
    assert settings_of(report) == ["--cache-ram"]


def test_evicted_for_lack_of_slots(tmp_path, dice):
    """The host's memory holds only the conversation that was saved last."""
    traffic = take_turns(conversations(dice, 4), by_its_timings)
    report = drill(tmp_path, llama("-np", 1, "-c", 2048, "-cram", 1), traffic, "cache_miss")
    assert settings_of(report) == ["--parallel", "--ctx-size"]


def test_overwritten_by_a_similar_prompt(tmp_path, dice):
    system = {"role": "system", "content": letters(dice, 2400)}
    chats = [[system, {"role": "user", "content": each}] for each in conversations(dice, 2)]

    def traffic(trial):
        replies = [trial.ask("", 1, False, messages=chat) for chat in chats]
        said = replies[0].events[-1]["choices"][0]["message"]
        more = [said, {"role": "user", "content": "Go on."}]
        reply = trial.ask("", 1, False, messages=chats[0] + more)
        return by_its_timings(trial, reply) < 0.9 * reply.prompt_tokens

    report = drill(tmp_path, replace(llama("-c", 8192), route=CHAT), traffic, "cache_miss")
    assert settings_of(report) == ["--parallel", "--slot-prompt-similarity"]


def test_sliding_window_with_no_checkpoint(tmp_path, dice):
    """Checkpoints are made near the end of a prompt, and the next question begins far before."""
    model = tmp_path / "window.gguf"
    subprocess.run([sys.executable, tiny_model.__file__, "--window", model], check=True)
    document, questions = letters(dice, 1400), [letters(dice, 2300), letters(dice, 40)]

    def traffic(trial):
        replies = [trial.ask(document + question, 1, False) for question in questions]
        return by_its_timings(trial, replies[-1]) == 0

    report = drill(tmp_path, llama("-m", model, "-np", 1, "-c", 4096), traffic, "cache_miss")
    assert settings_of(report) == ["--swa-full"]


def test_ollama_evicted_has_no_setting(tmp_path, dice, ollama):  # noqa: F811
    def by_its_log(trial, reply):
        pattern = rf"loading cache slot.* prompt={reply.prompt_tokens} used=(\d+)"
        return int(trial.sidecar.wait_for_log(pattern)[1])

    histories = [letters(dice, length) for length in (dice.randrange(1500, 1800), 1300)]
    traffic = take_turns(histories, by_its_log, tokens=4, stream=True)
    report = drill(tmp_path, ollama(debug=1), traffic, "cache_miss", cures=False)
    assert settings_of(report) == []
