"""`prompt_truncated` against Ollama's debug log, request by request. `-s` prints the tally."""

import base64
import collections
import json
import re
import urllib.error
from dataclasses import dataclass
from random import Random

import pytest
from harness.wire import wait_until
from interop.programs import LOOPBACK, MODEL, WORDS_MODEL_FILE, create_ollama_model
from interop.texts import KINDS, text_of
from interop.watched import Watched

CONTEXT = 512
LOSSES = re.compile("truncating input messages|truncating input prompt")
TURN = "<|im_start|>{{ .Role }}\n{{ .Content }}%s<|im_end|>\n"
CALLS = "{{ range .ToolCalls }}<tool_call>{{ json .Function }}</tool_call>{{ end }}"
ANSWER = "<|im_start|>assistant\n"
TEMPLATES = {
    MODEL: "{{ range .Tools }}{{ json . }}\n{{ end }}"
    f"{{{{ range .Messages }}}}{TURN % CALLS}{{{{ end }}}}{ANSWER}",
    # Ollama refuses tools unless the template names them.
    "ignores-tools": "{{ if .Tools }}{{ end }}"
    f"{{{{ range .Messages }}}}{TURN % ''}{{{{ end }}}}{ANSWER}",
    "knows-no-tools": "{{ .System }} {{ .Prompt }} {{ .Response }}",
}
CHAT_ROUTES = "/api/chat", "/v1/chat/completions", "/v1/responses", "/v1/messages"
GENERATION_ROUTES = *CHAT_ROUTES, "/api/generate", "/v1/completions"
WAYS = "whole", "streamed", "streamed with usage"
FUNCTION = {
    "name": "read",
    "description": "Reads a file, and returns its text.",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}},
}


def message(role, text):
    return {"role": role, "content": text}


def call_and_result(route, number, text):
    name, call_id, arguments = "read", f"call_{number}", {"path": f"file{number}"}
    if route == "/v1/messages":
        call = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": call_id, "content": text}
        return [message("assistant", [call]), message("user", [result])]
    function = {"name": name, "arguments": arguments if "api" in route else json.dumps(arguments)}
    if route == "/v1/responses":
        result = {"type": "function_call_output", "call_id": call_id, "output": text}
        return [{"type": "function_call", "call_id": call_id, **function}, result]
    calls = [{"id": call_id, "type": "function", "function": function}]
    result = message("tool", text) | {"tool_call_id": call_id}
    return [message("assistant", "") | {"tool_calls": calls}, result]


def tool_for(route, function):
    if route == "/v1/messages":
        return function | {"input_schema": function["parameters"]}
    if route == "/v1/responses":
        return {"type": "function", **function}
    return {"type": "function", "function": function}


def body_for(route, messages, way="whole", function=None, model=MODEL, **options):
    body = {"model": model, "stream": way != "whole"}
    if route.startswith("/api"):
        body["options"] = {"num_predict": 2, **options}
    else:
        body["max_output_tokens" if route == "/v1/responses" else "max_tokens"] = 2
    if way == "streamed with usage" and route.endswith("/completions"):
        body["stream_options"] = {"include_usage": True}
    if function:
        body["tools"] = [tool_for(route, function)]
    if route not in CHAT_ROUTES:
        return body | {"prompt": messages[-1]["content"]}
    return body | {"input" if route == "/v1/responses" else "messages": list(messages)}


@dataclass
class Case:
    group: str
    was_truncated: bool
    record: dict | None = None


