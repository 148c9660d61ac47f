import { isDeepStrictEqual } from "node:util";
import { tryOrUndefined } from "../../common/errors.js";
import { isTable, type Table } from "../../common/plain-object.js";
import { policyErrorAt } from "../../policy/load/diagnostics.js";
import { parseDocument } from "../../policy/load/document.js";
import type { McpClient } from "./mcp-clients.js";
import { argumentsFromEntry, mergedArguments, serverEntry } from "./server-entry.js";
import { editJson, editToml } from "./text-edits.js";

const NAME = "ptygate";
const BYTE_ORDER_MARK = "\uFEFF";
const BY_HAND = "Without --write, the command prints the entry for you to put in.";

/** The parsers' tables differ in their prototypes. */
const isSame = (one: unknown, other: unknown): boolean =>
  isDeepStrictEqual(structuredClone(one), structuredClone(other));

/** The text of a client's file with ptygate among its servers. `given` are the flags for it. */
export function mergeServerEntry(client: McpClient, file: string, saved: string, given: readonly string[]): string {
  const mark = saved.startsWith(BYTE_ORDER_MARK) ? BYTE_ORDER_MARK : "";
  let text = saved.slice(mark.length);
  const { value, at } = parseDocument(file, text);
  const tableAt = (found: unknown, ...path: string[]): Table => {
    if (found === undefined || isTable(found)) return found ?? {};
    const subject = path.join(".") || "The file";
    throw policyErrorAt(at(path), `${subject} must contain keys and their values. Fix or remove it.`);
  };
  const root = tableAt(value);
  const servers = tableAt(root[client.servers], client.servers);
  const path = [client.servers, NAME];
  const old = tableAt(servers[NAME], ...path);
  const oldEnv = tableAt(old.env, ...path, "env");
  const oldArguments = NAME in servers ? argumentsFromEntry(old) : [];
  const conflict = `A server named ${NAME} is there, and is started in another way. Rename or remove it.`;
  if (!oldArguments) throw policyErrorAt(at(path), conflict);

  const args = mergedArguments(oldArguments, given);
  if (client.workspace && !args.includes("--workspace")) args.unshift("--workspace", client.workspace);
  const { env, ...launch } = { ...(client.type && { type: client.type }), ...serverEntry(args) };
  const entry: Table = { ...old, ...launch, ...(env && { env: { ...env, ...oldEnv } }) };

  const edit = file.endsWith(".toml") ? editToml : editJson;
  const set = (table: string[], current: Table, values: Table): void => {
    for (const [key, wanted] of Object.entries(values)) {
      if (isTable(current[key]) && isTable(wanted)) set([...table, key], current[key], wanted);
      else if (!isSame(current[key], wanted)) text = edit(text, [...table, key], wanted);
    }
  };
  set([client.servers], servers, { [NAME]: entry });

  const expected = { ...root, [client.servers]: { ...servers, [NAME]: entry } };
  if (tryOrUndefined(() => isSame(parseDocument(file, text).value, expected))) return mark + text;
  throw policyErrorAt(file, `Its layout allows no safe edit. ${BY_HAND}`);
}
