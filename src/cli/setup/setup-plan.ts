// What `--write` and `--remove` will do to each file. Nothing is written here.
import { lstatSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { type FileUpdate, missingFolders, readClientFile } from "./client-file.js";
import { contextOf } from "./client-setup.js";
import { type McpClient, SERVER, type SetupContext, type Site } from "./clients/mcp-client.js";
import { ConfigDocument, valueAt } from "./edits/config-document.js";
import { type Path, startsWith } from "./edits/text-editor.js";
import { containersOf, withoutSettings, withSettings } from "./file-changes.js";
import { argumentsFromEntry } from "./server-entry.js";
import { isWritten, type Location } from "./setting.js";
import type { SetupRecord } from "./setup-record.js";

const entryIn = (file: string, entry: Location): Path | undefined => (file === entry.file ? entry.path : undefined);

const isChange = ({ before, after }: FileUpdate): boolean => before !== after;

/** Whether the file has an entry. Throws if that starts something else, which is not ours to change. */
function hasOwnEntry({ file, path }: Location): boolean {
  const document = new ConfigDocument(file, readClientFile(file) ?? "");
  document.assertTables([...path, "command"]);
  const entry = valueAt(document.value, ...path);
  if (entry === undefined || argumentsFromEntry(entry)) return entry !== undefined;
  const conflict = `A server named ${SERVER} is there, and is started in another way. Rename or remove it.`;
  throw document.errorAt(path, conflict);
}

export function planWrite(
  client: McpClient,
  context: SetupContext,
  earlier: SetupRecord | undefined,
): { updates: FileUpdate[]; record: SetupRecord } {
  hasOwnEntry(context.entry);
  const settings = client.settings(context);
  const files = [...new Set([...settings, ...(earlier?.files ?? [])].map(({ file }) => file))];
  const results = files.map((file) => {
    const before = readClientFile(file);
    const wanted = settings.filter((setting) => setting.file === file);
    const old = earlier?.files.find((record) => record.file === file);
    if (old && wanted.length === 0) return { file, before, after: before && withoutSettings(before, old) };
    const { text, record } = withSettings(file, before, wanted, old, entryIn(file, context.entry));
    return { file, before, after: text, record };
  });
  const updates = results.filter(isChange);
  const folders = [...(earlier?.folders ?? []), ...updates.flatMap(({ file }) => missingFolders(file))];
  const records = results.flatMap(({ record }) => (record?.changes.length ? [record] : []));
  return { updates, record: { files: records, folders: [...new Set(folders)] } };
}

export const planRemove = (entry: Location, record: SetupRecord): FileUpdate[] =>
  record.files
    .map((one) => {
      const before = readClientFile(one.file);
      return { file: one.file, before, after: before && withoutSettings(before, one, entryIn(one.file, entry)) };
    })
    .filter(isChange);

/** For an entry with no record: one that an earlier release wrote, or that came with the project. */
export function guessRecord(client: McpClient, site: Site, entry: Location): SetupRecord | undefined {
  if (!hasOwnEntry(entry)) return undefined;
  const all = client.settings(contextOf(client, site, [], entry));
  // Where ptygate's tools were never allowed by name, it was the user who turned the shell off.
  const prompts = all.filter(({ purpose }) => purpose === "prompts");
  const isOurs = client.keepsShell || prompts.some((setting) => isWritten(site.read(setting.file), setting));
  const settings = all.filter(({ purpose }) => isOurs || purpose !== "shell");
  const isInEntry = ({ file, path }: Location): boolean => file === entry.file && startsWith(path, entry.path);
  const written = settings.filter((one) => isInEntry(one) || isWritten(site.read(one.file), one));
  const files = [...new Set(written.map(({ file }) => file))].map((file) => {
    const changes = written.filter((setting) => setting.file === file);
    const isNew = !lstatSync(file).isSymbolicLink();
    return { file, isNew, made: changes.flatMap(containersOf).sort((a, b) => a.length - b.length), changes };
  });
  const foldersOf = (file: string): string[] =>
    dirname(file).startsWith(join(site.project, sep)) ? [dirname(file), ...foldersOf(dirname(file))] : [];
  return { files, folders: files.flatMap(({ file }) => foldersOf(file)) };
}
