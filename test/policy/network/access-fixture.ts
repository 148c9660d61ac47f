import { workspaceFacts } from "../../../src/cli/policy/effective-inputs.js";
import { judge } from "../../../src/policy/judge.js";

/** A rule as an entry of `rule = [...]`, named after its decision. */
export const rules = (...entries) =>
  `rule = [${entries.map(([decision, conditions]) => `{ id = "my.${decision}", decision = "${decision}", reason = "r", ${conditions} }`)}]\n`;

export function destination(text) {
  const [, host, port] = /^\[?(.*?)\]?:(\d+)$/.exec(text);
  return { host, port: Number(port) };
}

export const startedAs = (line, file = line.split(" ")[0]) => ({
  file: file.includes("/") ? file : `/usr/bin/${file}`,
  argv: line.split(" "),
});

const ASKER = { tool: "terminal_run", ...startedAs("curl") };

export const connection = (text, more) => ({ kind: "connect", ...ASKER, ...destination(text), ...more });
export const credential = (use, more) => ({ kind: "credential", ...ASKER, use, ...more });

/** Only judges. Nothing is resolved or dialled. */
export const verdictOf = ({ inputs, load }, request, facts) =>
  judge(request, { ...workspaceFacts(inputs, load()), ...facts });

/** "allow", or the decision and the id of the match that stops it. */
export function outcomeOf(site, request, facts) {
  const verdict = verdictOf(site, request, facts);
  return verdict.decision === "allow" ? "allow" : `${verdict.decision} ${verdict.rules[0].id}`;
}
