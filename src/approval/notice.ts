// What is said of waiting requests away from the gate: on a desktop, in a chat, on a phone.
import { visible } from "../common/visible.js";
import { counted } from "../common/wording.js";
import { remoteName, remoteOf } from "../policy/request.js";
import type { Approval } from "./approval.js";
import { maskedTextOf } from "./held-action.js";

export interface Noticed {
  readonly approval: Approval;
  readonly mask: (text: string) => string;
  /** Its page in the console, which asks for a sign-in of its own. */
  readonly link?: string;
}

/** With these, a message stays below the 4,096 bytes that ntfy takes. */
const MOST_NAMED = 3;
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
const ACTIVE = /[<>&@#*_~`[\]\\]|:(?=\S)|(?<=[^\s./])\.(?=[\p{L}\p{N}])/gu;

function inert(text: string, maxBytes: number): string {
  const whole = visible(text.slice(0, maxBytes + 1)).replace(ACTIVE, (character) => LOOKALIKES[character] ?? "");
  const { read } = new TextEncoder().encodeInto(whole, new Uint8Array(maxBytes));
  return read < whole.length ? `${whole.slice(0, read)}…` : whole;
}

function describe({ approval: { id, action }, mask, link }: Noticed): string {
  const { principal, request, secret, rules } = action;
  const name = (text: string): string => inert(mask(text), MAX_BYTES.name);
  const remote = remoteOf(request);
  const host = secret?.remote ?? (remote && remoteName(remote));
  const rule = secret ? "" : ` (rule ${name(rules[0]?.id ?? "")})`;
  return [
    `${name(principal)} waits for ${secret ? "a secret" : "approval"}${host ? ` on ${name(host)}` : ""}${rule}:`,
    `| ${inert(secret ? mask(secret.line) : maskedTextOf(request, mask), MAX_BYTES.command)}`,
    `Request ${id}: see ${link ? `${link} or ` : ""}ptygate approvals`,
  ].join("\n");
}

/** Plain text, redacted and short. It lets nobody answer. */
export function noticeOf(requests: readonly Noticed[]): string {
  const more = requests.length - MOST_NAMED;
  const rest = more > 0 ? [`And ${counted(more, "more request")}.`] : [];
  return [...requests.slice(0, MOST_NAMED).map(describe), ...rest].join("\n\n");
}
