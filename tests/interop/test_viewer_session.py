"""The viewer's panel on what was said: a session's turns, two prompts, a conversation."""

import json
import re

import pytest
from harness.events import ASK, ASK_STREAM, DONE, STOP, TOK, USE, Parent, answer, delta, usage
from harness.sidecar import View
from harness.state import ollama_answers
from interop.viewer import DASH
from playwright.sync_api import expect

RULES = " ".join(f"Rule {number} holds." for number in range(200))


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def act(viewer, clocks, cached, session="<u>agent</u>"):
    """An agent with a clock in its system prompt, whose turns grow by 100 tokens from 1,000."""
    history = []
    for turn, (clock, hits) in enumerate(zip(clocks, cached, strict=True)):
        history.append(said("user", f"step {turn}"))
        messages = [said("system", f"{RULES} It is <b>{clock}</b> now. {RULES.upper()}"), *history]
        reply = answer(usage=usage(1000 + 100 * turn, 1, cached=hits))
        viewer.complete(f"turn-{turn}", {"messages": messages}, {"X-Session-ID": session}, reply)
        history.append(said("assistant", "a"))


def figures(page):
    rows = page.locator("#turns tr").all()
    return [row.locator("td").all_text_contents()[2:5] for row in rows]


def test_a_session_shows_the_turn_that_broke_and_both_prompts(start):
    viewer = start("--capture-content")
    page = viewer.page
    act(viewer, ["9:59", "9:59", "10:00", "10:00"], [0, 1000, 400, 1200])
    viewer.open("turn-3")
    page.locator("#facts").get_by_role("link", name="<u>agent</u>").click()
    verdict = page.locator("#session-verdict")
    expect(verdict.locator(".headline")).to_have_text("The cache broke in turn 3.")
    expect(verdict).to_contain_text(re.compile("system prompt changed.*Move what varies", re.S))
    assert figures(page) == [
        ["1,000", "0", DASH],
        ["1,100", "1,000", "0"],
        ["1,200", "400", "700"],
        ["1,300", "1,200", "0"],
    ]
    expect(page.locator(".broke")).to_have_text(["✕ system changed at messages[0]"])
    expect(page.locator("#session-facts dd").nth(1)).to_have_text("57%")
    expect(page.locator("#session-facts dd").nth(2)).to_have_text("700")
    before, after = (page.locator(f"#session-miss {mark}") for mark in ("del", "ins"))
    expect(before).to_have_text("9:59")
    expect(after).to_have_text("10:00")
    assert before.bounding_box()["y"] == after.bounding_box()["y"]
    expect(page.locator("#detail :is(u, pre b)")).to_have_count(0)

    page.locator("#turns a").first.focus()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#request-miss ins")).to_have_text("10:00")
    page.locator("#request-miss").get_by_role("link", name="turn-1").click()
    expect(page.locator("#detail-title")).to_have_text("turn-1")
    expect(page.locator("#request-miss")).to_be_hidden()
    page.go_back()
    page.go_back()
    expect(verdict).to_be_visible()


def test_a_cure_that_is_a_clients_flag_is_shown_as_a_flag(start):
    viewer = start()
    cure = {"where": "client", "text": "Start it so.", "cost": None}
    show = """async (cure) => {
        const node = (await import("./viewer/cause_card.js")).cureNode(cure);
        return node.querySelector(".changes code").textContent;
    }"""
    viewer.open()
    for setting, value, expected in [
        ("--quiet", None, "--quiet"),
        ("CLIENT_HEADER", "0", "CLIENT_HEADER=0"),
        ("options.num_ctx", "8192", '"options": {"num_ctx": 8192}'),
    ]:
        changes = [{"setting": setting, "value": value, "was": None}]
        given = {"changes": changes, "in_request": "." in setting}
        assert viewer.page.evaluate(show, cure | given) == expected


