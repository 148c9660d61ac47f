import { resolve } from "node:path";
import { visible } from "../common/visible.js";
import { counted } from "../common/wording.js";
import { checkFile, checkLayers } from "../policy/layers/check.js";
import { PolicyError } from "../policy/layers/fault.js";
import type { PolicyInputs } from "../policy/load.js";
import { EXIT_FAILED_CHECK } from "./exit.js";
import { print, printJson } from "./output.js";

export function runCheck(inputs: PolicyInputs, file: string | undefined, { json }: { json?: boolean }): void {
  try {
    const { level, files, warnings, rules } = file ? checkFile(resolve(file), inputs) : checkLayers(inputs);
    if (json) printJson({ ok: true, faults: [], warnings, level, files });
    else {
      for (const name of files) print(`ok  ${visible(name)}`);
      for (const warning of warnings) print(`warning: ${warning}`);
      print(`The policy is valid: level ${level}, ${counted(rules.all.length, "rule")}.`);
    }
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    process.exitCode = EXIT_FAILED_CHECK;
    if (json) printJson({ ok: false, faults: error.faults, warnings: [] });
    else process.stderr.write(`${error.message}\n`);
  }
}
