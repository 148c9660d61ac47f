import { digestOf } from "../common/digests.js";
import { isAccessRequest, type PolicyRequest, remoteName, upstreamOf } from "../policy/request.js";
import { isSecretName } from "../policy/upstream/upstream-secrets.js";
import type { Match } from "../policy/verdict.js";
import { shellTextOf } from "../shell/shell-text.js";
import { accessText } from "./access-text.js";
import type { Placement } from "./placement.js";

/** A password prompt, and who would receive the password. */
export interface SecretPrompt {
  /** The prompt. `last_lines` is the output before it. */
  readonly line: string;
  readonly last_lines: string;
  /** Terminal echo was off. Otherwise the only evidence is the prompt's text, which any program can print. */
  readonly verified: boolean;
  /** The host or device, if the password leaves this machine. */
  readonly remote?: string;
  readonly programs: readonly { readonly command: string; readonly file?: string }[];
  readonly warnings: readonly string[];
}

/** One file of a change that was taken out of the workspace, since something would run it later. */
export interface WithheldFile {
  /** From the workspace. */
  readonly path: string;
  /** Who would run it. */
  readonly by: string;
  /** Redacted. */
  readonly diff: string;
  /** Something in `diff` is masked. */
  readonly redacted: boolean;
  /** Where the withheld content is kept. */
  readonly copy?: string;
}

/** A call that needs approval, with everything that the answer is bound to. */
export interface HeldAction {
  readonly principal: string;
  readonly workspace: string;
  readonly terminal?: { readonly id: string; readonly name: string };
  readonly cwd: string;
  readonly request: PolicyRequest;
  /** The call's other arguments. */
  readonly details?: Readonly<Record<string, unknown>>;
  readonly policyHash: string;
  /** The matched rules whose decision is "ask". */
  readonly rules: readonly Match[];
  readonly placement: Placement;
  /** Set if the request is for a password rather than an approval. */
  readonly secret?: SecretPrompt;
  /** Set if the request is for a change to files. `details` binds it to their content. */
  readonly withheld?: readonly WithheldFile[];
  /** For a program's request: the command that the agent typed, and the ancestor processes, nearest first. */
  readonly origin?: { readonly command: string; readonly parents: readonly string[] };
}

/** Includes the paths, so that a glob or symlink that resolves differently needs a new approval. */
export const matchKey = (match: Match): string => JSON.stringify([match.id, match.paths ?? []]);

/** Identifies an action by its principal, directory, request, matched rules and placement. */
export function actionDigest({ principal, workspace, cwd, request, details, rules, placement }: HeldAction): string {
  // The network gate only takes rights away, so a grant holds whether or not it was given under one.
  const enforcement = placement.enforcement.filter((stage) => stage !== "network" && stage !== "tcp");
  return digestOf([
    principal,
    workspace,
    cwd,
    request,
    details,
    rules.map(matchKey).sort(),
    { ...placement, enforcement },
  ]);
}

/** `actionDigest` plus the terminal and the policy: everything that one approval is bound to. */
export const bindingDigest = (action: HeldAction): string =>
  digestOf([actionDigest(action), action.terminal?.id, action.policyHash]);

/** For a command, the text that a match's span points into. */
export function requestText(request: PolicyRequest): string {
  if (isAccessRequest(request)) return accessText(request);
  if (request.kind === "run") return request.command;
  if (request.kind === "exec") return shellTextOf(request.argv);
  if (request.kind === "open") return request.command ?? (request.remote ? remoteName(request.remote) : request.shell);
  return request.kind === "input" ? request.submitted || request.typed : request.tool;
}

export type MaskText = (text: string) => string;

/** Some secrets are recognised by the preceding argument, so a word stays only if the masked line has it too. */
export function maskedArguments(argv: readonly string[], mask: MaskText): string[] {
  const line = argv.join(" ");
  const masked = mask(line);
  if (masked === line) return [...argv];
  const unmaskedWords = new Set(masked.split(/\s+/));
  return argv.map((argument) =>
    mask(argument).replace(/\S+/g, (word) => (unmaskedWords.has(word) ? word : "[REDACTED]")),
  );
}

/** Arguments are masked before they are quoted, since quoting would change a secret's text. */
export function maskedRequestText(request: PolicyRequest, mask: MaskText): string {
  if (request.kind === "exec") return shellTextOf(maskedArguments(request.argv, mask));
  const upstream = upstreamOf(request);
  return upstream
    ? `${request.tool} ${JSON.stringify(upstream.arguments, maskingReplacer(mask))}`
    : mask(requestText(request));
}

/** Long enough to record what was done, without storing a copy of every file that was written. */
const MAX_RECORDED_CHARS = 16_384;

/** A JSON.stringify replacer for an upstream tool's arguments. A password has no pattern, so it is found by its key. */
export const maskingReplacer =
  (mask: MaskText) =>
  (key: string, value: unknown): unknown => {
    if (typeof value !== "string") return value;
    if (isSecretName(key) && !/^key$/i.test(key)) return "[REDACTED]";
    const masked = mask(value);
    const more = masked.length - MAX_RECORDED_CHARS;
    return more > 0 ? `${masked.slice(0, MAX_RECORDED_CHARS)}… (${more} more characters)` : masked;
  };

/** How many different people must approve; `floor` is the policy's minimum. A secret is supplied by one person. */
export const quorumOf = ({ rules, secret }: Pick<HeldAction, "rules" | "secret">, floor: number): number =>
  secret ? 1 : Math.max(floor, ...rules.map(({ quorum = 1 }) => quorum));