def test_an_altered_reply_stands_beside_the_one_that_the_model_gave(start):
    viewer = start("--capture-content")
    history = [said("system", RULES), said("user", "go")]
    given = answer(f"Well, {RULES.upper()}", usage=usage(1000, 900, cached=0))
    viewer.complete("gives", {"messages": history}, {"X-Session-ID": "s"}, given)
    history += [said("assistant", f"So, {RULES.upper()}"), said("user", "more")]
    reply = answer(usage=usage(1950, 1, cached=1000))
    viewer.complete("alters", {"messages": history}, {"X-Session-ID": "s"}, reply)
    assert viewer.sidecar.record(request_id="alters")["cache_miss_reason"] == "reply_changed"
    viewer.open("alters")
    expect(viewer.page.locator("#request-miss :is(del, ins)")).to_have_text(["Well", "So"])


def test_without_content_the_place_is_named(start):
    viewer = start()
    act(viewer, ["9:59", "10:00"], [0, 400])
    viewer.open("turn-1")
    offset = viewer.sidecar.record(request_id="turn-1")["cache_miss_offset"]
    place = f"within 1 KiB after byte {offset:,}"
    expect(viewer.page.locator("#request-miss p")).to_have_text(
        [
            f"It first differs from request turn-0 at messages[0], {place}.",
            "With --capture-content, the two prompts stand here side by side.",
        ]
    )
    expect(viewer.sentence("system prompt changed")).to_contain_text("Move what varies")


def test_a_difference_past_the_size_limit_is_said_to_be_that(start):
    viewer = start("--capture-content", "--max-content-size", "1000")
    act(viewer, ["9:59", "10:00"], [0, 400])
    viewer.open("turn-1")
    expect(viewer.page.locator("#request-miss p").last).to_have_text(
        "Each request was cut at --max-content-size, and the difference lies in what was left out."
    )


def picture(data):
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    return [{"type": "text", "text": RULES}, image, {"type": "text", "text": RULES.upper()}]


@pytest.mark.parametrize(
    ("flags", "contents", "reason"),
    [
        ("01", (picture("QUJD"), picture("REVG")), "something that is not captured"),
        ("00", (f"{RULES} a {RULES}", f"{RULES} b {RULES}"), "Each request was not sampled"),
    ],
)
def test_a_difference_that_cannot_be_shown_has_its_true_reason(start, flags, contents, reason):
    viewer = start("--capture-content")
    for turn, content in enumerate(contents):
        messages = [said("user", content), *[said("assistant", "a"), said("user", "more")] * turn]
        reply = answer(usage=usage(2000 + 100 * turn, 1, cached=400 * turn))
        headers = Parent(flags).headers | {"X-Session-ID": "s"}
        viewer.complete(f"turn-{turn}", {"messages": messages}, headers, reply)
    viewer.open("turn-1")
    expect(viewer.page.locator("#request-miss")).to_contain_text(reason)


def turn_row(number, tokens, **more):
    ids = {"request_id": f"t{number}", "trace_id": f"{number + 1:032x}"}
    ids |= {"span_id": f"{number + 1:016x}", "session_id": "s", "turn_id": number}
    counts = {"input_length": tokens, "output_length": 0, "context_tokens": 4000}
    times = {"trace_timestamp_s": 1_790_000_000 + number, "latency_s": 0.5}
    return ids | counts | times | {"request_type": "chat", "outcome": "ok"} | more


