import { opendirSync } from "node:fs";
import { join, resolve } from "node:path";
import { type Environment, locationsOf, SYSTEM_CONFIG } from "../../common/locations.js";
import type { Level } from "../policy.js";
import { faultAt } from "./fault.js";
import { type PolicyText, readPolicyText, unreadable } from "./policy-text.js";
import type { Stamps } from "./stamps.js";
import { readTrust, type Trust } from "./trust-store.js";

export interface PolicyInputs {
  readonly env: Environment;
  readonly workspace: string;
  readonly level?: Level;
  readonly policyFiles?: readonly string[];
  /** For tests only. No flag or variable sets it. */
  readonly systemFolder?: string;
}

/** All that a load takes from the disk, but for the shipped files. */
export interface Sources {
  readonly system: readonly PolicyText[];
  readonly user: readonly PolicyText[];
  readonly flag: readonly PolicyText[];
  readonly project: readonly PolicyText[];
  readonly trust: Trust;
  /** Files in a `policy.d` that are not read, though their writer may think so. */
  readonly strays: readonly string[];
}

/** Room for some 10,000 rules. */
export const LAYER_MAX_BYTES = 4_000_000;
/** An agent can write this layer, and the daemon serves nobody while it loads. */
const PROJECT_MAX_BYTES = 256_000;
const FOLDER_MAX_ENTRIES = 256;

export const MAIN_FILES = ["policy.toml", "policy.json"] as const;
const POLICY_NAME = /\.(toml|json)$/i;
const LEFTOVER_NAME = /^[.#]|~$|^README|\.(md|bak|orig|old|tmp|swp|disabled|dpkg-\w+|rpm\w+)$/i;

export const projectFolderOf = (workspace: string): string => join(workspace, ".ptygate");

function namesIn(folder: string): string[] {
  const names: string[] = [];
  try {
    const listing = opendirSync(folder);
    try {
      for (let entry = listing.readSync(); entry; entry = listing.readSync()) {
        if (names.push(entry.name) > FOLDER_MAX_ENTRIES) {
          throw faultAt(folder, `It holds more than ${FOLDER_MAX_ENTRIES} files. Join or remove some.`);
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

function filesOf(folder: string, stamps: Stamps): string[] {
  const files = MAIN_FILES.map((name) => join(folder, name)).filter((file) => stamps.exists(file));
  if (files.length > 1) {
    throw faultAt(folder, "It holds both policy.toml and policy.json. Keep one, or move the other into policy.d.");
  }
  const more = join(folder, "policy.d");
  return stamps.exists(more) ? [...files, ...namesIn(more).map((name) => join(more, name))] : files;
}

export function readSources(inputs: PolicyInputs, stamps: Stamps): Sources {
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
    const files = filesOf(folder, stamps);
    strays.push(...files.filter((file) => !POLICY_NAME.test(file)));
    return read(
      files.filter((file) => POLICY_NAME.test(file)),
      maxBytes,
    );
  };
  // Most machines and projects have no layer, and then one look does for three.
  const readIfThere = (folder: string, maxBytes: number): PolicyText[] =>
    stamps.exists(folder) ? readFolder(folder, maxBytes) : [];
  const flagFiles = (inputs.policyFiles ?? []).map((file) => resolve(inputs.workspace, file));
  return {
    system: readIfThere(inputs.systemFolder ?? SYSTEM_CONFIG, LAYER_MAX_BYTES),
    user: readFolder(locationsOf(inputs.env).config, LAYER_MAX_BYTES),
    flag: read(flagFiles, LAYER_MAX_BYTES),
    project: readIfThere(projectFolderOf(inputs.workspace), PROJECT_MAX_BYTES),
    trust: readTrust(inputs, stamps),
    strays,
  };
}
