import { advice, type Message, NAME } from "../../../common/advice.js";
import { type ConnectErrorKind, GateError } from "../../../common/errors.js";
import { printable } from "../../../common/text/printable.js";

type Row = readonly [pattern: RegExp, fault: ConnectErrorKind, why: string, next: Message];

/** Matched against what ssh printed before it exited. The first match wins. */
const SSH_ERRORS: readonly Row[] = [
  [
    /IDENTIFICATION HAS CHANGED|host key for .* has changed|REVOKED HOST KEY/i,
    "ssh_host_key",
    "Its host key is not the one on record, so somebody may be intercepting the connection.",
    "Tell the user. If the change is expected, they can remove the old key with `ssh-keygen -R`.",
  ],
  [
    /Host key verification failed/,
    "ssh_host_key",
    "Its host key is unknown, and was not accepted.",
    "Ask the user to connect once with ssh themselves, and to check the fingerprint.",
  ],
  [
    /please try again[\s\S]*(?:Permission denied \(|Too many auth)|Permission denied \([^)]*(?:password|keyboard-interactive)/,
    "ssh_auth",
    "The host refused the password, or the user's name.",
    advice`Check user, then open it again and have the password typed with ${NAME.secret}.`,
  ],
  [
    /Permission denied|Too many authentication failures/,
    "ssh_auth",
    "The host accepted none of the user's keys.",
    "Check user, or ask the user to add their key there or to their ssh-agent.",
  ],
  [/Connection refused/, "ssh_connect", "The connection was refused.", "Check port, and that sshd runs there."],
  [/Could not resolve/, "ssh_connect", "Its name is unknown.", "Check host, or the alias in the ssh configuration."],
  [
    /timed out|No route to host|unreachable/i,
    "ssh_connect",
    "It did not answer.",
    "Check host and port, and whether it needs a VPN or a jump host.",
  ],
];

const OTHER: Row = [
  /^/,
  "ssh_connect",
  "The connection ended before a shell had started.",
  'Try again. For a host without sh, such as a router, give shell "none".',
];

/** By the word that the remote script passed to `fail`. Without a `fault`, the request itself is invalid. */
const SCRIPT_ERRORS = new Map<string, readonly [why: string, next: Message, fault?: ConnectErrorKind]>([
  [
    "tmux",
    ["tmux is not installed there.", "Install tmux 3.2 or later there, or leave out persistent.", "missing_program"],
  ],
  ["shell", ["That shell is not installed there.", "Leave out shell."]],
  ["directory", ["The cwd cannot be entered there.", advice`Give a ${NAME.cwd} that exists on that host.`]],
  ["folder", ["No folder could be made in /tmp there.", 'Free some space there, or give shell "none".']],
  ["gone", ["Its persistent shell is no longer there.", "Open a new one."]],
  ["taken", ["A persistent terminal of that name is there.", "Leave out command to join it, or choose another name."]],
]);

const MAX_QUOTED_CHARS = 300;

export function sshFailed(host: string, printed: string, scriptError?: string): GateError {
  const what = `No terminal was opened on ${host}.`;
  const known = SCRIPT_ERRORS.get(scriptError ?? "");
  if (known) {
    const [why, next, fault] = known;
    return new GateError(fault ? "unavailable" : "invalid", { fault, what, why, next });
  }
  const [, fault, why, next] = SSH_ERRORS.find(([pattern]) => pattern.test(printed)) ?? OTHER;
  const lines = printed.trim().split(/[\r\n]+/);
  const lastLine = lines.at(-1)?.slice(-MAX_QUOTED_CHARS);
  const quoted = lastLine ? ` The last line was "${printable(lastLine)}".` : "";
  return new GateError("unavailable", { fault, what, why: why + quoted, next });
}
