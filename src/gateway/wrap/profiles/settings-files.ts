// The client's settings and login files: read from the user's own folder, changed in memory, and shown as copies.
import { createRequire } from "node:module";
import { join, relative } from "node:path";
import { parseEnv } from "node:util";
import picomatch from "picomatch";
import { parse as parseToml, stringify as stringifyToml } from "smol-toml";
import { GateError, tryOrUndefined } from "../../../common/errors.js";
import { readRegularFile } from "../../../common/fs/regular-files.js";
import { isTable, type Table } from "../../../common/plain-object.js";
import { type KeyPath, mergeTrees, setAt, valueAt } from "../../../common/tree-paths.js";
import { pathOf } from "../../../credentials/tokens/owner-files.js";
import { isWithin } from "../../../policy/paths/path-glob.js";
import { statsOf } from "../../../sandbox/disk.js";
import { OpenFolder } from "./open-folder.js";
import type { AgentProfile, FileEntry } from "./profile-schema.js";
import { type ProfileSite, showablePath } from "./profile-site.js";
import { matchesIn, type StateFolder } from "./state-folders.js";

/** ~/.claude.json grows with each project. */
const MAX_FILE_BYTES = 32_000_000;
/** The agent writes the copies, and the daemon parses them on its own thread. */
const MAX_COPY_BYTES = 4_000_000;
const MAX_DEPTH = 64;
/** The copies as they were last made, to tell the user's changes from the agent's. */
const BASES = "bases";

export interface SettingsFile {
  readonly id: string;
  readonly entry: FileEntry;
  readonly path: string;
  readonly exists: boolean;
  /** Why its keys are not known, although it is there. */
  readonly problem?: string;
  /** No agent can change it. */
  readonly isTrusted: boolean;
  readonly tree: Table;
  readonly copy?: { readonly folder: StateFolder; readonly name: string };
  /** The user's own file has a secret that `tree` no longer has. */
  hasSecret: boolean;
}

/** One value that a reference matches. */
export interface Setting {
  readonly file: SettingsFile;
  readonly path: KeyPath;
  readonly value: unknown;
  /** The key that `<id>` stands for. */
  readonly id?: string;
}

