import { join } from "node:path";
import { z } from "zod";
import { PACKAGE_ROOT } from "../../common/package-info.js";
import { damagedFileError, shippedDocument, shippedFilesIn } from "../host/shipped-files.js";
import type { PolicyDocument } from "../load/document.js";
import { NameIndex } from "../rules/name-index.js";
import { listOf } from "../rules/rule-schema.js";
import type { Match } from "../verdict.js";
import { AUTORUN_FILE, autorunSchema } from "./autorun-table.js";
import { programTables, type Tables, tablesSchema } from "./table-schema.js";

type Kind = keyof typeof programTables;
const KINDS = Object.keys(programTables) as Kind[];

/** The table entries that name one program. */
export type ProgramTables = Pick<Tables, Kind>;
export type TableEntry<K extends Kind = Kind> = Tables[K][number];
type BuiltInVerdict = Pick<Match, "id" | "reason" | "hint" | "source">;

const TABLES_DIRECTORY = join(PACKAGE_ROOT, "policies/tables");

const byKind = (found: readonly (readonly [Kind, TableEntry])[]): ProgramTables =>
  Object.fromEntries(
    KINDS.map((kind) => [kind, found.filter(([of]) => of === kind).map(([, entry]) => entry)]),
  ) as ProgramTables;

/** For tests and `policy check`. Start-up skips this, because validating the tables takes longer than reading them. */
export function checkTables(): void {
  for (const file of [...shippedFilesIn(TABLES_DIRECTORY), AUTORUN_FILE]) {
    const { error } = (file === AUTORUN_FILE ? autorunSchema : tablesSchema).safeParse(shippedDocument(file).value);
    if (error) throw damagedFileError(file, z.prettifyError(error));
  }
}

class TableIndex {
  readonly programs = new NameIndex(byKind);
  readonly variables = new NameIndex((found: readonly Tables["variable"][number][]) => found);
  readonly built = new NameIndex((found: readonly true[]) => found.length > 0);
  readonly verdicts = new Map<string, BuiltInVerdict>();

  constructor(documents: readonly PolicyDocument[]) {
    for (const { value, at } of documents) {
      const tables = value as Partial<Tables>;
      for (const kind of KINDS) {
        for (const entry of tables[kind] ?? []) {
          const programs = listOf(entry.program).map((program) => program.toLowerCase());
          this.programs.add(programs, [kind, entry]);
        }
      }
      for (const entry of tables.variable ?? []) this.variables.add(listOf(entry.name), entry);
      for (const entry of tables.built ?? []) this.built.add(listOf(entry.name), true);
      for (const [index, entry] of tables.verdict?.entries() ?? [])
        this.verdicts.set(entry.id, { ...entry, source: at(["verdict", index, "id"]) });
    }
  }
}

let loaded: TableIndex | undefined;

function tables(): TableIndex {
  loaded ??= new TableIndex(shippedFilesIn(TABLES_DIRECTORY).map(shippedDocument));
  return loaded;
}

export const tablesFor = (program: string): ProgramTables => tables().programs.get(program);

export const variableContentKind = (name: string): Tables["variable"][number]["holds"] | undefined =>
  tables().variables.get(name)[0]?.holds;

export const isNamedLikeOutput = (directory: string): boolean => tables().built.get(directory.toLowerCase());

/** The reason and hint of a verdict that comes from the judge itself, not from a rule. */
export function builtInVerdict(id: string): BuiltInVerdict {
  const wording = tables().verdicts.get(id);
  if (!wording) throw damagedFileError(TABLES_DIRECTORY, `It has no verdict ${id}.`);
  return wording;
}
