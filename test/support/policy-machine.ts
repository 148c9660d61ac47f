import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { workspaceFacts } from "../../src/cli/policy/effective-inputs.js";
import { judge } from "../../src/policy/judge.js";
import { loadLayers, loadPolicy } from "../../src/policy/load/load-policy.js";
import { recordTrusted } from "../../src/policy/load/trust-store.js";
import { restricts } from "../../src/policy/merge/tightening.js";
import { scratchFolder, writeFiles } from "./scratch.js";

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

/** The rules that are not shipped, as "decision id". */
export const customRules = (policy) =>
  policy.rules.all
    .filter(({ layer }) => layer !== "preset")
    .map(({ definition }) => `${definition.decision} ${definition.id}`);

export const customGlobs = (entries) => entries.filter(({ preset }) => !preset).map(({ glob }) => glob);

/** The message of the `bad_config` that loading throws, with paths relative to the machine. */
export function loadErrorOf({ load, root }) {
  try {
    load();
  } catch (error) {
    if (error.code !== "bad_config") throw error;
    return error.message.replaceAll(`${root}/`, "");
  }
  throw new Error("The policy loaded.");
}

export const ids = (policy) => policy.rules.all.map(({ definition }) => definition.id);

/** A shipped rule that applies at medium and may be overridden. */
export const shippedId = () =>
  ids(machine().load()).find((id) => !id.startsWith("gate.")) ?? expect.unreachable("No pack is shipped.");

export function trust({ inputs }) {
  const { digest, statements } = loadLayers(inputs).project;
  recordTrusted(inputs, digest, statements.filter(restricts));
}

/** Only judges. */
export const decisionOf = ({ inputs, load }, command) =>
  judge({ kind: "run", tool: "terminal_run", command }, workspaceFacts(inputs, load())).decision;
