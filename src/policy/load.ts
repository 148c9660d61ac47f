import { homeOf, locationsOf } from "../common/locations.js";
import { assemble } from "./layers/assemble.js";
import { type Fault, PolicyError, throwAny } from "./layers/fault.js";
import { fileStatements } from "./layers/file-layer.js";
import { type Merged, merge } from "./layers/merge.js";
import { entriesFor, namedFileGuards, withFilesResolved } from "./layers/named-files.js";
import type { PolicyText } from "./layers/policy-text.js";
import { type ProjectLayer, projectLayerOf, projectStatements } from "./layers/project-layer.js";
import { presetFile } from "./layers/shipped.js";
import { type PolicyInputs, readSources, type Sources } from "./layers/sources.js";
import { Stamps } from "./layers/stamps.js";
import type { Statement } from "./layers/statement.js";
import { credentialGuards } from "./layers/upstream-statements.js";
import { variableStatements } from "./layers/variables.js";
import type { Policy } from "./policy.js";

export type { PolicyInputs };

const STRAY_FIX = "Name it policy.toml or policy.json, or in policy.d give it a name that ends in .toml or .json.";

/** A policy, with how it came about. */
export interface Loaded {
  readonly policy: Policy;
  /** All that is in force, with its sources. */
  readonly statements: readonly Statement[];
  readonly project: ProjectLayer;
}

/**
 * A person's file has their authority, and an edit to it is in force at once. One that a flag or a link names may lie
 * where the agent writes, outside the folders that the gate guards.
 */
function guardsOf(
  { system, user, flag }: Sources,
  statements: readonly Statement[],
  merged: Merged,
  inputs: PolicyInputs,
): Statement[] {
  const files = [...[...system, ...user].filter(({ linked }) => linked), ...flag].flatMap(({ file, realFile }) =>
    entriesFor("paths.read_only", [file, realFile], { source: file, layer: "preset" }),
  );
  // A service's own folders are other ones.
  const { config, state } = locationsOf(inputs.env);
  const own = inputs.tightensOnly ? entriesFor("paths.hide", [config, state], { source: config, layer: "preset" }) : [];
  const inSight = [...system, ...user.filter(({ linked }) => linked), ...flag];
  const credentials = credentialGuards(merged.statements, inSight, inputs.env);
  return [...files, ...own, ...namedFileGuards(statements, "preset"), ...credentials];
}

/** Its guard is a restriction, and so is remembered: else an agent could end the trust, edit the file and undo the first edit. */
function guardedProject(text: PolicyText, home: string): Statement[] {
  const statements = withFilesResolved(projectStatements(text), home, text.file);
  return [...statements, ...namedFileGuards(statements, "project")];
}

export function loadSources(inputs: PolicyInputs, sources: Sources): Loaded {
  // One broken file does not hide the faults of the next.
  let faults: readonly Fault[] = [];
  const attempt = (read: () => Statement[]): Statement[] => {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof PolicyError)) throw error;
      faults = faults.concat(error.faults);
      return [];
    }
  };
  const home = homeOf(inputs.env);
  const layer = (name: "system" | "user" | "flag"): Statement[] =>
    sources[name].flatMap(({ file, text }) =>
      attempt(() => withFilesResolved(fileStatements(file, text, name), home, file)),
    );
  const people = [
    ...layer("system"),
    ...layer("user"),
    ...attempt(() => variableStatements(inputs.env)),
    ...layer("flag"),
  ];
  const inProject = sources.project.flatMap((text) => attempt(() => guardedProject(text, home)));
  throwAny(faults);

  const project = projectLayerOf(inProject, sources, inputs.workspace);
  const merged = merge(people, project, inputs);
  const guards = merged.level === "off" ? [] : guardsOf(sources, people, merged, inputs);
  const statements = [...merged.statements, ...guards];
  const strays = sources.strays.map((file) => `${file}: It is not read. ${STRAY_FIX}`);
  const files = [sources.system, sources.user, sources.flag, sources.project].flat().map(({ file }) => file);
  const policy = assemble({ ...merged, statements, warnings: [...strays, ...merged.warnings] }, [
    presetFile(merged.level),
    ...files,
  ]);
  return { policy, statements, project };
}

export const loadLayers = (inputs: PolicyInputs): Loaded => loadSources(inputs, readSources(inputs, new Stamps()));

/** Reads and merges all layers, and writes nothing. A fault throws a `bad_config` that names its file and line. */
export const loadPolicy = (inputs: PolicyInputs): Policy => loadLayers(inputs).policy;
