import { statSync } from "node:fs";
import { GateError } from "../../common/errors.js";
import { print, printJson } from "../../common/output.js";
import { ellipsize, plural } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import { loadPolicy } from "../../policy/load/load-policy.js";
import type { PolicyInputs } from "../../policy/load/sources.js";
import type { Decision } from "../../policy/verdict.js";
import { createRedactor } from "../../redact/redactor.js";
import { locationsForInputs } from "./effective-inputs.js";
import { type Rejudged, rejudgeHistory, rejudgeLog } from "./rejudge.js";

const HISTORY_MAX_BYTES = 64_000_000;
const SHOWN_CHARS = 200;

interface Change {
  readonly command: string;
  readonly before: Decision;
  readonly after: Decision;
  readonly rules: readonly string[];
  count: number;
}

function rejudgeSource(source: string, inputs: PolicyInputs): AsyncIterable<Rejudged> | Iterable<Rejudged> {
  const stats = statSync(source, { throwIfNoEntry: false });
  if (stats?.isDirectory() || source.endsWith(".jsonl")) return rejudgeLog(source, inputs);
  if (stats?.isFile() && stats.size <= HISTORY_MAX_BYTES) return rejudgeHistory(source, inputs);
  throw new GateError("not_found", {
    what: `There is nothing to replay at ${source}.`,
    next: `Name an audit log (a .jsonl file or its folder), or a history file of up to ${HISTORY_MAX_BYTES / 1e6} MB.`,
  });
}

const isRoot = (): boolean => process.geteuid?.() === 0;

function ownLog(inputs: PolicyInputs): string {
  if (!inputs.tightensOnly || isRoot()) return locationsForInputs(inputs).audit;
  throw new GateError("not_found", {
    what: "Your records are in the service's log, which only root can open.",
    next: "Make a copy with `ptygate audit export > log.jsonl`, and name that.",
  });
}

export async function runSimulate(
  given: PolicyInputs,
  source: string | undefined,
  { json }: { json?: boolean },
): Promise<void> {
  // Root's proposal is for the system policy, which may also loosen.
  const inputs = isRoot() ? { ...given, tightensOnly: false } : given;
  // A bad proposal is reported even if there is nothing to judge.
  const { warnings } = loadPolicy(inputs);
  const redactor = createRedactor([]);
  const found = new Map<string, Change>();
  let total = 0;
  for await (const { command, before, after, times = 1 } of rejudgeSource(source ?? ownLog(given), inputs)) {
    total += times;
    if (before.decision === after.decision) continue;
    const key = `${before.decision} ${after.decision} ${command}`;
    const { rules } = after.decision === "allow" ? before : after;
    const change = found.get(key) ?? {
      command: redactor.mask(command),
      before: before.decision,
      after: after.decision,
      rules,
      count: 0,
    };
    change.count += times;
    found.set(key, change);
  }
  const changes = [...found.values()].sort((a, b) => b.count - a.count);
  const changed = changes.reduce((sum, { count }) => sum + count, 0);
  if (json) return printJson({ total, changed, changes, warnings });
  for (const warning of warnings) print(`warning: ${warning}`);
  for (const { command, before, after, rules, count } of changes) {
    const transition = `${before} -> ${after}`.padEnd("allow -> allow".length);
    const times = `${count}x`.padStart(5);
    print(printable(`${transition} ${times}  ${ellipsize(command, SHOWN_CHARS)}  (${rules.join(", ")})`));
  }
  print(`${changed} of ${plural(total, "verdict")} would change.`);
}
