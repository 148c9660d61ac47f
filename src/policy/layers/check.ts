import { loadLayers, loadSources } from "../load.js";
import type { Policy } from "../policy.js";
import { parseDocument } from "./document.js";
import { fileStatements } from "./file-layer.js";
import { readPolicyText } from "./policy-text.js";
import { packFiles, presetFile, shippedText } from "./shipped.js";
import { LAYER_MAX_BYTES, type PolicyInputs, readSources, type Sources } from "./sources.js";
import { Stamps } from "./stamps.js";

const NOTHING: Sources = {
  system: [],
  user: [],
  flag: [],
  project: [],
  trust: { digest: undefined, restrictions: [] },
  strays: [],
};

/** Loads all layers, and also tries the shipped rules on their examples, which a load does not. */
export function checkLayers(inputs: PolicyInputs): Policy {
  const { policy } = loadLayers(inputs);
  for (const file of [presetFile(policy.level), ...packFiles()]) fileStatements(file, shippedText(file), "preset");
  return policy;
}

/** Checks a file that is in use in its place among the layers, and any other over the preset alone. */
export function checkFile(file: string, inputs: PolicyInputs): Policy {
  const found = readPolicyText(file, LAYER_MAX_BYTES);
  const content = Object(parseDocument(file, found.text).value);
  const layer = "min_level" in content || "locked" in content ? "system" : "flag";
  // First by its own name, since a project's link to it would not show its faults.
  fileStatements(file, found.text, layer);
  const sources = readSources(inputs, new Stamps());
  const inUse = [sources.system, sources.user, sources.flag, sources.project].flat();
  if (inUse.some(({ realFile }) => realFile === found.realFile)) return loadSources(inputs, sources).policy;
  return loadSources({ ...inputs, env: {} }, { ...NOTHING, [layer]: [found] }).policy;
}