def test_a_session_has_a_line_for_each_subagent_and_shows_the_context(show_rows):
    kept = {"cache_miss_reason": "none", "cached_tokens": 1000, "missed_tokens": 0}
    expected = {"cache_miss_reason": "system_changed", "cache_miss_detail": "expected"}
    expected |= {"cached_tokens": 0, "missed_tokens": 900, "previous_request_id": "t0"}
    expected |= {"detail": {"cache_miss": {"subject": "subagent"}}}
    rows = [
        turn_row(0, 1000),
        turn_row(1, 1000, agent_id="<u>explore</u>", **expected),
        turn_row(2, 2000, **kept),
        turn_row(3, 1200, agent_id="<u>explore</u>", **kept),
        turn_row(4, 3800, **kept),
    ]
    page = show_rows(rows, address="#session=s").page
    expect(page.locator("#turns tr > :first-child")).to_have_text(
        ["Main agent 3 turns", "1", "3", "5", "Subagent <u>explore</u> 2 turns", "2", "4"]
    )
    expect(page.locator("#turns td:last-child")).to_have_text(["25%", "50%", "95%", "25%", "30%"])
    expect(page.locator("#turns .limit")).to_have_count(5)
    expect(page.locator("#turns .expected-miss")).to_have_text(["expected miss: subagent"])
    expect(page.locator("#turns .broke")).to_have_count(0)
    expect(page.locator("#session-facts")).to_contain_text("Recomputed unexpectedly, at most0")
    expect(page.locator("#expected-key")).to_be_visible()
    expect(page.locator("#session-verdict .headline")).to_contain_text("The cache did not break")
    page.get_by_role("link", name="Turn 3").focus()
    for key in "ArrowDown", "ArrowDown", "Enter":
        page.keyboard.press(key)
    expect(page.locator("#facts")).to_contain_text("s, turn 2")
    expect(page.locator("#facts")).to_contain_text("Subagent<u>explore</u>")
    expect(page.locator("#explanation")).to_contain_text("Expected cache miss")


def test_a_truncated_prompt_leads_the_session_and_the_request_with_its_cure(start):
    viewer = start()
    page, viewer.engine.answers = viewer.page, ollama_answers(512)
    for name, words, tokens in ("fits", 50, 60), ("cut", 600, 512):
        body = {"model": "tiny", "messages": [said("user", f"{name} " * words)]}
        reply = answer(system_fingerprint="fp_ollama", usage=usage(tokens, 1))
        viewer.complete(name, body, {"X-Session-ID": "s"}, reply)
    record = viewer.sidecar.record(request_id="cut")
    findings = viewer.sidecar.api(f"/api/explain/{record['span_id']}")["findings"]
    [told] = [finding for finding in findings if finding["cause"] == "context_truncated"]
    page.goto(f"{viewer.sidecar.admin_url}/#session=s")
    headline = page.locator("#session-verdict .headline").first
    expect(headline).to_have_text("The prompt was truncated in turn 2.")
    expect(page.locator("#turns td:last-child")).to_have_text(["12%", "over"])
    expect(page.locator("#session-verdict .cure")).to_contain_text(told["cure"]["text"])

    headline.get_by_role("link").click()
    first = page.locator("#explanation li").first
    expect(first.locator("h3")).to_have_text("Prompt truncated")
    expect(first.locator(".finding")).to_have_text(told["text"])
    first.get_by_role("button").press("Enter")
    expect(first.get_by_role("button")).to_have_text("Copied")
    [change] = told["cure"]["changes"]
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == f"{change['setting']}={change['value']}"
    expect(page.locator("#facts")).to_contain_text("512, truncated")
    expect(page.locator("#rows tr", has_text="truncated").locator("a.id")).to_have_text(["cut"])


def test_a_deleted_prompt_leaves_the_comparison(start):
    viewer = start("--capture-content")
    act(viewer, ["9:59", "10:00"], [0, 400])
    viewer.open("turn-1")
    section = viewer.page.locator("#request-miss")
    expect(section).to_contain_text("9:59")
    viewer.sidecar.admin(
        "DELETE", f"/api/traces/{viewer.sidecar.record(request_id='turn-0')['trace_id']}"
    )
    expect(section).not_to_contain_text("9:59")
    expect(section).to_contain_text("10:00")
    expect(section).to_contain_text("has been evicted or deleted")


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("at 09:41:07, go", "at 09:41:14, go", ["09:41:07", "09:41:14", False]),
        ("a b", "a  b", ["b", " b", False]),
        ("(😀)", "(😁)", ["😀", "😁", False]),
        ("same.", "same.\nmore", ["same.", "same.\nmore", False]),
        (f"x {RULES} y", f"longer {RULES} z", ["x", "longer", True]),
    ],
)
def test_the_first_difference_is_marked_whole(start, before, after, expected):
    viewer = start()
    viewer.open()
    compare = """async (texts) => {
        const found = (await import("./viewer/difference.js")).firstDifference(...texts);
        return [found.before.change, found.after.change, found.differsAgain];
    }"""
    assert viewer.page.evaluate(compare, [before, after]) == expected


