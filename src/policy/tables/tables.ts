import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "smol-toml";
import { z } from "zod";
import { GateError, messageOf } from "../../common/errors.js";
import { PACKAGE_ROOT } from "../../common/package-info.js";
import { NameIndex } from "../rules/name-index.js";
import { listOf } from "../rules/rule-schema.js";
import type { Match } from "../verdict.js";
import { type Tables, tablesSchema } from "./table-schema.js";

const KINDS = [
  "options",
  "paths",
  "wrapper",
  "interpreter",
  "downloader",
  "output",
  "reader",
  "needs",
  "helpers",
  "passive",
  "backup",
  "repository",
] as const;
type Kind = (typeof KINDS)[number];

/** Every entry of the tables that names one program. */
export type ProgramTables = Pick<Tables, Kind>;
export type TableEntry<K extends Kind = Kind> = Tables[K][number];
type BuiltInVerdict = Pick<Match, "id" | "reason" | "hint" | "source">;

interface LoadedTables {
  readonly programs: NameIndex<readonly [Kind, TableEntry], ProgramTables>;
  readonly variables: NameIndex<Tables["variable"][number], Tables["variable"]>;
  readonly built: NameIndex<true, boolean>;
  readonly verdicts: Map<string, BuiltInVerdict>;
}

const TABLES_DIRECTORY = join(PACKAGE_ROOT, "policies/tables");
let loaded: LoadedTables | undefined;

const damaged = (file: string, why: string): GateError =>
  new GateError("bad_config", { what: `ptygate's own ${file} cannot be used.`, why, next: "Reinstall ptygate." });

const byKind = (found: readonly (readonly [Kind, TableEntry])[]): ProgramTables =>
  Object.fromEntries(
    KINDS.map((kind) => [kind, found.filter(([of]) => of === kind).map(([, entry]) => entry)]),
  ) as ProgramTables;

const tableFiles = (): string[] =>
  readdirSync(TABLES_DIRECTORY)
    .filter((name) => name.endsWith(".toml"))
    .sort()
    .map((name) => join(TABLES_DIRECTORY, name));

function tablesIn(file: string, text: string): Partial<Tables> {
  try {
    return parse(text);
  } catch (error) {
    throw damaged(file, messageOf(error));
  }
}

/** For tests and `policy check`. A start leaves it out, since it takes longer than to read them. */
export function checkTables(): void {
  for (const file of tableFiles()) {
    const { error } = tablesSchema.safeParse(tablesIn(file, readFileSync(file, "utf8")));
    if (error) throw damaged(file, z.prettifyError(error));
  }
}

function load(): LoadedTables {
  const all: LoadedTables = {
    programs: new NameIndex(byKind),
    variables: new NameIndex((found) => [...found]),
    built: new NameIndex((found) => found.length > 0),
    verdicts: new Map(),
  };
  for (const file of tableFiles()) {
    const text = readFileSync(file, "utf8");
    const tables = tablesIn(file, text);
    for (const kind of KINDS) {
      for (const entry of tables[kind] ?? []) {
        const programs = listOf(entry.program).map((program) => program.toLowerCase());
        all.programs.add(programs, [kind, entry]);
      }
    }
    for (const entry of tables.variable ?? []) all.variables.add(listOf(entry.name), entry);
    for (const entry of tables.built ?? []) all.built.add(listOf(entry.name), true);
    for (const entry of tables.verdict ?? []) {
      const line = text.slice(0, text.indexOf(`"${entry.id}"`)).split("\n").length;
      all.verdicts.set(entry.id, { ...entry, source: `${file}:${line}` });
    }
  }
  return all;
}

/** The tables are part of the installed program, read once like its code. */
function tables(): LoadedTables {
  loaded ??= load();
  return loaded;
}

export const tablesFor = (program: string): ProgramTables => tables().programs.get(program);

export const variableContentKind = (name: string): Tables["variable"][number]["holds"] | undefined =>
  tables().variables.get(name)[0]?.holds;

export const isNamedLikeOutput = (folder: string): boolean => tables().built.get(folder.toLowerCase());

/** The words of one of the judge's own verdicts. */
export function builtInVerdict(id: string): BuiltInVerdict {
  const wording = tables().verdicts.get(id);
  if (!wording) throw damaged(TABLES_DIRECTORY, `It has no verdict ${id}.`);
  return wording;
}
