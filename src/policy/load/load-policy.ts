import { homeOf, locationsOf } from "../../common/locations.js";
import { assemblePolicy } from "../merge/assemble-policy.js";
import { type MergedLayers, mergeLayers } from "../merge/merge-layers.js";
import { credentialVariableGuards } from "../network/network-statements.js";
import type { Policy } from "../policy.js";
import { credentialGuards } from "../upstream/upstream-statements.js";
import { type PolicyDiagnostic, PolicyError, throwIfAny } from "./diagnostics.js";
import { FileStamps } from "./file-stamps.js";
import { fileStatements } from "./file-statements.js";
import { entriesFor, fileSettingGuards, withFilesResolved } from "./path-settings.js";
import type { PolicyText } from "./policy-text.js";
import { type ProjectLayer, projectLayerOf, projectStatements } from "./project-layer.js";
import { presetFile } from "./shipped.js";
import { type PolicyInputs, type PolicySources, readSources } from "./sources.js";
import type { Statement } from "./statement.js";
import { variableStatements } from "./variable-statements.js";

const MISNAMED_FIX = "Name it policy.toml or policy.json, or in policy.d give it a name that ends in .toml or .json.";

/** A policy, with what it was built from. */
export interface LoadedPolicy {
  readonly policy: Policy;
  /** Every statement in effect, with its source. */
  readonly statements: readonly Statement[];
  readonly project: ProjectLayer;
}

/**
 * Path entries that protect policy files and credentials from the agent. An edit to a human's file takes effect at
 * once, and a file named by a flag or a symlink may be outside the protected directories, where the agent can write.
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
  // A service protects its own directories, not the caller's, so add those.
  const { config, state } = locationsOf(inputs.env);
  const own = inputs.tightensOnly ? entriesFor("paths.hide", [config, state], { source: config, layer: "preset" }) : [];
  const readableByAgent = [...system, ...user.filter(({ linked }) => linked), ...flag];
  const credentials = credentialGuards(merged.statements, readableByAgent, inputs.env);
  return [...files, ...own, ...fileSettingGuards(statements, "preset"), ...credentials];
}

/** The guard is recorded as a restriction. Otherwise an agent could end the trust, edit the file and restore the trust. */
function guardedProject(text: PolicyText, home: string): Statement[] {
  const statements = withFilesResolved(projectStatements(text), home, text.file);
  return [...statements, ...fileSettingGuards(statements, "project")];
}

export function loadSources(inputs: PolicyInputs, sources: PolicySources): LoadedPolicy {
  // One broken file must not hide the errors of the next.
  let errors: readonly PolicyDiagnostic[] = [];
  const attempt = (read: () => Statement[]): Statement[] => {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof PolicyError)) throw error;
      errors = errors.concat(error.diagnostics);
      return [];
    }
  };
  const home = homeOf(inputs.env);
  const layer = (name: "system" | "user" | "flag"): Statement[] =>
    sources[name].flatMap(({ file, text }) =>
      attempt(() => withFilesResolved(fileStatements(file, text, name), home, file)),
    );
  const humanStatements = [
    ...layer("system"),
    ...layer("user"),
    ...attempt(() => variableStatements(inputs.env)),
    ...layer("flag"),
  ];
  const inProject = sources.project.flatMap((text) => attempt(() => guardedProject(text, home)));
  throwIfAny(errors);

  const project = projectLayerOf(inProject, sources, inputs.workspace);
  const merged = mergeLayers(humanStatements, project, inputs);
  const guards = merged.level === "off" ? [] : guardsOf(sources, humanStatements, merged, inputs);
  const variables = credentialVariableGuards(merged.statements.filter(({ layer }) => layer !== "project"));
  const statements = [...merged.statements, ...guards, ...variables];
  const misnamedFiles = sources.misnamedFiles.map((file) => `${file}: It is not read. ${MISNAMED_FIX}`);
  const files = [sources.system, sources.user, sources.flag, sources.project].flat().map(({ file }) => file);
  const warnings = [...misnamedFiles, ...merged.warnings];
  const policy = assemblePolicy({ ...merged, statements, warnings }, [presetFile(merged.level), ...files]);
  return { policy, statements, project };
}

export const loadLayers = (inputs: PolicyInputs): LoadedPolicy =>
  loadSources(inputs, readSources(inputs, new FileStamps()));

/** Reads and merges all layers, and writes nothing. Throws a `bad_config` error that names the file and line. */
export const loadPolicy = (inputs: PolicyInputs): Policy => loadLayers(inputs).policy;
