import { GateError } from "../../common/errors.js";
import { print, printFailure, printJson } from "../../common/output.js";
import { printable } from "../../common/text/printable.js";
import { loadLayers } from "../../policy/load/load-policy.js";
import type { PolicyInputs } from "../../policy/load/sources.js";
import { projectFolderOf } from "../../policy/load/sources.js";
import type { Statement } from "../../policy/load/statement.js";
import { recordTrusted } from "../../policy/load/trust-store.js";
import { restricts } from "../../policy/merge/tightening.js";
import { assertHuman } from "../daemon/human-client.js";
import { isConfirmed } from "../keyboard.js";
import { printStatements } from "./run-show.js";

const NOT_CONDITIONS = ["id", "decision", "reason", "hint", "match", "no_match"];

/** The agent may have written an allow rule's name and reason, so the human is shown its conditions. */
function printAllowRules(statements: readonly Statement[]): void {
  for (const statement of statements) {
    if (statement.kind !== "rule") continue;
    const conditions = Object.entries(statement.definition).filter(([key]) => !NOT_CONDITIONS.includes(key));
    print(printable(`Rule ${statement.definition.id} allows ${JSON.stringify(Object.fromEntries(conditions))}`));
  }
}

export async function runTrust(inputs: PolicyInputs, { json, yes }: { json?: boolean; yes?: boolean }): Promise<void> {
  await assertHuman(inputs);
  const { policy, project } = loadLayers(inputs);
  const { statements, removed, digest } = project;
  const directory = projectFolderOf(inputs.workspace);
  if (statements.length + removed.length === 0 && !policy.files.some((file) => file.startsWith(`${directory}/`))) {
    throw new GateError("not_found", {
      what: `There is no project layer in ${directory}.`,
      next: "Pass --workspace with the path of your project, or start one with `ptygate policy init --project`.",
    });
  }
  const restrictions = statements.filter(restricts);
  const tightenings = restrictions.filter(({ kind }) => kind !== "setting");
  const loosenings = statements.filter((statement) => statement.kind === "setting" || !restricts(statement));
  if (!json) {
    printStatements("Restrictions, which apply with or without trust", tightenings);
    const onService = "This host's service takes these only where they tighten, with or without trust";
    printStatements(inputs.tightensOnly ? onService : "Trust accepts", loosenings);
    if (!inputs.tightensOnly) printAllowRules(loosenings);
    printStatements("Trust drops these removed restrictions", removed);
  }
  if (!yes && !json && !(await isConfirmed("Trust it?"))) return printFailure("Nothing was trusted.");
  // The digest is of what was shown, so an edit made while the human was reading is not trusted.
  recordTrusted(inputs, digest, restrictions);
  const { warnings } = loadLayers(inputs).policy;
  if (json)
    return printJson({ workspace: inputs.workspace, digest, accepted: statements, released: removed, warnings });
  for (const warning of warnings) print(`warning: ${warning}`);
  print(printable(`Trusted ${directory} as it stands. Any edit to it needs trust again.`));
}
