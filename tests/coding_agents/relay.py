"""Stands somewhere before a real engine whose model cannot call tools. It shortens each answer,
and adds the tool call that the test has planned. The prompts, the answers' text and the counts of
tokens are the engine's own."""

import http.client
import itertools
import json
import threading
from contextlib import closing
from urllib.parse import urlsplit

from harness.servers import Server

REPLY_TOKENS = 8
SUBAGENT_HEADERS = "x-claude-code-agent-id", "x-codex-parent-thread-id"
FRAMING_HEADERS = "host", "content-length", "transfer-encoding", "connection", "accept-encoding"


def end_message(events, call, call_id):
    """Of Anthropic's Messages."""
    *start, delta, stop = events
    delta["delta"]["stop_reason"] = "tool_use" if call else "end_turn"
    if call:
        index = sum(event["type"] == "content_block_start" for event in start)
        block = {"type": "tool_use", "id": call_id, "name": call["name"], "input": {}}
        arguments = {"type": "input_json_delta", "partial_json": json.dumps(call["arguments"])}
        start += [
            {"type": "content_block_start", "index": index, "content_block": block},
            {"type": "content_block_delta", "index": index, "delta": arguments},
            {"type": "content_block_stop", "index": index},
        ]
    return [*start, delta, stop]


def end_response(events, call, call_id):
    """Of OpenAI's Responses."""
    *start, end = events
    end["type"] = "response.completed"
    end["response"] |= {"status": "completed", "incomplete_details": None}
    if call:
        output, arguments = end["response"]["output"], json.dumps(call["arguments"])
        item = call | {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id}
        place = {"output_index": len(output)}
        output.append(item | {"arguments": arguments, "status": "completed"})
        start += [
            {"type": "response.output_item.added", "item": item | {"arguments": ""}} | place,
            {"type": "response.function_call_arguments.delta", "delta": arguments} | place,
            {"type": "response.output_item.done", "item": output[-1]} | place,
        ]
    return [*start, end]


def framed(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


ROUTES = {
    "/v1/messages": ("max_tokens", end_message),
    "/v1/responses": ("max_output_tokens", end_response),
}


class Relay(Server):
    """Passes on one generation at a time, so that the engine's log can be told apart."""

    def __init__(self, engine):
        super().__init__(self.relay_or_hang_up)
        self.engine, self.plans = engine, {}
        self.prefills = {}  # by request id
        self.one_at_a_time, self.numbers = threading.Lock(), itertools.count()

    def plan(self, words, calls, is_subagent=False):
        """The next requests that hold `words` are answered with these calls, one each."""
        self.plans[words, is_subagent] = list(calls)

    def next_call(self, call):
        is_subagent = any(map(call.header, SUBAGENT_HEADERS))
        for (words, is_for_subagent), calls in self.plans.items():
            if calls and is_for_subagent == is_subagent and words.encode() in call.body:
                planned = calls.pop(0)
                return planned(json.loads(call.body)) if callable(planned) else planned
        return None

    def forward(self, call, body):
        headers = {key: value for key, value in call.headers if key.lower() not in FRAMING_HEADERS}
        with closing(http.client.HTTPConnection(urlsplit(self.engine.url).netloc)) as connection:
            connection.request(call.method, call.target, body or None, headers)
            response = connection.getresponse()
            head = {
                "status": response.status,
                "content_type": response.getheader("Content-Type", "text/plain"),
                "headers": [pair for pair in response.getheaders() if pair[0] == "Server"],
            }
            return head, response.read()

    def answer(self, call):
        head, reply = self.forward(call, call.body)
        call.respond(reply, **head)

    def relay_or_hang_up(self, call):
        """An agent would wait for minutes for an answer that never comes."""
        try:
            self.relay(call)
        except Exception:
            self.hang_up()
            raise

    def relay(self, call):
        route = ROUTES.get(urlsplit(call.target).path)
        if not route or call.method != "POST":
            return self.answer(call)
        (limit, end), body = route, json.loads(call.body)
        call_id = f"call_{next(self.numbers)}"
        if not call.header("x-request-id"):
            call.headers.append(("x-request-id", call_id))
        with self.one_at_a_time:
            head, reply = self.forward(call, json.dumps(body | {limit: REPLY_TOKENS}).encode())
            if head["status"] != 200:
                return call.respond(reply, **head)
            lines = [line for line in reply.splitlines() if line.startswith(b"data: {")]
            events = [json.loads(line.removeprefix(b"data: ")) for line in lines]
            events = end(events, self.next_call(call), call_id)
            self.prefills[call.header("x-request-id")] = self.engine.last_prefill()
            call.stream(*map(framed, events), **head)
