import { type Document, parseDocument } from "./document.js";
import { type Fault, throwAny } from "./fault.js";
import type { PolicyFile } from "./file-schema.js";
import { validated } from "./schema-faults.js";
import { type LayerName, type Statement, statementsOf } from "./statement.js";

function misplacedFaults(content: PolicyFile, layer: LayerName, document: Document): Fault[] {
  return (["min_level", "locked"] as const)
    .filter((key) => layer !== "system" && content[key] !== undefined)
    .map((key) => ({
      at: document.at([key]),
      message: `${key} counts only in the system layer. Move it to /etc/ptygate/policy.toml.`,
    }));
}

/** Throws all that is wrong with the document by itself. */
export function checkedStatements(document: Document, layer: LayerName): Statement[] {
  const content = validated(document);
  throwAny(misplacedFaults(content, layer, document));
  return statementsOf(content, layer, document.at);
}

export const fileStatements = (file: string, text: string, layer: LayerName): Statement[] =>
  checkedStatements(parseDocument(file, text), layer);
