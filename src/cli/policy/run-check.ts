import { resolve } from "node:path";
import { EXIT_FAILED_CHECK } from "../../common/exit-codes.js";
import { print, printJson } from "../../common/output.js";
import { plural } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import { checkFile, checkLayers } from "../../policy/load/check-policy.js";
import { PolicyError } from "../../policy/load/diagnostics.js";
import type { PolicyInputs } from "../../policy/load/sources.js";

export function runCheck(inputs: PolicyInputs, file: string | undefined, { json }: { json?: boolean }): void {
  try {
    const { level, files, warnings, rules } = file ? checkFile(resolve(file), inputs) : checkLayers(inputs);
    if (json) printJson({ ok: true, faults: [], warnings, level, files });
    else {
      for (const name of files) print(`ok  ${printable(name)}`);
      for (const warning of warnings) print(`warning: ${warning}`);
      print(`The policy is valid: level ${level}, ${plural(rules.all.length, "rule")}.`);
    }
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    process.exitCode = EXIT_FAILED_CHECK;
    if (json) printJson({ ok: false, faults: error.diagnostics, warnings: [] });
    else process.stderr.write(`${error.message}\n`);
  }
}
