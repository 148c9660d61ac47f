import { visible } from "../common/visible.js";
import { type ExplainedCommand, explain } from "../policy/explain.js";
import { loadPolicy, type PolicyInputs } from "../policy/load.js";
import type { Match } from "../policy/verdict.js";
import { print, printJson } from "./output.js";
import { factsOf } from "./policy-facts.js";

/** Shows where each word ends. It is for reading, not for a shell. */
const shownWord = (word: string): string => (/^[^\s"']+$/.test(word) ? word : JSON.stringify(word));

function commandLines({ argv, wrappers, host, cwd, paths }: ExplainedCommand, workspace: string): string[] {
  return [
    `  ${argv.map(shownWord).join(" ") || "(a redirect)"}`,
    ...(wrappers.length > 0 ? [`      through ${wrappers.join(", ")}`] : []),
    ...(host !== undefined ? [`      on ${host}`] : cwd === workspace ? [] : [`      in ${cwd}`]),
    ...paths.map(({ access, path, place }) => `      ${access}s ${path} (${place})`),
  ];
}

function ruleLines({ decision, id, source, span, reason, hint }: Match, command: string): string[] {
  return [
    `  ${decision} ${id} (${source})`,
    ...(span ? [`      for: ${command.slice(...span)}`] : []),
    `      ${reason}`,
    ...(hint ? [`      ${hint}`] : []),
  ];
}

export function runExplain(inputs: PolicyInputs, command: string, options: { json?: boolean; name?: string }): void {
  const policy = loadPolicy(inputs);
  const { commands, verdict } = explain(command, factsOf(inputs, policy, options.name));
  const { decision, rules } = verdict;
  const { level, warnings } = policy;
  const isUnattended = decision === "ask" && policy.settings.approval.unattended;
  const lines = [
    ...warnings.map((warning) => `warning: ${warning}`),
    "Commands",
    ...commands.flatMap((parsed) => commandLines(parsed, inputs.workspace)),
    "Rules",
    ...(rules.length > 0 ? rules.flatMap((match) => ruleLines(match, command)) : ["  none match"]),
    `Verdict at level ${level}: ${decision}${isUnattended ? ", which approval.unattended turns into deny" : ""}`,
  ];
  if (options.json) printJson({ command, level, decision, rules, commands, warnings });
  else print(lines.map(visible).join("\n"));
}
