import { existsSync, realpathSync } from "node:fs";
import { resolve } from "node:path";
import { GateError } from "../../common/errors.js";
import { type OptionalLine, printJson, printLines } from "../../common/output.js";
import { type ExplainedCommand, type Explanation, explain } from "../../policy/explain.js";
import { judge } from "../../policy/judge.js";
import { loadPolicy } from "../../policy/load/load-policy.js";
import type { PolicyInputs } from "../../policy/load/sources.js";
import type { Policy } from "../../policy/policy.js";
import type { Remote } from "../../policy/request.js";
import { parseHost } from "../../policy/ssh-host-pattern.js";
import type { Match } from "../../policy/verdict.js";
import { workspaceFacts } from "./effective-inputs.js";

/** Shows where each word ends. It is for reading, not for a shell. */
const shownWord = (word: string): string => (/^[^\s"']+$/.test(word) ? word : JSON.stringify(word));

function commandLines({ argv, wrappers, host, cwd, paths }: ExplainedCommand, workspace: string): OptionalLine[] {
  return [
    `  ${argv.map(shownWord).join(" ") || "(a redirect)"}`,
    wrappers.length > 0 && `      through ${wrappers.join(", ")}`,
    host !== undefined ? `      on ${host}` : cwd !== workspace && `      in ${cwd}`,
    ...paths.map(({ access, path, place }) => `      ${access}s ${path} (${place})`),
  ];
}

function ruleLines({ decision, id, source, span, reason, hint }: Match, command: string): OptionalLine[] {
  return [
    `  ${decision} ${id} (${source})`,
    span && `      for: ${command.slice(...span)}`,
    `      ${reason}`,
    !!hint && `      ${hint}`,
  ];
}

export function verdictLines(
  { decision, rules }: Explanation["verdict"],
  command: string,
  policy: Policy,
): OptionalLine[] {
  const isUnattended = decision === "ask" && policy.settings.approval.unattended;
  return [
    "Rules",
    ...(rules.length > 0 ? rules.flatMap((match) => ruleLines(match, command)) : ["  none match"]),
    `Verdict at level ${policy.level}: ${decision}${isUnattended ? ", which approval.unattended turns into deny" : ""}`,
  ];
}

export interface ExplainOptions {
  readonly json?: boolean;
  readonly name?: string;
  readonly host?: string;
  readonly device?: string;
}

function remoteNamedBy({ host, device }: ExplainOptions): Remote | undefined {
  if (host === undefined) {
    if (device === undefined) return undefined;
    return { kind: "serial", device: existsSync(device) ? realpathSync(device) : resolve(device) };
  }
  const remote = device === undefined ? parseHost(host) : undefined;
  if (remote) return remote;
  throw new GateError("invalid", {
    what: "Nothing was explained.",
    why: "The terminal must be on one host or one device.",
    next: "Give either --host [USER@]HOST[:PORT] or --device PATH.",
  });
}

export function runExplain(inputs: PolicyInputs, command: string, options: ExplainOptions): void {
  const policy = loadPolicy(inputs);
  const remote = remoteNamedBy(options);
  const facts = { ...workspaceFacts(inputs, policy, options.name), ...(remote && { cwd: "" }) };
  const { commands, verdict } = explain(command, facts, remote);
  const opening = remote && judge({ kind: "open", tool: "terminal_open", remote, shell: "", cwd: "", env: {} }, facts);
  const { decision, rules } = verdict;
  const { level, warnings } = policy;
  if (options.json) {
    const openVerdict = opening && { decision: opening.decision, rules: opening.rules };
    printJson({ command, level, decision, rules, commands, warnings, opening: openVerdict });
    return;
  }
  printLines([
    ...warnings.map((warning) => `warning: ${warning}`),
    opening && `Opening the terminal: ${opening.decision}`,
    ...(opening?.rules ?? []).flatMap((match) => ruleLines(match, "")),
    "Commands",
    ...commands.flatMap((parsed) => commandLines(parsed, inputs.workspace)),
    ...verdictLines(verdict, command, policy),
  ]);
}
