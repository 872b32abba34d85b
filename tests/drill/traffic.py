"""Traffic that causes one trouble. Each returns whether the client or the engine showed it."""

import os
import signal
import time

WORDS = ["time", "year", "people", "way", "day", "thing", "life", "child", "world", "school"]


def letters(dice, count):
    """The tiny model has a token for each byte."""
    return "".join(dice.choices("abcdefghijklmnopqrstuvwxyz", k=count))


def words(dice, count):
    """The other models have a token for each of these."""
    return " ".join(dice.choices(WORDS, k=count))


def refused(prompt):
    def traffic(trial):
        trial.ask()
        return trial.ask(prompt, stream=False).status == 400

    return traffic


def cut_short(prompt, tokens):
    return lambda trial: trial.ask(prompt, tokens).tokens < tokens


def burst(prompts, tokens):
    """Some request had its first output only when another had nearly ended."""

    def traffic(trial):
        trial.ask()
        replies = trial.together(prompts, tokens)
        first_end_s = min(reply.times[-1] for reply in replies)
        return max(reply.times[0] for reply in replies) > 0.9 * first_end_s

    return traffic


def runaway(usual_tokens):
    def traffic(trial):
        for _ in range(6):
            trial.ask(tokens=usual_tokens)
        with trial.streaming(tokens=None) as endless:
            trial.ask(tokens=usual_tokens)
        return endless.result().tokens > 16 * usual_tokens

    return traffic


def endless(usual_tokens, usual_count):
    """One answer has no limit, and nothing waits behind it."""

    def traffic(trial):
        for _ in range(usual_count):
            trial.ask(tokens=usual_tokens)
        return trial.ask(tokens=None).tokens > max(16 * usual_tokens, 256)

    return traffic


def interrupt(prompt, tokens):
    """A stream had nothing for the middle half of a long prompt's time."""

    def traffic(trial):
        with trial.streaming(tokens=tokens) as future:
            long = trial.ask(prompt, 1)
        victim = future.result()
        shares = [(victim.sent_s + at_s - long.sent_s) / long.times[-1] for at_s in victim.times]
        return not any(0.25 < share < 0.75 for share in shares)

    return traffic


def freeze(tokens, seconds):
    def traffic(trial):
        trial.ask()
        with trial.streaming(tokens=tokens) as stream, trial.frozen():
            time.sleep(seconds)
        return stream.result().longest_gap_s > seconds - 1

    return traffic


def crash(tokens, ends_tracecar=False):
    def traffic(trial):
        with trial.streaming(tokens=tokens) as stream:
            os.kill(trial.worker(), signal.SIGKILL)
        reply = stream.result()
        if ends_tracecar:
            trial.sidecar.process.wait(30)
        return reply.is_broken or "error" in reply.events[-1] or len(reply.events) < tokens / 2

    return traffic


def starve(tokens, loops):
    """The client waited far longer than the engine computed."""

    def traffic(trial):
        trial.ask()
        with trial.crowded(loops):
            before_s = trial.cpu_s()
            waited_s = sum(trial.ask(tokens=tokens).times[-1] for _ in range(2))
            return waited_s > 1.5 * (trial.cpu_s() - before_s)

    return traffic


def take_turns(histories, reused, tokens=1, stream=False, **more):
    """Each conversation has a turn, and then the first has another, which should be cached."""

    def traffic(trial):
        for history in histories:
            trial.ask(history, tokens, stream, **more)
        reply = trial.ask(histories[0] + " and so on", tokens, stream, **more)
        return reused(trial, reply) < 0.9 * reply.prompt_tokens

    return traffic
