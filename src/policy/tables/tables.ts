import { join } from "node:path";
import { z } from "zod";
import { PACKAGE_ROOT } from "../../common/package-info.js";
import { damagedFileError, shippedDocument, shippedFilesIn } from "../host/shipped-files.js";
import { NameIndex } from "../rules/name-index.js";
import { listOf } from "../rules/rule-schema.js";
import type { Match } from "../verdict.js";
import { programTables, type Tables, tablesSchema } from "./table-schema.js";

type Kind = keyof typeof programTables;
const KINDS = Object.keys(programTables) as Kind[];

/** The table entries that name one program. */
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

const byKind = (found: readonly (readonly [Kind, TableEntry])[]): ProgramTables =>
  Object.fromEntries(
    KINDS.map((kind) => [kind, found.filter(([of]) => of === kind).map(([, entry]) => entry)]),
  ) as ProgramTables;

/** For tests and `policy check`. Start-up skips this, because validating the tables takes longer than reading them. */
export function checkTables(): void {
  for (const file of shippedFilesIn(TABLES_DIRECTORY)) {
    const { error } = tablesSchema.safeParse(shippedDocument(file).value);
    if (error) throw damagedFileError(file, z.prettifyError(error));
  }
}

function load(): LoadedTables {
  const all: LoadedTables = {
    programs: new NameIndex(byKind),
    variables: new NameIndex((found) => [...found]),
    built: new NameIndex((found) => found.length > 0),
    verdicts: new Map(),
  };
  for (const file of shippedFilesIn(TABLES_DIRECTORY)) {
    const document = shippedDocument(file);
    const tables = document.value as Partial<Tables>;
    for (const kind of KINDS) {
      for (const entry of tables[kind] ?? []) {
        const programs = listOf(entry.program).map((program) => program.toLowerCase());
        all.programs.add(programs, [kind, entry]);
      }
    }
    for (const entry of tables.variable ?? []) all.variables.add(listOf(entry.name), entry);
    for (const entry of tables.built ?? []) all.built.add(listOf(entry.name), true);
    for (const [index, entry] of tables.verdict?.entries() ?? [])
      all.verdicts.set(entry.id, { ...entry, source: document.at(["verdict", index, "id"]) });
  }
  return all;
}

function tables(): LoadedTables {
  loaded ??= load();
  return loaded;
}

export const tablesFor = (program: string): ProgramTables => tables().programs.get(program);

export const variableContentKind = (name: string): Tables["variable"][number]["holds"] | undefined =>
  tables().variables.get(name)[0]?.holds;

export const isNamedLikeOutput = (folder: string): boolean => tables().built.get(folder.toLowerCase());

/** The reason and hint of a verdict that comes from the judge itself, not from a rule. */
export function builtInVerdict(id: string): BuiltInVerdict {
  const wording = tables().verdicts.get(id);
  if (!wording) throw damagedFileError(TABLES_DIRECTORY, `It has no verdict ${id}.`);
  return wording;
}