def test_a_session_follows_its_turns_and_says_what_it_lacks(start):
    viewer = start("--explain-cache=false")
    page, session = viewer.page, {"X-Session-ID": "s"}
    viewer.complete("other")
    page.goto(f"{viewer.sidecar.admin_url}/#session=s")
    expect(page.locator("#trace-note")).to_contain_text("--session-from")
    client = viewer.send("first", ASK_STREAM, session)
    call = viewer.engine.accept().start().send(TOK)
    row = page.locator("#turns tr")
    expect(row).to_contain_text("decode")
    row.locator("a").focus()
    row.hover()
    call.send(STOP, USE, DONE).end()
    client.whole_response()
    expect(row.locator("td").nth(2)).to_have_text("3")
    expect(row.locator("a")).to_be_focused()
    assert figures(page) == [["3", DASH, DASH]]
    expect(page.locator("#session-verdict")).to_contain_text("only with --explain-cache")
    expect(page.locator("#no-cached-counts")).to_be_visible()


def test_a_conversation_marks_what_is_not_plain_text(start):
    viewer = start("--capture-content")
    page, parent = viewer.page, Parent()
    arabic = "مرحبا tracecar بالعالم"
    parts = [{"type": "text", "text": text} for text in ("one", arabic)]
    history = [said("user", [*parts, {"type": "image_url", "image_url": {"url": "x"}}])]
    client = viewer.send("asks", ASK_STREAM | {"messages": history}, parent.headers)
    call = {"index": 0, "id": "c7", "function": {"name": "weather", "arguments": '{"at":"sea"}'}}
    viewer.engine.accept().stream(
        delta(reasoning_content="Look it up."), delta(tool_calls=[call]), STOP, DONE
    )
    client.whole_response()
    history += [said("assistant", None, tool_calls=[call]), said("tool", "wet", tool_call_id="c7")]
    viewer.complete("reads", {"messages": history}, parent.headers, answer("rain"))
    history[-1]["content"] = "[elided]"
    history += [said("assistant", "rain"), said("user", "and then?")]
    choices = [
        {"index": index, "message": said("assistant", text), "finish_reason": reason}
        for index, (text, reason) in enumerate([("sun", "stop"), ("sno", "length")])
    ]
    viewer.complete("ends", {"messages": history, "n": 2}, parent.headers, {"choices": choices})
    viewer.open("reads")

    messages = page.locator("#messages li")
    expect(messages).to_have_count(6)
    expect(messages.nth(0).locator(".said > *")).to_have_text(
        ["one", arabic, "image_url, not kept"]
    )
    expect(messages.nth(0).locator("p").last).to_have_css("direction", "rtl")
    expect(page.locator(".reasoning")).to_have_text("Look it up.")
    expect(page.locator("#messages pre")).to_have_text('weather({"at":"sea"})')
    expect(messages.nth(2)).to_contain_text("result of weather c7")
    messages.nth(2).get_by_text("edited by the client").click()
    expect(messages.nth(2).get_by_text("[elided]")).to_be_visible()
    expect(messages.nth(5).locator(".choice")).to_have_text(
        ["choice 1 of 2sun", "choice 2 of 2snocut off at the token limit"]
    )
    expect(page.locator("#messages [aria-current] > .role")).to_have_text(["tool", "assistant"])


