import { visible } from "../../common/visible.js";
import { checkTables } from "../judging/tables.js";
import { type Loaded, loadLayers, loadSources } from "../load.js";
import { LEVELS, type Policy } from "../policy.js";
import { parseDocument } from "./document.js";
import { fileStatements } from "./file-layer.js";
import { readPolicyText } from "./policy-text.js";
import { packFiles, presetFile, shippedText } from "./shipped.js";
import { LAYER_MAX_BYTES, NO_FILES, type PolicyInputs, readSources } from "./sources.js";
import { Stamps } from "./stamps.js";
import { ofKind } from "./statement.js";

/** Adds the warnings that are for whoever writes a file, not for all who work under it. */
function advised({ policy, statements }: Loaded): Policy {
  const settings = ofKind(statements, "setting");
  const lock = settings.find(({ key, value }) => key === "locked" && value);
  if (!lock || settings.some(({ key }) => key === "min_level")) return policy;
  const warning = `${lock.source}: The lock does not hold the level, so anyone can choose off. Set min_level too.`;
  return { ...policy, warnings: [...policy.warnings, visible(warning)] };
}

/** Loads all layers, and also checks the shipped files, which a load does not. */
export function checkLayers(inputs: PolicyInputs): Policy {
  for (const file of [...LEVELS.map(presetFile), ...packFiles()]) fileStatements(file, shippedText(file), "preset");
  checkTables();
  return advised(loadLayers(inputs));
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
  if (inUse.some(({ realFile }) => realFile === found.realFile)) return advised(loadSources(inputs, sources));
  return advised(loadSources({ ...inputs, env: {} }, { ...NO_FILES, [layer]: [found] }));
}