class Trial:
    """Sends requests one at a time, so that each line of the log belongs to one of them."""

    def __init__(self, ollama, tally):
        self.ollama, self.tally, self.cases = ollama, tally, {}

    def is_refused_whole(self, body):
        """The log says nothing of an embedding's input, but Ollama can be told not to cut it."""
        data = json.dumps(body | {"truncate": False}).encode()
        try:
            LOOPBACK.open(f"{self.ollama.url}/api/embed", data).close()
        except urllib.error.HTTPError as error:
            with error:
                assert b"exceeds the context length" in error.read()
            return True
        return False

    def send(self, group, route, body):
        is_too_long = "input" in body and "embed" in route and self.is_refused_whole(body)
        lines = self.ollama.terminal.lines
        first, trace_id = len(lines), Random(len(lines)).randbytes(16).hex()
        headers = {"traceparent": f"00-{trace_id}-{'1' * 16}-01"}
        self.ollama.ask(f"{route}?id={trace_id}", body, headers)
        wait_until(lambda: any("[GIN]" in line and trace_id in line for line in lines[first:]))
        was_logged = any(LOSSES.search(line) for line in lines[first:])
        self.cases[trace_id] = Case(group, is_too_long or was_logged)

    def check(self):
        """No verdict may be wrong. Returns the cases."""

        def has_all_records():
            for record in self.ollama.sidecar.api("/api/requests?limit=10000")["requests"]:
                if record["trace_id"] in self.cases:
                    self.cases[record["trace_id"]].record = record
            return all(case.record for case in self.cases.values())

        wait_until(has_all_records, "the records")
        cases = list(self.cases.values())
        for case in cases:
            verdict, count = case.record["prompt_truncated"], case.record["input_length"]
            # A prompt that just fills the context loses tokens to make way for the reply. The
            # runner's line about that can come after the server's about the request's end.
            if case.record["request_type"] != "embeddings":
                case.was_truncated |= count == case.record["context_tokens"]
            self.tally[case.group][case.was_truncated, verdict] += 1
            assert verdict in (None, case.was_truncated), (case.record["route"], count)
        return cases


def share_found(cases):
    verdicts = [case.record["prompt_truncated"] for case in cases if case.was_truncated]
    return verdicts.count(True) / len(verdicts)


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with Watched(tmp_path_factory.mktemp("ollama"), "upstream") as watched:
        watched.start_ollama(OLLAMA_DEBUG="1", OLLAMA_CONTEXT_LENGTH=str(CONTEXT))
        for name, template in TEMPLATES.items():
            create_ollama_model(watched.env, name, WORDS_MODEL_FILE, f'TEMPLATE """{template}"""')
        watched.ask("/api/chat", body_for("/api/chat", [message("user", "hello")]))
        yield watched


@pytest.fixture(scope="module")
def tally():
    counts = collections.defaultdict(collections.Counter)
    yield counts
    counts["all"] = sum(counts.values(), collections.Counter())
    print(f"\n{'':40} truncated (null)   whole (null)")
    for group, count in counts.items():
        cut, whole = count[True, True] + count[True, None], count[False, False] + count[False, None]
        print(f"{group:40} {cut:9} ({count[True, None]:4}) {whole:7} ({count[False, None]:4})")


@pytest.fixture
def trial(ollama, tally):
    return Trial(ollama, tally)


def draw_size(random):
    """From half of the context to four times it, and more often near the lower end."""
    return round(CONTEXT * 2 ** random.uniform(-1, 2))


def lacks_count(record):
    return record["input_length"] is None


def test_one_long_prompt(trial):
    random = Random(1)
    for route in GENERATION_ROUTES:
        for way in WAYS:
            for kind in KINDS:
                prompt = [message("user", text_of(kind, random, draw_size(random)))]
                has_count = way != "streamed" or not route.endswith("/completions")
                group = "one prompt" if has_count else "one prompt, no count"
                trial.send(group, route, body_for(route, prompt, way))
    cases = trial.check()
    assert {case.was_truncated for case in cases} == {True, False}
    for case in cases:
        assert case.record["context_tokens"] == CONTEXT
        assert lacks_count(case.record) or case.record["prompt_truncated"] == case.was_truncated


