import { existsSync, mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { clientFindings } from "../../../src/cli/doctor/client-findings.js";
import { removeEmptyFolders, updateClientFiles } from "../../../src/cli/setup/client-file.js";
import { CLIENTS, contextOf, siteOf } from "../../../src/cli/setup/client-setup.js";
import { ConfigDocument } from "../../../src/cli/setup/edits/config-document.js";
import { guessRecord, planRemove, planWrite } from "../../../src/cli/setup/setup-plan.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";

export const windows = (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`;

/** A project in a home of its own, set up without the CLI. Paths are relative to the project, and `..` is home. */
export function clientFiles(name, files = {}, variables = {}) {
  const home = scratchFolder();
  const project = join(home, "project");
  mkdirSync(project);
  writeFiles(project, files);
  const env = { HOME: home, ...variables };
  const client = CLIENTS[name];
  const entry = () => client.entries(siteOf(project, env)).own;
  const text = (path) => (existsSync(join(project, path)) ? readFileSync(join(project, path), "utf8") : undefined);
  let record;
  return {
    env,
    project,
    text,
    value: (path) => new ConfigDocument(path, text(path)).value,
    edit: (path, change) => writeFiles(project, { [path]: change(text(path)) }),
    all: () =>
      readdirSync(home, { recursive: true })
        .sort()
        .map((path) => [path, statSync(join(home, path)).isFile() && text(`../${path}`)]),
    /** Gives the number of files that changed. */
    write(...given) {
      const plan = planWrite(client, contextOf(client, siteOf(project, env), given, entry()), record);
      updateClientFiles(plan.updates, () => {});
      if (plan.updates.length > 0) record = JSON.parse(JSON.stringify(plan.record));
      return plan.updates.length;
    },
    loseRecord() {
      record = undefined;
    },
    remove() {
      const known = record ?? guessRecord(client, siteOf(project, env), entry());
      if (known) updateClientFiles(planRemove(entry(), known), () => removeEmptyFolders(known.folders));
      record = undefined;
    },
    findings: () => clientFindings(project, env).map(({ status, detail }) => `${status}: ${detail}`),
  };
}
