import { printable } from "../../common/text/printable.js";
import { shippedText } from "../host/shipped-files.js";
import { LEVELS, rankOf } from "../levels.js";
import { isAccessOnly } from "../network/access-rules.js";
import type { Policy } from "../policy.js";
import { listOf } from "../rules/rule-schema.js";
import { checkTables } from "../tables/tables.js";
import { parseDocument } from "./document.js";
import { FileStamps } from "./file-stamps.js";
import { fileStatements } from "./file-statements.js";
import { type LoadedPolicy, loadLayers, loadSources } from "./load-policy.js";
import { readPolicyText } from "./policy-text.js";
import { packFiles, presetFile } from "./shipped.js";
import { LAYER_MAX_BYTES, NO_FILES, type PolicyInputs, readSources } from "./sources.js";
import { ofKind } from "./statement.js";

function lockWithoutLevelWarnings({ statements }: LoadedPolicy): string[] {
  const settings = ofKind(statements, "setting");
  const lock = settings.find(({ key, value }) => key === "locked" && value);
  if (!lock || settings.some(({ key }) => key === "min_level")) return [];
  return [`${lock.source}: The lock does not cover the level, so anyone can choose off. Set min_level too.`];
}

/** A file that defines no server may be meant for the servers of another file. */
function unknownServerWarnings({ policy, statements }: LoadedPolicy): string[] {
  const servers = policy.upstreams.map(({ name }) => name);
  if (servers.length === 0) return [];
  return ofKind(statements, "argument").flatMap(({ definition, source }) =>
    listOf(definition.tool)
      .flatMap((glob) => glob.match(/^[\w-]+?(?=__)/) ?? [])
      .filter((server) => !servers.includes(server))
      .map((server) => `${source}: This [[argument]] names the server "${server}", which the policy does not have.`),
  );
}

/** Such a file is valid, since one policy may serve several levels. */
function ungatedWarnings({ policy: { level, network, credentials, rules } }: LoadedPolicy): string[] {
  if (rankOf(level) >= rankOf("medium")) return [];
  const [restriction] = [
    ...network.deny,
    ...rules.all.filter(({ definition }) => definition.decision !== "allow" && isAccessOnly(definition)),
  ];
  const cause = `Level ${level} has no sandbox`;
  return [
    ...(restriction ? [`${restriction.source}: ${cause}, so no connection or use of a credential is judged.`] : []),
    ...credentials.map(({ source, env }) => `${source}: ${cause}, so terminals get neither ${env} nor a placeholder.`),
  ];
}

/** Adds warnings that concern only a file's author, so that an ordinary load does not show them. */
function withAuthorWarnings(loaded: LoadedPolicy): Policy {
  const advice = [
    ...lockWithoutLevelWarnings(loaded),
    ...unknownServerWarnings(loaded),
    ...ungatedWarnings(loaded),
  ].map(printable);
  return { ...loaded.policy, warnings: [...loaded.policy.warnings, ...advice] };
}

/** Loads all layers, and also checks the shipped files, which a load does not. */
export function checkLayers(inputs: PolicyInputs): Policy {
  for (const file of [...LEVELS.map(presetFile), ...packFiles()]) fileStatements(file, shippedText(file), "preset");
  checkTables();
  return withAuthorWarnings(loadLayers(inputs));
}

/** A file that is in use is checked together with the other layers. Any other file is checked against the preset alone. */
export function checkFile(file: string, inputs: PolicyInputs): Policy {
  const found = readPolicyText(file, LAYER_MAX_BYTES);
  const content = Object(parseDocument(file, found.text).value);
  const layer = "min_level" in content || "locked" in content ? "system" : "flag";
  // Check the file directly first, because errors in a file that the project layer links to are hidden.
  fileStatements(file, found.text, layer);
  const sources = readSources(inputs, new FileStamps());
  const inUse = [sources.system, sources.user, sources.flag, sources.project].flat();
  if (inUse.some(({ realFile }) => realFile === found.realFile))
    return withAuthorWarnings(loadSources(inputs, sources));
  return withAuthorWarnings(loadSources({ ...inputs, env: {} }, { ...NO_FILES, [layer]: [found] }));
}
