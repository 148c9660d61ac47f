import { shippedDocument, shippedFilesIn } from "../host/shipped-files.js";
import type { Level } from "../levels.js";
import type { PolicyFile } from "./policy-schema.js";
import { type Statement, statementsOf } from "./statement.js";

const cache = new Map<string, readonly Statement[]>();
let packs: readonly string[] | undefined;

export const presetFile = (level: Level): string => `policies/${level}.toml`;

export function packFiles(): readonly string[] {
  packs ??= shippedFilesIn("policies/packs");
  return packs;
}

/** Not validated, which would double the time of the first load. Tests and `policy check` validate the shipped files. */
export function shippedStatements(file: string): readonly Statement[] {
  let statements = cache.get(file);
  if (!statements) {
    const { value, at } = shippedDocument(file);
    statements = statementsOf(value as PolicyFile, "preset", at);
    cache.set(file, statements);
  }
  return statements;
}
