import { opendirSync } from "node:fs";
import { join, resolve } from "node:path";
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
const FOLDER_MAX_ENTRIES = 256;

export const MAIN_FILES = ["policy.toml", "policy.json"] as const;
const POLICY_NAME = /\.(toml|json)$/i;
const LEFTOVER_NAME = /^[.#]|~$|^README|\.(md|bak|orig|old|tmp|swp|disabled|dpkg-\w+|rpm\w+)$/i;

export const projectFolderOf = (workspace: string): string => join(workspace, ".ptygate");

/** Such as policy.yaml, policy.toml.txt or config.toml. Other JSON beside the policy may be ptygate's own state. */
const MISNAMED = /^polic(y|ies)\b|\.(toml|ya?ml)$/i;
const KNOWN_NAMES: readonly string[] = [...MAIN_FILES, "policy.d", "policy.schema.json"];

function namesIn(folder: string): string[] {
  const names: string[] = [];
  try {
    const listing = opendirSync(folder);
    try {
      for (let entry = listing.readSync(); entry; entry = listing.readSync()) {
        if (names.push(entry.name) > FOLDER_MAX_ENTRIES) {
          throw policyErrorAt(folder, `It holds more than ${FOLDER_MAX_ENTRIES} files. Join or remove some.`);
        }
      }
    } finally {
      listing.closeSync();
    }
  } catch (error) {
    throw unreadable(folder, error);
  }
  return names.filter((name) => !LEFTOVER_NAME.test(name)).sort();
}

function filesOf(folder: string, stamps: FileStamps): { files: string[]; strays: string[] } {
  // Listing first also reports an unreadable directory, in which every name would seem to exist.
  const misnamed = namesIn(folder).filter((name) => MISNAMED.test(name) && !KNOWN_NAMES.includes(name));
  const main = MAIN_FILES.map((name) => join(folder, name)).filter((file) => stamps.exists(file));
  if (main.length > 1) {
    throw policyErrorAt(
      folder,
      "It holds both policy.toml and policy.json. Keep one, or move the other into policy.d.",
    );
  }
  const dropIn = join(folder, "policy.d");
  const more = stamps.exists(dropIn) ? namesIn(dropIn).map((name) => join(dropIn, name)) : [];
  return {
    files: [...main, ...more.filter((file) => POLICY_NAME.test(file))],
    strays: [...misnamed.map((name) => join(folder, name)), ...more.filter((file) => !POLICY_NAME.test(file))],
  };
}

export function readSources(inputs: PolicyInputs, stamps: FileStamps, { skipProject = false } = {}): PolicySources {
  const strays: string[] = [];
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
  const readFolder = (folder: string, maxBytes: number): PolicyText[] => {
    if (!stamps.exists(folder)) return [];
    const found = filesOf(folder, stamps);
    strays.push(...found.strays);
    return read(found.files, maxBytes);
  };
  const flagFiles = (inputs.policyFiles ?? []).map((file) => resolve(inputs.workspace, file));
  // A service keeps each caller's policy in memory.
  const ownMaxBytes = inputs.tightensOnly ? PROJECT_MAX_BYTES : LAYER_MAX_BYTES;
  return {
    system: runAsRoot(() => readFolder(inputs.systemFolder ?? SYSTEM_CONFIG, LAYER_MAX_BYTES)),
    user: readFolder(locationsOf(inputs.env).config, ownMaxBytes),
    flag: read(flagFiles, ownMaxBytes),
    project: skipProject ? [] : readFolder(projectFolderOf(inputs.workspace), PROJECT_MAX_BYTES),
    trust: readTrust(inputs, stamps),
    misnamedFiles: strays,
  };
}
