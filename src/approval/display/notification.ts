// What is said of waiting requests away from the gate: on a desktop, in a chat, on a phone.

import { plural } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import { remoteName, remoteOf } from "../../policy/request.js";
import type { Approval } from "../approval.js";
import { maskedRequestText } from "../held-action.js";

export interface NotifiedRequest {
  readonly approval: Approval;
  readonly mask: (text: string) => string;
  /** Its page in the console, which asks for a sign-in of its own. */
  readonly link?: string;
}

/** With these, a message stays below the 4,096 bytes that ntfy takes. */
const MAX_LISTED = 3;
const MAX_BYTES = { command: 400, name: 120 };

/**
 * Services differ in what they read as a mention, markup or an address, and none can be told to read nothing. So each
 * character that could begin one gives way to one that looks like it.
 */
const LOOKALIKES: Readonly<Record<string, string>> = {
  "<": "‹",
  ">": "›",
  "&": "＆",
  "@": "＠",
  "#": "＃",
  "*": "∗",
  _: "ˍ",
  "~": "∼",
  "`": "ˋ",
  "[": "［",
  "]": "］",
  "\\": "⧵",
  ":": "꞉",
  ".": "․",
};
const MARKUP = /[<>&@#*_~`[\]\\]|:(?=\S)|(?<=[^\s./])\.(?=[\p{L}\p{N}])/gu;

function withoutMarkup(text: string, maxBytes: number): string {
  const whole = printable(text.slice(0, maxBytes + 1)).replace(MARKUP, (character) => LOOKALIKES[character] ?? "");
  const { read } = new TextEncoder().encodeInto(whole, new Uint8Array(maxBytes));
  return read < whole.length ? `${whole.slice(0, read)}…` : whole;
}

function describe({ approval: { id, action }, mask, link }: NotifiedRequest): string {
  const { principal, request, secret, rules } = action;
  const name = (text: string): string => withoutMarkup(mask(text), MAX_BYTES.name);
  const remote = remoteOf(request);
  const host = secret?.remote ?? (remote && remoteName(remote));
  const rule = secret ? "" : ` (rule ${name(rules[0]?.id ?? "")})`;
  return [
    `${name(principal)} waits for ${secret ? "a secret" : "approval"}${host ? ` on ${name(host)}` : ""}${rule}:`,
    `| ${withoutMarkup(secret ? mask(secret.line) : maskedRequestText(request, mask), MAX_BYTES.command)}`,
    `Request ${id}: see ${link ? `${link} or ` : ""}ptygate approvals`,
  ].join("\n");
}

/** Plain text, redacted and short. It lets nobody answer. */
export function notificationText(requests: readonly NotifiedRequest[]): string {
  const more = requests.length - MAX_LISTED;
  const rest = more > 0 ? [`And ${plural(more, "more request")}.`] : [];
  return [...requests.slice(0, MAX_LISTED).map(describe), ...rest].join("\n\n");
}