def test_each_turn_is_read_under_its_own_system_prompt_and_in_its_order(start):
    viewer = start("--capture-content")
    page, parent = viewer.page, Parent()
    for turn, system in enumerate(["A", "B", "A"]):
        messages = [said("system", system), said("user", f"q{turn}")]
        viewer.complete(f"r{turn}", {"messages": messages}, parent.headers)
    function = {"name": "weather", "arguments": json.dumps({"at": "東京"})}
    call = {"type": "tool_use", "id": "c7", "name": "weather", "input": {"at": "東京"}}
    blocks = [call, {"type": "text", "text": "Asking."}]
    history = [said("user", "q3"), said("assistant", blocks), said("user", "q4")]
    reply = said("assistant", None, tool_calls=[{"id": "c8", "function": function}])
    choices = [{"index": 0, "message": reply, "finish_reason": "tool_calls"}]
    viewer.complete("r3", {"messages": history}, parent.headers, {"choices": choices})
    viewer.open("r0")
    asks = 'weather({"at": "東京"})'
    expect(page.locator("#messages :is(.said p, pre, .mark)")).to_have_text(
        [
            *["A", "q0", "a", "B", "q1", "a", "A", "these instructions apply again", "q2", "a"],
            *["with no system prompt", "q3", asks, "Asking.", "q4", asks],
        ]
    )


def test_a_long_conversation_opens_at_its_request(start):
    viewer = start("--capture-content")
    page, parent = viewer.page, Parent()
    for turn in range(100):
        viewer.complete(f"r{turn}", {"messages": [said("user", f"q{turn}")]}, parent.headers)
    viewer.open("r50")
    expect(page.locator("#messages [aria-current] p")).to_have_text(["q50", "a"])
    expect(page.locator("#messages li")).to_have_count(60)
    page.click("#earlier-messages")
    expect(page.locator("#messages li")).to_have_count(120)


@pytest.mark.parametrize("is_seen_gone", [True, False])
def test_a_deleted_conversation_does_not_stay(start, is_seen_gone):
    viewer = start("--capture-content")
    page, parent, viewer.expected_failure = viewer.page, Parent(), "404"
    viewer.complete("old", ASK, parent.headers, answer("secret"))
    viewer.open("old")
    expect(page.locator("#messages p")).to_have_text(["hi", "secret"])
    page.locator(".span summary").last.click()
    expect(page.locator(".attributes")).to_contain_text("secret")
    viewer.sidecar.admin("DELETE", f"/api/traces/{parent.trace_id}")
    if is_seen_gone:
        expect(page.locator("#detail")).not_to_contain_text("secret")
    viewer.complete("new", ASK, parent.headers, answer("public"))
    expect(page.locator("#messages p")).to_have_text(["hi", "public"])
    expect(page.locator("#detail")).not_to_contain_text("secret")
    expect(page.locator("#trace-note")).to_contain_text("spans are gone")


@pytest.mark.parametrize("flag", ["--data-dir", "--request-log"])
def test_kept_history_reads_the_same_under_view(start, tmp_path, flag):
    viewer = start("--capture-content", flag, str(tmp_path / "kept"))
    page = viewer.page
    act(viewer, ["9:59", "10:00"], [0, 400], "s")
    viewer.sidecar.stop()
    viewer.sidecar = View(str(tmp_path / "kept"))
    try:
        page.goto(f"{viewer.sidecar.admin_url}/#session=s")
        page.locator("#session-verdict").get_by_role("link", name="turn 2").click()
        assert figures(page) == [["1,000", "0", DASH], ["1,100", "400", "600"]]
        expect(viewer.sentence("system prompt changed")).to_be_visible()
        expect(page.locator(".span")).to_have_count(2)
        if flag == "--data-dir":
            expect(page.locator("#request-miss :is(del, ins)")).to_have_text(["9:59", "10:00"])
            expect(page.locator("#messages li")).to_have_count(5)
        else:
            expect(page.locator("#request-miss")).to_contain_text("at messages[0]")
            expect(page.locator("#conversation-note")).to_contain_text("--data-dir")
        page.close()
    finally:
        viewer.sidecar.stop()
