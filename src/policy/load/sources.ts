import { join, resolve } from "node:path";
import { directoryEntries } from "../../common/fs/directory-entries.js";
import { runAsRoot } from "../../common/impersonation.js";
import { type Environment, locationsOf, SYSTEM_CONFIG } from "../../common/locations.js";
import type { Level } from "../levels.js";
import { policyErrorAt } from "./diagnostics.js";
import type { FileStamps } from "./file-stamps.js";
import { type PolicyText, readPolicyText, unreadable } from "./policy-text.js";
import { type ProjectTrust, readTrust } from "./trust-store.js";

export interface PolicyInputs {
  readonly env: Environment;
  readonly workspace: string;
  readonly level?: Level;
  readonly policyFiles?: readonly string[];
  /** On a service: only the system layer may loosen anything. */
  readonly tightensOnly?: boolean;
  /** For tests only. No flag or variable sets it. */
  readonly systemFolder?: string;
}

/** Everything that a load reads from the disk, except the shipped files. */
export interface PolicySources {
  readonly system: readonly PolicyText[];
  readonly user: readonly PolicyText[];
  readonly flag: readonly PolicyText[];
  readonly project: readonly PolicyText[];
  readonly trust: ProjectTrust;
  /** Files that look like policy files, but are not read because of their names. */
  readonly misnamedFiles: readonly string[];
}

export const NO_FILES: PolicySources = {
  system: [],
  user: [],
  flag: [],
  project: [],
  trust: { digest: undefined, restrictions: [] },
  misnamedFiles: [],
};

/** Enough for about 10,000 rules. */
export const LAYER_MAX_BYTES = 4_000_000;
/** An agent can write this layer, and the daemon serves nobody while it loads. */
const PROJECT_MAX_BYTES = 256_000;
const MAX_DIRECTORY_ENTRIES = 256;

export const MAIN_FILES = ["policy.toml", "policy.json"] as const;
const POLICY_NAME = /\.(toml|json)$/i;
const LEFTOVER_NAME = /^[.#]|~$|^README|\.(md|bak|orig|old|tmp|swp|disabled|dpkg-\w+|rpm\w+)$/i;

export const projectFolderOf = (workspace: string): string => join(workspace, ".ptygate");

/** Such as policy.yaml, policy.toml.txt or config.toml. Other JSON beside the policy may be ptygate's own state. */
const MISNAMED = /^polic(y|ies)\b|\.(toml|ya?ml)$/i;
const KNOWN_NAMES: readonly string[] = [...MAIN_FILES, "policy.d", "policy.schema.json"];

function namesIn(directory: string): string[] {
  const names: string[] = [];
  try {
    for (const { name } of directoryEntries(directory)) {
      if (names.push(name) > MAX_DIRECTORY_ENTRIES)
        throw policyErrorAt(directory, `It contains more than ${MAX_DIRECTORY_ENTRIES} files. Merge or remove some.`);
    }
  } catch (error) {
    throw unreadable(directory, error);
  }
  return names.filter((name) => !LEFTOVER_NAME.test(name)).sort();
}

function filesOf(directory: string, stamps: FileStamps): { files: string[]; misnamed: string[] } {
  // Listing first also reports an unreadable directory, in which every name would seem to exist.
  const misnamed = namesIn(directory).filter((name) => MISNAMED.test(name) && !KNOWN_NAMES.includes(name));
  const main = MAIN_FILES.map((name) => join(directory, name)).filter((file) => stamps.exists(file));
  if (main.length > 1) {
    throw policyErrorAt(directory, "It contains both policy.toml and policy.json. Keep one, or move one to policy.d.");
  }
  const dropIn = join(directory, "policy.d");
  const more = stamps.exists(dropIn) ? namesIn(dropIn).map((name) => join(dropIn, name)) : [];
  return {
    files: [...main, ...more.filter((file) => POLICY_NAME.test(file))],
    misnamed: [...misnamed.map((name) => join(directory, name)), ...more.filter((file) => !POLICY_NAME.test(file))],
  };
}

export function readSources(inputs: PolicyInputs, stamps: FileStamps, { skipProject = false } = {}): PolicySources {
  const misnamedFiles: string[] = [];
  const realFiles = new Set<string>();
  const read = (files: readonly string[], maxBytes: number): PolicyText[] => {
    let room = maxBytes;
    return files.flatMap((file) => {
      stamps.exists(file);
      const found = readPolicyText(file, room);
      room -= Buffer.byteLength(found.text);
      // A file that two layers name belongs to the first.
      if (realFiles.has(found.realFile)) return [];
      realFiles.add(found.realFile);
      return [found];
    });
  };
  const readDirectory = (directory: string, maxBytes: number): PolicyText[] => {
    if (!stamps.exists(directory)) return [];
    const found = filesOf(directory, stamps);
    misnamedFiles.push(...found.misnamed);
    return read(found.files, maxBytes);
  };
  const flagFiles = (inputs.policyFiles ?? []).map((file) => resolve(inputs.workspace, file));
  // A service keeps each caller's policy in memory.
  const ownMaxBytes = inputs.tightensOnly ? PROJECT_MAX_BYTES : LAYER_MAX_BYTES;
  return {
    system: runAsRoot(() => readDirectory(inputs.systemFolder ?? SYSTEM_CONFIG, LAYER_MAX_BYTES)),
    user: readDirectory(locationsOf(inputs.env).config, ownMaxBytes),
    flag: read(flagFiles, ownMaxBytes),
    project: skipProject ? [] : readDirectory(projectFolderOf(inputs.workspace), PROJECT_MAX_BYTES),
    trust: readTrust(inputs, stamps),
    misnamedFiles,
  };
}
