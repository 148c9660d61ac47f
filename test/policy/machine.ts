import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { loadPolicy } from "../../src/policy/load.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";

export const SYSTEM = "system/policy.toml";
export const USER = "user/policy.toml";
export const PROJECT = "work/.ptygate/policy.toml";

/** A throwaway machine with a system folder, a user's folder and a workspace. */
export function machine(files = {}, { env = {}, ...flags } = {}) {
  const root = scratchFolder();
  const path = (name) => join(root, name);
  mkdirSync(path("work"));
  writeFiles(root, files);
  const inputs = {
    env: { HOME: path("home"), PTYGATE_HOME: path("user"), ...env },
    workspace: path("work"),
    systemFolder: path("system"),
    ...flags,
  };
  return { root, path, inputs, write: (more) => writeFiles(root, more), load: () => loadPolicy(inputs) };
}

export const rule = (id, decision = "deny", program = "date") =>
  `[[rule]]\nid = "${id}"\ndecision = "${decision}"\nprogram = "${program}"\nreason = "Because."\n`;

/** The rules that people wrote, as "decision id". */
export const ownRules = (policy) =>
  policy.rules.all
    .filter(({ layer }) => layer !== "preset")
    .map(({ definition }) => `${definition.decision} ${definition.id}`);

export const ownGlobs = (entries) => entries.filter(({ preset }) => !preset).map(({ glob }) => glob);

/** The message of the `bad_config` that loading throws, with paths relative to the machine. */
export function faultOf({ load, root }) {
  try {
    load();
  } catch (error) {
    if (error.code !== "bad_config") throw error;
    return error.message.replaceAll(`${root}/`, "");
  }
  throw new Error("The policy loaded.");
}
