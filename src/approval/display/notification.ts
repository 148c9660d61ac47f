// The text of desktop, chat and phone notifications about pending requests.

import { plural } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import { isAccessRequest, remoteName, remoteOf } from "../../policy/request.js";
import { programName } from "../access-text.js";
import type { ApprovalRequest } from "../approval-request.js";
import { maskedRequestText } from "../held-action.js";

export interface NotifiedRequest {
  readonly approval: ApprovalRequest;
  readonly mask: (text: string) => string;
  /** The request's page in the console, which requires its own sign-in. */
  readonly link?: string;
}

/** These limits keep a message below ntfy's maximum of 4,096 bytes. */
const MAX_LISTED = 3;
const MAX_BYTES = { command: 400, origin: 200, name: 120 };

/**
 * Services differ in what they parse as a mention, markup or a URL, and none has a way to turn parsing off. So each
 * character that could start one is replaced with a lookalike.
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
  const escaped = printable(text.slice(0, maxBytes + 1)).replace(MARKUP, (character) => LOOKALIKES[character] ?? "");
  const { read } = new TextEncoder().encodeInto(escaped, new Uint8Array(maxBytes));
  return read < escaped.length ? `${escaped.slice(0, read)}…` : escaped;
}

function describe({ approval: { id, action }, mask, link }: NotifiedRequest): string {
  const { principal, request, secret, rules, withheld, origin } = action;
  const subject = secret?.line ?? (withheld && `change ${withheld.map(({ path }) => path).join(", ")}`);
  const name = (text: string): string => withoutMarkup(mask(text), MAX_BYTES.name);
  const remote = remoteOf(request);
  const host = secret?.remote ?? (remote && remoteName(remote));
  const rule = secret ? "" : ` (rule ${name(rules[0]?.id ?? "")})`;
  const asker = isAccessRequest(request) && `by ${programName(request)}${origin ? `, for: ${origin.command}` : ""}`;
  return [
    `${name(principal)} waits for ${secret ? "a secret" : "approval"}${host ? ` on ${name(host)}` : ""}${rule}:`,
    `| ${withoutMarkup(subject === undefined ? maskedRequestText(request, mask) : mask(subject), MAX_BYTES.command)}`,
    ...(asker ? [`| ${withoutMarkup(mask(asker), MAX_BYTES.origin)}`] : []),
    `Request ${id}: see ${link ? `${link} or ` : ""}ptygate approvals`,
  ].join("\n");
}

/** Short, redacted plain text. It contains nothing with which a request could be answered. */
export function notificationText(requests: readonly NotifiedRequest[]): string {
  const more = requests.length - MAX_LISTED;
  const rest = more > 0 ? [`And ${plural(more, "more request")}.`] : [];
  return [...requests.slice(0, MAX_LISTED).map(describe), ...rest].join("\n\n");
}