function parseJson(text: string): unknown {
  const jsonc: typeof import("jsonc-parser") = createRequire(import.meta.url)("jsonc-parser");
  const errors: import("jsonc-parser").ParseError[] = [];
  const value = jsonc.parse(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  return errors.length === 0 ? (value ?? {}) : undefined;
}

function parse(format: FileEntry["format"], given: string | undefined): Table | undefined {
  if (given === undefined) return undefined;
  const text = given.replace(/^\uFEFF/, "").replace(/\r\n/g, "\n");
  const parsers = {
    json: () => tryOrUndefined(() => JSON.parse(text)) ?? parseJson(text),
    toml: () => parseToml(text, { integersAsBigInt: true }),
    dotenv: () => parseEnv(text),
  };
  const tree: unknown = tryOrUndefined(parsers[format]);
  return isTable(tree) ? tree : undefined;
}

const stringify = (format: FileEntry["format"], tree: Table): string =>
  format === "toml" ? stringifyToml(tree, { numbersAsFloat: true }) : `${JSON.stringify(tree, null, 2)}\n`;

function load(
  site: ProfileSite,
  id: string,
  entry: FileEntry,
  path: string,
  copy?: SettingsFile["copy"],
): SettingsFile {
  const real = showablePath(site, path);
  const text = real && tryOrUndefined(() => readRegularFile(real, MAX_FILE_BYTES));
  const tree = parse(entry.format, text);
  const isUnread = !!real && !tree && !!statsOf(real)?.isFile();
  const why = text === undefined ? "cannot be read, or is too large" : `is not valid ${entry.format.toUpperCase()}`;
  const isTrusted = !site.owner.agentCanChange(path);
  const [problem, hasSecret] = [isUnread ? why : undefined, isUnread || !!entry.secret];
  return { id, entry, path, exists: !!tree, problem, isTrusted, tree: tree ?? {}, copy, hasSecret };
}

/** Each line repeats the indent or the keys above it, so a small copy can be written out as gigabytes. */
function fitsWhenWritten(tree: Table): boolean {
  let left = MAX_FILE_BYTES;
  const fits = (value: unknown, prefix: number, depth: number): boolean => {
    left -= prefix;
    if (left < 0 || depth > MAX_DEPTH) return false;
    if (Array.isArray(value)) return value.every((item) => fits(item, prefix + 2, depth + 1));
    return !isTable(value) || Object.keys(value).every((key) => fits(value[key], prefix + key.length + 2, depth + 1));
  };
  return fits(tree, 0, 0);
}

export class SettingsFiles {
  readonly all: readonly SettingsFile[];

  constructor(
    private readonly site: ProfileSite,
    profile: AgentProfile,
    folders: ReadonlyMap<string, StateFolder>,
  ) {
    this.all = Object.entries(profile.file).flatMap(([id, entry]) => {
      const from = entry.from?.flatMap((pattern) => pathOf(site.owner, pattern) ?? [])[0];
      const folder = folders.get(entry.folder ?? "");
      if (!folder) return from ? [load(site, id, entry, from)] : [];
      const names = (entry.names ?? []).flatMap((name) => (name.includes("*") ? matchesIn(folder.real, [name]) : name));
      const isCopied = entry.format !== "dotenv";
      return names.map((name) =>
        load(site, id, entry, from ?? join(folder.real, name), isCopied ? { folder, name } : undefined),
      );
    });
  }

  assertReadable(): void {
    const file = this.all.find(({ problem }) => problem);
    if (!file) return;
    throw new GateError("bad_config", {
      what: "Nothing was started.",
      why: `${file.path} ${file.problem}, so its keys cannot be kept from the agent.`,
      next: "Correct the file.",
    });
  }

  /** For `FILE:dotted.path`. */
  find(reference: string): Setting[] {
    const [, id, pattern = ""] = /^(\w+):(.*)$/.exec(reference) ?? [];
    return this.all.filter((file) => file.id === id).flatMap((file) => this.findIn(file, pattern));
  }

  /**
   * Each part of the dotted `pattern` is a glob, `<id>` for any key, `<cwd>` for a folder that has the agent's, or
   * `?KEY` for a table in which that key is true.
   */
  findIn(file: SettingsFile, pattern: string): Setting[] {
    let found: Setting[] = [{ file, path: [], value: file.tree }];
    for (const part of pattern.split(".")) {
      const isGlobMatch = picomatch(part, { nocase: true });
      const isMatch = (key: string, value: unknown): boolean => {
        if (part.startsWith("?")) return valueAt(value, [part.slice(1)]) === true;
        return part === "<cwd>" ? isWithin(this.site.cwd, key) : part === "*" || part === "<id>" || isGlobMatch(key);
      };
      found = found.flatMap(({ path, value, id }) =>
        Object.entries(isTable(value) ? value : {})
          .filter((entry) => isMatch(...entry))
          .map(([key, inner]) => ({ file, path: [...path, key], value: inner, id: part === "<id>" ? key : id })),
      );
    }
    return found;
  }

  /** Drops what belongs to other projects. */
  narrow(): void {
    for (const file of this.all) {
      for (const table of file.entry.only ?? []) {
        const kept = new Set(this.findIn(file, `${table}.<cwd>`).map(({ value }) => value));
        for (const { path, value } of this.findIn(file, `${table}.*`))
          if (!kept.has(value)) setAt(file.tree, path, undefined);
      }
    }
  }

  /** What the client has changed in its copy stays, unless the user has since changed the same key. */
  writeCopies(root: string): void {
    OpenFolder.with(root, (top) => {
      for (const file of this.all) {
        if (!file.copy) continue;
        const { folder, name } = file.copy;
        top.inside(relative(root, folder.private), (copies) => {
          if (!file.entry.secret) top.inside(BASES, (bases) => this.#merge(file, name, copies, bases));
          else if (file.exists) copies.write(name, stringify(file.entry.format, file.tree));
          else copies.remove(name);
        });
      }
    });
  }

  #merge(file: SettingsFile, name: string, copies: OpenFolder, bases: OpenFolder): void {
    const { format, set = {}, unset = [], off_unless = {} } = file.entry;
    for (const [path, needed] of Object.entries(off_unless))
      if (valueAt(file.tree, needed.split(".")) === undefined) setAt(file.tree, path.split("."), false);
    const baseName = `${file.id}-${name}`;
    const base = parse(format, bases.read(baseName, MAX_FILE_BYTES));
    if (!file.exists && !base && !file.entry.set) return;
    const [fresh, old] = [stringify(format, file.tree), copies.read(name, MAX_COPY_BYTES)];
    const [theirs, ours] = [parse(format, fresh) ?? {}, parse(format, old)];
    const merged = ours && fitsWhenWritten(ours) && tryOrUndefined(() => mergeTrees(base ?? {}, theirs, ours));
    const tree = isTable(merged) ? merged : theirs;
    for (const path of unset) setAt(tree, path.split("."), undefined);
    for (const [path, value] of Object.entries(set))
      if (valueAt(tree, path.split(".")) !== value) setAt(tree, path.split("."), value);
    const text = stringify(format, tree);
    if (text !== old) copies.write(name, text);
    bases.write(baseName, fresh);
  }
}
