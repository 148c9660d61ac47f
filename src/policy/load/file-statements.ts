import picomatch from "picomatch";
import { messageOf } from "../../common/errors.js";
import { RESERVED_ID } from "../merge/merge-rules.js";
import { networkFindings, withNormalizedPatterns } from "../network/network-statements.js";
import { ruleErrors } from "../rules/rule-check.js";
import { conditionSetsOf, listOf, type RuleDefinition } from "../rules/rule-schema.js";
import { upstreamFindings } from "../upstream/upstream-statements.js";
import { addressError } from "./address-settings.js";
import { type Finding, type KeyPath, quoted, throwIfAny } from "./diagnostics.js";
import { type PolicyDocument, parseDocument } from "./document.js";
import { fileSettingError } from "./path-settings.js";
import type { PolicyFile } from "./policy-schema.js";
import { validated } from "./schema-diagnostics.js";
import { type LayerName, ofKind, type SettingStatement, type Statement, statementsOf } from "./statement.js";

const PROJECT_MAX_WILDCARDS = 6;

/** One daemon serves all of a user's clients and projects, so no client or project may set these. */
const DAEMON_WIDE =
  /^(console|http|scratch)\.|^limits\.redis$|^audit\.(rotate|retain|forward)_|^approval\.(webhook|desktop)$/;

/** Path globs backtrack, and an agent can write the project layer. */
function globCostError(glob: string, layer: LayerName): string | undefined {
  if (layer !== "project") return undefined;
  const isCostly =
    (glob.match(/\*+|[{(]/g)?.length ?? 0) > PROJECT_MAX_WILDCARDS ||
    /[*+]\(|[)\]]\+/.test(glob) ||
    glob.split("/").some((name) => name.split(/\*+/).length > 4);
  return isCostly
    ? `${quoted(glob)} has too many wildcards for a project layer. Split it into simpler globs.`
    : undefined;
}

/** Each of these globs would load and then match nothing, which is worse than an error. */
function pathGlobError(glob: string): string | undefined {
  const invalid = (fix: string): string => `${quoted(glob)} cannot be a path here. ${fix}`;
  if (/(^|\/)\$[A-Z_{]/.test(glob))
    return invalid("Variables are not expanded: write ~ for home, or an absolute path.");
  if (/^~[^/]/.test(glob)) return invalid('Write "~/" for your own home, and an absolute path for another.');
  if (/^!(?!\()/.test(glob)) return invalid('An entry cannot be negated. Write an exception like "keys/!(*.pub)".');
  if (glob !== glob.trim()) return invalid("Remove the space at its start or end.");
  try {
    picomatch.makeRe(glob, { strictBrackets: true, debug: true });
    return undefined;
  } catch (error) {
    return invalid(`${messageOf(error)}.`);
  }
}

function ruleFindings(definition: RuleDefinition, path: KeyPath, layer: LayerName): Finding[] {
  const globs = conditionSetsOf(definition).flatMap(({ path }) => [...listOf(path?.glob), ...listOf(path?.except)]);
  const costly = globs.map((glob) => globCostError(glob, layer)).find(Boolean);
  if (costly) return [[[...path, "path"], costly]];
  if (layer !== "preset" && RESERVED_ID.test(definition.id)) {
    return [[[...path, "id"], `The id ${quoted(definition.id)} is reserved as one of ptygate's own. Choose another.`]];
  }
  return ruleErrors(definition).map(({ key, index, message }) => [[...path, key, index ?? 0], message]);
}

function settingError(setting: SettingStatement): string | undefined {
  if (DAEMON_WIDE.test(setting.key) && (setting.layer === "flag" || setting.layer === "project")) {
    return `${setting.key} applies to the whole daemon, so it counts only in the system and user layers. Move it to your own policy.toml.`;
  }
  return addressError(setting.key, setting.value) ?? fileSettingError(setting);
}

function findings(content: PolicyFile, layer: LayerName): Finding[] {
  const globFindings = (path: KeyPath, globs: readonly string[]): Finding[] =>
    globs.map((glob, index) => [[...path, index], globCostError(glob, layer) ?? pathGlobError(glob)]);
  const misplaced = (["min_level", "locked", "service"] as const).filter((key) => layer !== "system" && key in content);
  return [
    ...misplaced.map(
      (key): Finding => [[key], `${key} counts only in the system layer. Move it to /etc/ptygate/policy.toml.`],
    ),
    ...(content.rule ?? []).flatMap((definition, index) => ruleFindings(definition, ["rule", index], layer)),
    ...upstreamFindings(content),
    ...networkFindings(content),
    ...Object.entries(content.paths ?? {}).flatMap(([list, globs]) => globFindings(["paths", list], globs)),
    ...globFindings(["serial", "devices"], content.serial?.devices ?? []),
  ];
}

/** Throws every error that can be found without the other layers. */
export function checkedStatements(document: PolicyDocument, layer: LayerName): Statement[] {
  const content = validated(document);
  const statements = statementsOf(content, layer, document.at);
  const ofSettings = ofKind(statements, "setting").map(
    (setting): Finding => [setting.key.split("."), settingError(setting)],
  );
  const all = [...findings(content, layer), ...ofSettings];
  throwIfAny(all.flatMap(([path, message]) => (message ? [{ at: document.at(path), message }] : [])));
  return statements.map(withNormalizedPatterns);
}

/** Every client loads the same files, and checking a large one takes longer than the rest of a connection. */
const checked = new Map<string, { readonly text: string; readonly statements: readonly Statement[] }>();
const MAX_CACHED_FILES = 32;

export function fileStatements(file: string, text: string, layer: LayerName): readonly Statement[] {
  const key = `${layer} ${file}`;
  const cached = checked.get(key);
  const statements = cached?.text === text ? cached.statements : checkedStatements(parseDocument(file, text), layer);
  checked.delete(key);
  const [oldest = key] = checked.set(key, { text, statements }).keys();
  if (checked.size > MAX_CACHED_FILES) checked.delete(oldest);
  return statements;
}