def test_a_history_that_is_sent_for_the_first_time(trial):
    random = Random(2)
    for route in CHAT_ROUTES:
        for kind in [*KINDS] * 3:
            count, size = random.choice([3, 7, 15]), draw_size(random)
            texts = [
                text_of(kind, random, random.randrange(2 * size // count)) for _ in range(count)
            ]
            history = [message(("user", "assistant")[i % 2], t) for i, t in enumerate(texts)]
            way = random.choice(["whole", "streamed with usage"])
            trial.send(f"first history, {kind}", route, body_for(route, history, way))
    assert share_found(trial.check()) > 0.5


def test_conversations_that_grow_with_tools(trial):
    random = Random(3)
    for route in CHAT_ROUTES:
        for kind in KINDS:
            history = [message("user", text_of("prose", random, 40))]
            for turn in range(7):
                way = random.choice(["whole", "streamed with usage"])
                trial.send(f"conversation, {kind}", route, body_for(route, history, way, FUNCTION))
                text = text_of(kind, random, random.randrange(20, 200))
                if random.random() < 0.7:
                    history += call_and_result(route, turn, text)
                else:
                    history += [message("assistant", text), message("user", "Go on.")]
    assert share_found(trial.check()) > 0.6


def test_embeddings(trial):
    random = Random(4)
    for route in "/api/embed", "/v1/embeddings":
        for kind in KINDS:
            for count in 1, 1, 1, 3:
                texts = [text_of(kind, random, draw_size(random)) for _ in range(count)]
                trial.send(f"embedding, {kind}", route, {"model": MODEL, "input": texts})
    assert share_found(trial.check()) > 0.3


def test_the_old_embeddings_route_refuses_instead(trial, ollama):
    trial.send("embedding, prose", "/api/embeddings", {"model": MODEL, "prompt": "a few words"})
    assert trial.check()[0].record["prompt_truncated"] is False
    client = ollama.send("/api/embeddings", {"model": MODEL, "prompt": "word " * 2 * CONTEXT})
    assert client.whole_response().status == 500
    assert ollama.sidecar.record(outcome="error")["prompt_truncated"] is None


def test_num_ctx(trial):
    """The last is more than the model was trained for."""
    random, sizes = Random(5), [256, 1024, 256, 10**5]
    for size in sizes:
        for route, tokens in ("/api/chat", 100), ("/api/generate", 600):
            prompt = [message("user", text_of("prose", random, tokens))]
            trial.send("num_ctx", route, body_for(route, prompt, num_ctx=size))
        assert [case.record["context_tokens"] for case in trial.check()] == [min(size, 8192)] * 2
        assert [case.record["prompt_truncated"] for case in trial.cases.values()] == [
            False,
            size == 256,
        ]
        trial.cases.clear()


def test_what_takes_few_tokens_raises_no_alarm(trial):
    random = Random(6)
    long, hello = text_of("prose", random, 8 * CONTEXT), message("user", "hello")
    image = base64.b64encode(random.randbytes(30000)).decode()
    for route in CHAT_ROUTES:
        function = FUNCTION | {"description": long}
        history = [hello, *call_and_result(route, 1, "done")]
        body = body_for(route, history, function=function, model="ignores-tools")
        trial.send("no alarm", route, body)
        history = [hello, *call_and_result(route, 1, long), message("assistant", "yes"), hello]
        trial.send("no alarm", route, body_for(route, history, model="knows-no-tools"))
        for text in "-" * 4000, "a" + " " * 4000 + "b", "responsibilities " * 300, "'1', " * 100:
            history = [message("user", text), message("assistant", "yes"), hello]
            trial.send("no alarm", route, body_for(route, history))
    for history in (
        [hello | {"images": [image]}, message("assistant", "yes"), hello],
        [hello, message("assistant", "yes") | {"thinking": long}, hello],
    ):
        trial.send("no alarm", "/api/chat", body_for("/api/chat", history))
    body = body_for("/v1/responses", [message("developer", long), hello], model="knows-no-tools")
    trial.send("no alarm", "/v1/responses", body)
    assert not any(case.was_truncated for case in trial.check())
