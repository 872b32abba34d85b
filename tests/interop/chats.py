"""Conversations with a real engine, whose verdicts are checked against the engine's own counts."""

import contextlib
import json
import random
import string

from harness.events import CHAT


def letters(seed, size):
    """Text of `size` bytes, which no other seed repeats."""
    dice = random.Random(seed)
    return "".join(dice.choices(string.ascii_lowercase + " " * 5, k=size - 2)).join("az")


def says(*texts):
    """A grammar under which the model has to say just this."""
    return {"grammar": f"root ::= {json.dumps(''.join(texts))}", "max_tokens": 4000}


class Chat:
    """Sends the model's replies back as they came. `records` has each turn's record."""

    def __init__(self, sidecar, system=None, headers=(), **body):
        self.sidecar, self.headers, self.body = sidecar, dict(headers), body
        self.messages = [{"role": "system", "content": system}] if system else []
        self.records = []

    def send(self, **body):
        body = {"messages": self.messages, "max_tokens": 2, "temperature": 0, **self.body, **body}
        headers = {"Content-Type": "application/json", **self.headers}
        client = self.sidecar.request("POST", CHAT, json.dumps(body), headers)
        client.sock.settimeout(120)
        with contextlib.closing(client):
            response = client.whole_response()
        assert response.status == 200, response.body
        self.messages.append(json.loads(response.body)["choices"][0]["message"])
        self.records.append(self.sidecar.record(request_id=response.header("x-request-id")))
        return self.records[-1]

    def say(self, text, role="user", **body):
        self.messages.append({"role": role, "content": text})
        return self.send(**body)

    def check_loss(self, block_tokens=1):
        """The last turn's `missed_tokens` is what it did not reuse of the turn before."""
        earlier, last = self.records[-2:]
        assert last["previous_request_id"] == earlier["request_id"]
        reusable = earlier["input_length"] + earlier["output_length"]
        lost = min(reusable, last["input_length"]) - last["cached_tokens"]
        assert lost > last["input_length"] / 10
        assert abs(last["missed_tokens"] - lost) <= max(lost / 10, block_tokens)


def verdict(record):
    return record["cache_miss_reason"], record["cache_miss_detail"]


def evidence(record):
    return record["detail"].get("cache_miss", {})


def evictors(record):
    return [evictor["request_id"] for evictor in evidence(record)["evicted_by"]]
