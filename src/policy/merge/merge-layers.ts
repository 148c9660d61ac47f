import { LEVELS, type Level, rankOf } from "../levels.js";
import type { ProjectLayer } from "../load/project-layer.js";
import { packFiles, presetFile, shippedStatements } from "../load/shipped.js";
import type { PolicyInputs } from "../load/sources.js";
import { ofKind, type Statement, summaryOf } from "../load/statement.js";
import { appliesAtLevel, mergeCredentials, withinLock } from "../network/network-statements.js";
import { mergeUpstreams } from "../upstream/upstream-statements.js";
import { mergeRules } from "./merge-rules.js";
import { chooseLevel, type MergeAuthority, mayLoosen, mergeSettings, systemLevelOf } from "./merge-settings.js";
import { restricts } from "./tightening.js";

export interface MergedLayers {
  readonly level: Level;
  /** The statements that are in effect. */
  readonly statements: readonly Statement[];
  readonly warnings: readonly string[];
}

const IGNORE_REASONS = {
  untrusted: "the project layer only tightens until you run `ptygate policy trust`",
  service: "on a service, callers can only tighten the system's policy",
  locked: "the system layer is locked",
  "system rule": "a system rule cannot be overridden",
  min_level: "it is below the system's min_level",
};

/** These settings grant no privilege. */
const PREFERENCE_KEYS = /^terminal\.(shell|cols|rows)$/;

const isBoundByService = (statement: Statement): boolean =>
  !["preset", "system"].includes(statement.layer) &&
  !(statement.kind === "setting" && PREFERENCE_KEYS.test(statement.key));

/** A rule may apply only at some levels. A project must not escape it by raising the level. */
function extendedToLevel(statement: Statement, from: Level, to: Level): Statement {
  if (statement.kind !== "rule" || statement.layer === "preset" || !restricts(statement)) return statement;
  const passed = LEVELS.slice(rankOf(from), rankOf(to));
  const { levels } = statement.definition;
  if (!levels?.some((level) => passed.includes(level)) || levels.includes(to)) return statement;
  return { ...statement, definition: { ...statement.definition, levels: [...levels, to] } };
}

/** `humanStatements` are those of the system, user and flag layers, in that order. */
export function mergeLayers(
  humanStatements: readonly Statement[],
  project: ProjectLayer,
  { level: levelFlag, tightensOnly = false }: Pick<PolicyInputs, "level" | "tightensOnly">,
): MergedLayers {
  const warnings: string[] = [];
  const removed = new Set(project.removed);
  const authority: MergeAuthority = {
    locked: ofKind(humanStatements, "setting").findLast(({ key }) => key === "locked")?.value === true,
    tightensOnly,
    isUntrusted: (statement) =>
      (tightensOnly && isBoundByService(statement)) ||
      (statement.layer === "project" && (!project.trusted || removed.has(statement))),
    ignore(statement, why) {
      if (removed.has(statement)) return;
      warnings.push(
        `${statement.source}: ${summaryOf(statement)} is left out: ${IGNORE_REASONS[tightensOnly ? "service" : why]}.`,
      );
    },
  };

  const written = [...humanStatements, ...project.statements, ...removed];
  const chosen = chooseLevel(written, levelFlag, authority);
  const level = chosen.value as Level;
  // At `off` the packs are still merged, so that a file that is valid at one level is valid at every level.
  const preset = [presetFile(level), ...packFiles()].flatMap(shippedStatements);
  const all = [...preset, ...written].filter((statement) => statement.kind !== "setting" || statement.key !== "level");

  const entries = ofKind(all, "entry").filter(
    (entry) => appliesAtLevel(entry, level) && (restricts(entry) || mayLoosen(entry, authority)),
  );
  let rules = mergeRules(all, removed, authority)
    .filter(({ layer }) => level !== "off" || layer !== "preset")
    .flatMap((rule) => withinLock(rule, authority));
  if (authority.isUntrusted(chosen)) {
    const accepted = [...humanStatements, ...(project.trusted ? project.statements : [])];
    const silent: MergeAuthority = { ...authority, ignore: () => {} };
    const from = tightensOnly ? systemLevelOf(humanStatements) : chooseLevel(accepted, levelFlag, silent);
    rules = rules.map((rule) => extendedToLevel(rule, from.value as Level, level));
  }
  const settings = [chosen, ...mergeSettings(all, authority).values()];
  const upstreams = mergeUpstreams(all, authority);
  const credentials = mergeCredentials(all, authority);

  for (const statement of removed) {
    if (statement.kind === "setting" && !settings.includes(statement)) continue;
    warnings.push(
      `${statement.source}: ${summaryOf(statement)} was removed, but applies until you run \`ptygate policy trust\`.`,
    );
  }
  return { level, statements: [...settings, ...entries, ...rules, ...upstreams, ...credentials], warnings };
}
