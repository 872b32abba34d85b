// A trace's messages, each once, when content is captured.
// docs/reference/request.md has their shape.

import { addressOf } from "./address.js";
import { byId, element, link, setCurrent, syncList } from "./dom.js";
import { counted } from "./format.js";
import { abbreviator } from "./names.js";
import { setNote } from "./note.js";
import { Pager } from "./pager.js";

/**
 * @typedef {object} Message
 * @property {string} role
 * @property {string} content
 * @property {{type: string, content?: string}[]} [parts]
 * @property {string} [reasoning]
 * @property {{id: string | null, function: {name: string, arguments: string}}[]} [tool_calls]
 * @property {string | null} [tool_call_id]
 * @property {string} [name]
 * @property {Message[]} [other_choices]
 * @property {(Message & {request_id: string})[]} [edits]
 * @property {string} [cut_off]
 * @property {string} [change]
 * @property {boolean} [truncated]
 */

/**
 * @typedef {{request_id: string, span_id: string, first_message: number, has_instructions: boolean}} Turn
 * @typedef {{messages: Message[], turns: Turn[], truncated: boolean}} Conversation
 * @typedef {{key: string, message: Message, turn: Turn, opensTurn: boolean, dropsInstructions: boolean}} Entry
 */

const PAGE_MESSAGES = 60;

const MARKS = new Map([
  ["length", "cut off at the token limit"],
  ["content_filter", "cut off by a content filter"],
  ["cancelled", "cut off: the client left"],
  ["error", "cut off by an error"],
  ["inserted", "inserted into earlier history"],
  ["replaced", "replaces the earlier instructions"],
  ["resumed", "these instructions apply again"],
  ["repeated", "sent again"],
]);

const pager = new Pager("messages", PAGE_MESSAGES);
/** @type {Conversation | null | undefined} */
let drawn;
/** @type {Entry[]} */
let entries = [];
let traceId = "";
let nameOf = abbreviator([]);
/** @type {string | undefined} */
let requestId;

/** An element whose text direction follows its first letters. @param {string} tag @param {string} text */
const withAutoDirection = (tag, text) => Object.assign(element(tag, text), { dir: "auto" });

/** @param {string | undefined} words */
const mark = (words) => words && element("span.mark", words);

/** @param {NonNullable<Message["tool_calls"]>[number]} call */
const callNode = ({ id, function: call }) =>
  element(
    "div.call",
    element("pre", `${call.name}(${call.arguments ?? ""})`),
    id && element("span.id.muted", id),
  );

/** @param {Message} message */
function bodyOf(message) {
  const calls = (message.tool_calls ?? []).map(callNode);
  const parts =
    message.parts ?? (message.content ? [{ type: "text", content: message.content }] : []);
  const said = [
    ...(message.reasoning ? [withAutoDirection("p.reasoning", message.reasoning)] : []),
    ...parts.map(({ type, content }) => {
      if (content != null) return withAutoDirection("p", content);
      const call = type === "tool_call" && calls.shift();
      return call || element("span.mark.media", `${type || "media"}, not kept`);
    }),
    ...calls,
  ];
  return [
    element(
      message.change === "resumed" ? "div.said.brief" : "div.said",
      said.length ? said : element("span.muted", "empty"),
    ),
    mark(MARKS.get(message.cut_off ?? "")),
    mark(MARKS.get(message.change ?? "")),
    message.truncated && mark("cut at --max-content-size or --max-observed-size"),
  ];
}

/** @param {Message} message */
function choicesOf(message) {
  const choices = [message, ...(message.other_choices ?? [])];
  if (choices.length === 1) return bodyOf(message);
  return choices.map((choice, i) =>
    element(
      "div.choice",
      element("span.role", `choice ${i + 1} of ${choices.length}`),
      bodyOf(choice),
    ),
  );
}

/** @param {NonNullable<Message["edits"]>} edits */
const editsOf = (edits) =>
  element(
    "details.edits",
    element("summary", `edited by the client${edits.length > 1 ? `, ${edits.length} times` : ""}`),
    edits.map((edit) =>
      element(
        "div.choice",
        element("span.role", "in ", element("span.id", nameOf(edit.request_id ?? ""))),
        bodyOf(edit),
      ),
    ),
  );

/** @param {Entry} entry */
function createMessage({ message, turn, opensTurn, dropsInstructions }) {
  const { role, name, tool_call_id: callId, edits } = message;
  const address = addressOf({ traceId, spanId: turn.span_id });
  return element(
    role === "assistant" ? "li.reply" : "li",
    opensTurn && element("div.turn", link(address, "a.id", nameOf(turn.request_id ?? ""))),
    dropsInstructions && element("div.whole", mark("with no system prompt")),
    element("bdi.role", role),
    element(
      "div",
      (name || callId) &&
        element(
          "div.answers.muted",
          "result of ",
          name && element("bdi", name),
          " ",
          element("span.id", callId),
        ),
      choicesOf(message),
      edits && editsOf(edits),
    ),
  );
}

/** The key changes with the message, so only those that change are drawn anew.
 * @param {Conversation} conversation @returns {Entry[]} */
const entriesOf = ({ messages, turns }) =>
  turns.flatMap((turn, i) =>
    messages.slice(turn.first_message, turns[i + 1]?.first_message).map((message, at) => {
      const opensTurn = at === 0 && turns.length > 1;
      const dropsInstructions =
        at === 0 && i > 0 && turns[i - 1].has_instructions && !turn.has_instructions;
      return {
        key: JSON.stringify([turn.span_id, at, opensTurn, dropsInstructions, message]),
        dropsInstructions,
        message,
        turn,
        opensTurn,
      };
    }),
  );

function draw() {
  const hasOthers = (drawn?.turns.length ?? 0) > 1;
  syncList(byId("messages"), pager.show(entries), createMessage, (node, { turn }) =>
    setCurrent(node, hasOthers && turn.span_id === requestId),
  );
}

/** @param {Conversation | null | undefined} conversation @param {Wire.About} settings */
function noteOn(conversation, settings) {
  if (conversation)
    return (
      counted(conversation.messages.length, "message") +
      (conversation.truncated ? ", cut to the size limit" : "")
    );
  if (!settings.live) return "Not kept. Messages need --capture-content and a --data-dir.";
  return settings.capture_content
    ? "This trace has no messages."
    : "Not captured. It is kept only with --capture-content.";
}

/** @param {import("./selection.js").Selection} selection @param {Wire.About} settings */
export function showConversation(selection, settings) {
  const { conversation, request, spans } = selection;
  byId("conversation").hidden = !spans.length;
  setNote(byId("conversation-note"), noteOn(conversation, settings));
  const isElsewhere = requestId !== request?.spanId || traceId !== selection.traceId || !drawn;
  if (conversation === drawn && !isElsewhere) return;
  [drawn, traceId, requestId] = [conversation, selection.traceId, request?.spanId];
  nameOf = abbreviator(conversation?.turns.map((turn) => turn.request_id) ?? []);
  entries = conversation ? entriesOf(conversation) : [];
  if (isElsewhere) pager.turnTo(entries.findLastIndex(({ turn }) => turn.span_id === requestId));
  draw();
}

export const setUpConversation = () => pager.onTurn(draw);
