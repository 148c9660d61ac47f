import { homeOf, locationsOf } from "../../common/locations.js";
import { assemblePolicy } from "../merge/assemble-policy.js";
import { type MergedLayers, mergeLayers } from "../merge/merge-layers.js";
import type { Policy } from "../policy.js";
import { credentialGuards } from "../upstream/upstream-statements.js";
import { type PolicyDiagnostic, PolicyError, throwIfAny } from "./diagnostics.js";
import { entriesFor, fileSettingGuards, withFilesResolved } from "./file-settings.js";
import { FileStamps } from "./file-stamps.js";
import { fileStatements } from "./file-statements.js";
import type { PolicyText } from "./policy-text.js";
import { type ProjectLayer, projectLayerOf, projectStatements } from "./project-layer.js";
import { presetFile } from "./shipped.js";
import { type PolicyInputs, type PolicySources, readSources } from "./sources.js";
import type { Statement } from "./statement.js";
import { variableStatements } from "./variable-statements.js";

export type { PolicyInputs };

const MISNAMED_FIX = "Name it policy.toml or policy.json, or in policy.d give it a name that ends in .toml or .json.";

/** A policy, with how it came about. */
export interface LoadedPolicy {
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
  { system, user, flag }: PolicySources,
  statements: readonly Statement[],
  merged: MergedLayers,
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
  return [...files, ...own, ...fileSettingGuards(statements, "preset"), ...credentials];
}

/** Its guard is a restriction, and so is remembered: else an agent could end the trust, edit the file and undo the first edit. */
function guardedProject(text: PolicyText, home: string): Statement[] {
  const statements = withFilesResolved(projectStatements(text), home, text.file);
  return [...statements, ...fileSettingGuards(statements, "project")];
}

export function loadSources(inputs: PolicyInputs, sources: PolicySources): LoadedPolicy {
  // One broken file does not hide the faults of the next.
  let faults: readonly PolicyDiagnostic[] = [];
  const attempt = (read: () => Statement[]): Statement[] => {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof PolicyError)) throw error;
      faults = faults.concat(error.diagnostics);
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
  throwIfAny(faults);

  const project = projectLayerOf(inProject, sources, inputs.workspace);
  const merged = mergeLayers(people, project, inputs);
  const guards = merged.level === "off" ? [] : guardsOf(sources, people, merged, inputs);
  const statements = [...merged.statements, ...guards];
  const strays = sources.misnamedFiles.map((file) => `${file}: It is not read. ${MISNAMED_FIX}`);
  const files = [sources.system, sources.user, sources.flag, sources.project].flat().map(({ file }) => file);
  const policy = assemblePolicy({ ...merged, statements, warnings: [...strays, ...merged.warnings] }, [
    presetFile(merged.level),
    ...files,
  ]);
  return { policy, statements, project };
}

export const loadLayers = (inputs: PolicyInputs): LoadedPolicy =>
  loadSources(inputs, readSources(inputs, new FileStamps()));

/** Reads and merges all layers, and writes nothing. A fault throws a `bad_config` that names its file and line. */
export const loadPolicy = (inputs: PolicyInputs): Policy => loadLayers(inputs).policy;
