import { z } from "zod";
import { shippedDocument } from "../host/shipped-files.js";
import { listOf, type PathCondition, words } from "../rules/rule-schema.js";

export const AUTORUN_FILE = "policies/autorun.toml";

const list = z.array(z.string().min(1)).min(1);
const patterns = { runs: list.optional(), harmless: list.optional() };

/** docs/autorun.md says what each key means. */
export const autorunSchema = z.strictObject({
  git: z.strictObject({ doc: words, hooks: list, ...patterns }),
  file: z.array(
    z.strictObject({
      by: z.string(),
      doc: words,
      paths: list,
      protected: z.boolean().optional(),
      format: z.enum(["json", "toml", "text"]).optional(),
      ...patterns,
      routine: list.optional(),
      restricts: list.optional(),
    }),
  ),
});

export type AutorunTable = z.infer<typeof autorunSchema>;

let loaded: AutorunTable | undefined;

export function autorunTable(): AutorunTable {
  loaded ??= shippedDocument(AUTORUN_FILE).value as AutorunTable;
  return loaded;
}

/** A condition's own globs, and the table's if it asks for them. */
export function globsOf({ glob, autorun }: PathCondition): readonly string[] {
  const listed = autorun ? autorunTable().file.flatMap((entry) => (entry.protected ? entry.paths : [])) : [];
  return [...listOf(glob), ...listed.map((path) => `**/${path}`)];
}
