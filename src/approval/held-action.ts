import { digestOf } from "../common/digests.js";
import { type Request, remoteName, upstreamOf } from "../policy/request.js";
import { isSecretName } from "../policy/upstream/upstream-secrets.js";
import type { Match } from "../policy/verdict.js";
import { shellTextOf } from "../shell/shell-text.js";
import type { Placement } from "./placement.js";

/** Where a password would go. */
export interface SecretPrompt {
  /** The prompt, and what came before it. */
  readonly line: string;
  readonly last_lines: string;
  /** Echo was seen to be off. Otherwise there is only the text, which any program can print. */
  readonly verified: boolean;
  /** The host or device, if it leaves this machine. */
  readonly remote?: string;
  readonly programs: readonly { readonly command: string; readonly file?: string }[];
  readonly warnings: readonly string[];
}

/** A call that the policy asks about, with everything that an answer to it is bound to. */
export interface HeldAction {
  readonly principal: string;
  readonly workspace: string;
  readonly terminal?: { readonly id: string; readonly name: string };
  readonly cwd: string;
  readonly request: Request;
  /** The call's other arguments. */
  readonly details?: Readonly<Record<string, unknown>>;
  readonly policyHash: string;
  /** The matches that ask. */
  readonly rules: readonly Match[];
  readonly placement: Placement;
  /** It asks for a password, and not for a yes. */
  readonly secret?: SecretPrompt;
  /** For a held program: what the agent typed, and the processes above it, nearest first. */
  readonly origin?: { readonly command: string; readonly parents: readonly string[] };
}

/** Paths count, so that a glob or a symlink that now leads elsewhere is a new question. */
export const matchKey = (match: Match): string => JSON.stringify([match.id, match.paths ?? []]);

/** Equal for the same action, by the same principal in the same directory, stopped for the same reasons, to run in the same way. */
export function actionDigest({ principal, workspace, cwd, request, details, rules, placement }: HeldAction): string {
  return digestOf([principal, workspace, cwd, request, details, rules.map(matchKey).sort(), placement]);
}

/** Also equal in terminal and policy: all that one approval is bound to. */
export const bindingDigest = (action: HeldAction): string =>
  digestOf([actionDigest(action), action.terminal?.id, action.policyHash]);

/** The text that a match's span points into. */
export function requestText(request: Request): string {
  if (request.kind === "run") return request.command;
  if (request.kind === "exec") return shellTextOf(request.argv);
  if (request.kind === "open") return request.command ?? (request.remote ? remoteName(request.remote) : request.shell);
  return request.kind === "input" ? request.submitted || request.typed : request.tool;
}

type MaskText = (text: string) => string;

/** Some secrets are known only by the argument before them, so no word may show that the masked line does not. */
export function maskedArguments(argv: readonly string[], mask: MaskText): string[] {
  const line = argv.join(" ");
  const masked = mask(line);
  if (masked === line) return [...argv];
  const showing = new Set(masked.split(/\s+/));
  return argv.map((argument) => mask(argument).replace(/\S+/g, (word) => (showing.has(word) ? word : "[REDACTED]")));
}

/** Arguments are masked before they are quoted, which would change a secret's spelling. */
export function maskedRequestText(request: Request, mask: MaskText): string {
  if (request.kind === "exec") return shellTextOf(maskedArguments(request.argv, mask));
  const upstream = upstreamOf(request);
  return upstream
    ? `${request.tool} ${JSON.stringify(upstream.arguments, maskingReplacer(mask))}`
    : mask(requestText(request));
}

/** What was done is worth keeping, and a second copy of every file that was written is not. */
const MAX_KEPT_CHARS = 16_384;

/** For JSON.stringify of an upstream tool's arguments. No pattern tells a password from a word, but its name does. */
export const maskingReplacer =
  (mask: MaskText) =>
  (key: string, value: unknown): unknown => {
    if (typeof value !== "string") return value;
    if (isSecretName(key) && !/^key$/i.test(key)) return "[REDACTED]";
    const masked = mask(value);
    const more = masked.length - MAX_KEPT_CHARS;
    return more > 0 ? `${masked.slice(0, MAX_KEPT_CHARS)}… (${more} more characters)` : masked;
  };

/** How many different people must approve it, where the policy asks for `floor`. A secret has one supplier. */
export const quorumOf = ({ rules, secret }: HeldAction, floor: number): number =>
  secret ? 1 : Math.max(floor, ...rules.map(({ quorum = 1 }) => quorum));

/** What is unknown until the command runs could be anything next time. */
export const isGrantable = (action: HeldAction): boolean => !action.rules.some((match) => match.unsettled);
