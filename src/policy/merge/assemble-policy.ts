import { digestOf } from "../../common/digests.js";
import { printable } from "../../common/text/printable.js";
import { ROLES } from "../../identity/roles.js";
import type { Level } from "../levels.js";
import { type ListName, ofKind, type Statement, type StatementOf } from "../load/statement.js";
import { networkListsOf } from "../network/network-policy.js";
import type { HostEntry, PathEntry, Policy, Settings, VariableLists } from "../policy.js";
import { compileRules, type RuleSet, type SourcedRule } from "../rules/rule-set.js";
import type { MergedLayers } from "./merge-layers.js";
import { restricts } from "./tightening.js";

const SHOWN_WARNINGS = 50;
const TOOL_LIMIT = "limits.tools.";

function settingsOf(statements: readonly Statement[]): Settings {
  const globsOf = (name: ListName, preset = false): string[] => {
    const entries = ofKind(statements, "entry").filter(({ layer }) => (layer === "preset") === preset);
    return [...new Set(entries.filter(({ list }) => list === name).map(({ glob }) => glob))].sort();
  };
  const lists = (preset: boolean): VariableLists => ({
    keep: globsOf("env.keep", preset),
    drop: globsOf("env.drop", preset),
  });
  const tools: Record<string, unknown> = Object.create(null);
  const tables: Record<string, object> = {
    env: { ...lists(false), preset: lists(true) },
    limits: { tools },
    ssh: { hosts: globsOf("ssh.hosts") },
    serial: { devices: globsOf("serial.devices") },
    console: {},
    http: {},
    service: Object.fromEntries(ROLES.map((role) => [`${role}s`, globsOf(`service.${role}s`)])),
  };
  for (const { key, value } of ofKind(statements, "setting").sort((a, b) => (a.key < b.key ? -1 : 1))) {
    const [table = "", name] = key.split(".");
    if (key.startsWith(TOOL_LIMIT)) tools[key.slice(TOOL_LIMIT.length)] = value;
    else if (name) tables[table] = { ...tables[table], [name]: value };
  }
  // Every preset gives every required setting, which a test checks.
  return tables as unknown as Settings;
}

const asSet = (items: readonly unknown[]): string[] => [...new Set(items.map((item) => JSON.stringify(item)))].sort();

const byName = (one: { name: string }, other: { name: string }): number => (one.name < other.name ? -1 : 1);

/** Accents have two Unicode forms (NFC, NFD). An editor may save either, and macOS treats both as the same name. */
const spellingsOf = (entry: StatementOf<"entry">): string[] =>
  restricts(entry)
    ? [...new Set([entry.glob, entry.glob.normalize("NFC"), entry.glob.normalize("NFD")])]
    : [entry.glob];

interface Compiled {
  readonly given: readonly SourcedRule[];
  readonly level: Level;
  readonly rules: RuleSet;
  readonly digest: string;
}

/** Most clients have the same rules, and indexing and hashing them takes most of the time of a connection. */
let lastCompiled: readonly Compiled[] = [];
const MAX_CACHED_RULE_SETS = 4;

function compile(given: readonly SourcedRule[], level: Level): Compiled {
  const rules = compileRules(given, level);
  const written = rules.all.map(({ definition }) => ({ ...definition, match: undefined, no_match: undefined }));
  return { given, level, rules, digest: digestOf(asSet(written)) };
}

function compileCached(given: readonly SourcedRule[], level: Level): Compiled {
  const isSame = (other: Compiled): boolean =>
    other.level === level && other.given.length === given.length && other.given.every((rule, at) => rule === given[at]);
  const found = lastCompiled.find(isSame) ?? compile(given, level);
  lastCompiled = [found, ...lastCompiled.filter((other) => other !== found)].slice(0, MAX_CACHED_RULE_SETS);
  return found;
}

export function assemblePolicy({ level, statements, warnings }: MergedLayers, files: readonly string[]): Policy {
  const entries = ofKind(statements, "entry");
  const pathsOf = (name: ListName): PathEntry[] =>
    entries
      .filter(({ list }) => list === name)
      .flatMap((entry) =>
        spellingsOf(entry).map((glob) => ({ glob, source: entry.source, preset: entry.layer === "preset" })),
      );
  const paths = {
    write: pathsOf("paths.write"),
    read_only: pathsOf("paths.read_only"),
    hide: pathsOf("paths.hide"),
    disposable: pathsOf("paths.disposable"),
  };
  const settings = settingsOf(statements);
  const { rules, digest } = compileCached(ofKind(statements, "rule"), level);
  const hostsOf = (name: ListName): HostEntry[] =>
    entries
      .filter(({ list }) => list === name)
      .map(({ glob, source, layer }) => ({ pattern: glob, source, preset: layer === "preset" }));
  const network = networkListsOf(hostsOf("network.allow"), hostsOf("network.deny"), rules);
  const credentials = ofKind(statements, "credential")
    .map(({ name, definition, source }) => ({ name, ...definition, source }))
    .sort(byName);
  const upstreams = ofKind(statements, "upstream")
    .map(({ name, definition, source, layer }) => ({ name, definition, source, isFromProject: layer === "project" }))
    .sort(byName);
  const declared = ofKind(statements, "argument").map(({ definition }) => definition);
  const isLocked = ofKind(statements, "setting").some(({ key, value }) => key === "locked" && value === true);
  const hash = digestOf([
    level,
    settings,
    Object.values(paths).map((list) => asSet(list.map(({ glob, preset }) => [glob, preset]))),
    [network.allow, network.deny].map((list) => asSet(list.map(({ pattern, preset }) => [pattern, preset]))),
    credentials.map(({ name, env, hosts }) => [name, env, hosts]),
    digest,
    ...asSet(declared),
  ]);
  const shown = warnings.slice(0, SHOWN_WARNINGS).map(printable);
  if (warnings.length > shown.length) shown.push(`${warnings.length - shown.length} more warnings are not shown.`);
  return {
    hash,
    level,
    isLocked,
    settings,
    paths,
    network,
    credentials,
    rules,
    upstreams,
    arguments: declared,
    files,
    warnings: shown,
  };
}
