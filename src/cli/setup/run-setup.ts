import { realpathSync } from "node:fs";
import { relative } from "node:path";
import { sha256 } from "../../common/digests.js";
import { GateError, messageOf, systemCodeOf } from "../../common/errors.js";
import { print, printLines, printStderr } from "../../common/output.js";
import { realFolderOf } from "../../gateway/undo/workspace-path.js";
import { toolsetNamed } from "../../mcp/toolsets/toolset-named.js";
import { type ClientFlags, isRootOrHome, workspaceOf } from "../client-flags.js";
import { assertHuman, callDaemon, connectIfDaemonRuns } from "../daemon/human-client.js";
import { type FileUpdate, removeEmptyFolders, updateClientFiles } from "./client-file.js";
import type { ClientName } from "./client-names.js";
import { CLIENTS, contextOf, hasEntryAt, obstaclesOf, siteOf } from "./client-setup.js";
import type { McpClient } from "./clients/mcp-client.js";
import { startsWith } from "./edits/text-editor.js";
import { withSettings } from "./file-changes.js";
import { maskedDiff } from "./masked-diff.js";
import { argumentsFromFlags, MAIN, serverEntry } from "./server-entry.js";
import type { Setting } from "./setting.js";
import { guessRecord, planRemove, planWrite } from "./setup-plan.js";
import { readRecord, saveRecord } from "./setup-record.js";

export interface SetupAction {
  readonly write?: boolean;
  readonly remove?: boolean;
}

function assertLiteral({ title, variable }: McpClient, given: readonly string[]): void {
  const { command, args, env = {} } = serverEntry(given);
  const word = [command, ...args, ...Object.values(env)].find((one) => variable?.test(one));
  if (word === undefined) return;
  throw new GateError("invalid", {
    what: `${title} would take part of "${word}" for a variable.`,
    next: `Use a name or a path without ${word.match(variable ?? "")?.[0]} in it.`,
  });
}

/** The server's entry is alone on stdout, so that it can be sent to a file. */
function printSettings(client: McpClient, project: string, given: readonly string[]): void {
  const { own } = client.entries(siteOf(project));
  const settings = client.settings(contextOf(client, { ...siteOf(project), read: () => undefined }, given, own));
  const isInEntry = ({ file, path }: Setting): boolean => file === own.file && startsWith(path, own.path);
  const textOf = (file: string, some: Setting[]): string => withSettings(file, undefined, some).text.trimEnd();
  const where = (file: string): string => (client.isGlobal ? file : `${relative(project, file)} in your project`);
  printStderr(`Put this in ${where(own.file)}, or add --write to have it all done.`, "");
  print(textOf(own.file, settings.filter(isInEntry)));
  const others = settings.filter((setting) => !isInEntry(setting));
  printStderr("", `${client.title}'s own shell goes around the gate. These are the rest of the settings.`);
  for (const file of new Set(others.map(({ file }) => file))) {
    const inFile = others.filter((setting) => setting.file === file);
    printStderr("", `In ${where(file)}:`, ...textOf(file, inFile).split("\n"));
  }
  printStderr("", client.note);
}

/** The guard on files that run later could otherwise take these edits for a busy agent's, and put the files back. */
async function announce(updates: readonly FileUpdate[]): Promise<void> {
  const daemon = await connectIfDaemonRuns();
  const edits = updates.map(({ file, after }) => ({
    path: realFolderOf(file),
    sha256: after === undefined ? undefined : sha256(after),
  }));
  // A daemon of an earlier release does not know the command, and has no such guard.
  if (daemon) await callDaemon(daemon, { op: "announce-edits", edits }).catch(() => undefined);
}

async function commit(updates: readonly FileUpdate[], finish: () => void): Promise<void> {
  const diffs = updates.map(maskedDiff);
  await announce(updates);
  updateClientFiles(updates, finish);
  for (const diff of diffs) print(`${diff}\n`);
  for (const { file, after } of updates)
    printLines([after === undefined ? `Deleted ${file}.` : `Wrote ${realpathSync(file)}.`]);
}

async function write(client: McpClient, project: string, given: readonly string[]): Promise<void> {
  const site = siteOf(project);
  const { own } = client.entries(site);
  const { updates, record } = planWrite(client, contextOf(client, site, given, own), readRecord(own.file));
  if (updates.length > 0) await commit(updates, () => saveRecord(own.file, record));
  print(updates.length > 0 ? `Restart ${client.title}.` : `${client.title} is set up already.`);
  const obstacles = obstaclesOf(client, contextOf(client, siteOf(project), [], own));
  printStderr("", ...obstacles.map((obstacle) => `Warning: ${obstacle}`), client.note);
}

async function remove(client: McpClient, project: string): Promise<void> {
  const site = siteOf(project);
  const { own } = client.entries(site);
  const saved = readRecord(own.file);
  const record = saved ?? guessRecord(client, site, own);
  const updates = record ? planRemove(own, record) : [];
  await commit(updates, () => saveRecord(own.file, undefined));
  removeEmptyFolders(record?.folders ?? []);
  printLines([updates.length > 0 ? `Restart ${client.title}.` : `There is nothing to remove from ${own.file}.`]);
  if (hasEntryAt(siteOf(project), own))
    printStderr("", "The entry for ptygate that was there before stays. To delete it too, run this again.");
  else if (record && !saved)
    printStderr("", `There was no record of what ${client.title}'s files held before. Check its shell's settings.`);
}

export async function runSetup(name: ClientName, flags: ClientFlags, action: SetupAction): Promise<void> {
  const client = CLIENTS[name];
  const project = workspaceOf(flags);
  toolsetNamed(flags.toolset);
  const given = argumentsFromFlags(flags);
  if (!action.remove) assertLiteral(client, given);
  if (action.write || action.remove) {
    await assertHuman({ env: process.env });
    // There, a project's files are the user's, and the shell would go in all projects.
    if (!client.isGlobal && flags.workspace === undefined && isRootOrHome(project)) {
      throw new GateError("invalid", {
        what: `Nothing was written: ${client.title}'s entry belongs in a project, and this is ${project}.`,
        next: "Run it in your project, or pass --workspace with its path.",
      });
    }
  }
  try {
    if (action.remove) await remove(client, project);
    else await (action.write ? write : printSettings)(client, project, given);
  } catch (error) {
    const isAboutFile = error instanceof GateError ? error.code === "bad_config" : systemCodeOf(error);
    if (!isAboutFile) throw error;
    throw new GateError("bad_config", { what: "Nothing was written.", next: messageOf(error).trim() });
  }
  if (!action.remove && MAIN.includes("/_npx/")) {
    printStderr("", "This ptygate is in npx's cache, which may be emptied. Install it, and set the client up again.");
  }
}
