import { lstatSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { GateError, messageOf } from "../../common/errors.js";
import { locationsOf } from "../../common/locations.js";
import { print } from "../../common/output.js";
import { PACKAGE_ROOT } from "../../common/package-info.js";
import { printable } from "../../common/text/printable.js";
import type { PolicyInputs } from "../../policy/load/sources.js";
import { MAIN_FILES, projectFolderOf } from "../../policy/load/sources.js";

function starter({ level }: PolicyInputs, project: boolean | undefined): string {
  const example = readFileSync(join(PACKAGE_ROOT, "policies/examples/starter.toml"), "utf8");
  const text = level ? example.replace(/^# level = .*/m, `level = "${level}"`) : example;
  // A project's file goes to other machines, where this path would mean nothing.
  return project ? text : `#:schema ${pathToFileURL(join(PACKAGE_ROOT, "policies/policy.schema.json"))}\n${text}`;
}

export function runInit(inputs: PolicyInputs, { project }: { project?: boolean }): void {
  const directory = project ? projectFolderOf(inputs.workspace) : locationsOf(inputs.env).config;
  const file = join(directory, MAIN_FILES[0]);
  try {
    mkdirSync(directory, { recursive: true, mode: project ? 0o777 : 0o700 });
    const taken = MAIN_FILES.find((name) => lstatSync(join(directory, name), { throwIfNoEntry: false }));
    if (taken) throw new Error(`${taken} is there already`);
    writeFileSync(file, starter(inputs, project), { flag: "wx" });
  } catch (error) {
    throw new GateError("invalid", {
      what: `Nothing was written to ${directory}: ${messageOf(error)}.`,
      next: "Edit the policy that you have, or clear the way for a new one.",
    });
  }
  print(printable(`Wrote ${file}. Edit it, then run \`ptygate policy check\`.`));
}
