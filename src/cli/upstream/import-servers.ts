import { mkdirSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { stringify } from "smol-toml";
import { GateError, messageOf } from "../../common/errors.js";
import { EXIT_FAILED_CHECK } from "../../common/exit-codes.js";
import { locationsOf } from "../../common/locations.js";
import { print, printJson, printLines } from "../../common/output.js";
import { isTable, type Table } from "../../common/plain-object.js";
import { printable } from "../../common/text/printable.js";
import { PolicyError } from "../../policy/load/diagnostics.js";
import { parseDocument } from "../../policy/load/document.js";
import { checkedStatements } from "../../policy/load/file-statements.js";
import { readPolicyText } from "../../policy/load/policy-text.js";
import type { PolicyInputs } from "../../policy/load/sources.js";
import type { UpstreamDefinition } from "../../policy/upstream/upstream-schema.js";
import { maskedDefinition } from "../../policy/upstream/upstream-secrets.js";
import { assertHuman } from "../daemon/human-client.js";
import { pinReviewsFor } from "./review-pins.js";

interface ImportedServer {
  readonly name: string;
  readonly definition?: UpstreamDefinition;
  readonly file?: string;
  /** Why it is not imported. */
  readonly skipped?: string;
  /** The client's own keys, which have no setting here. */
  readonly ignored?: readonly string[];
}

const MAX_FILE_BYTES = 32_000_000;
const MAX_NAME_CHARS = 32;
/** How clients spell each setting. */
const SPELLINGS: Readonly<Record<string, readonly string[]>> = {
  command: ["command"],
  args: ["args"],
  cwd: ["cwd"],
  env: ["env"],
  url: ["url", "serverUrl", "httpUrl"],
  headers: ["headers", "http_headers"],
};
const KNOWN_KEYS = [...Object.values(SPELLINGS).flat(), "type", "transport", "disabled", "enabled"];
const PTYGATE_PACKAGE = /^ptygate(@.*)?$/;

function serversIn(file: string, workspace: string): Table {
  const { text } = readPolicyText(file, MAX_FILE_BYTES);
  const content = Object(parseDocument(/\.(toml|jsonc?)$/i.test(file) ? file : `${file}.json`, text).value);
  const candidates = [content.mcpServers, content.servers, content.mcp?.servers, content.mcp_servers];
  const tables = [...candidates, content.projects?.[workspace]?.mcpServers].filter(isTable);
  if (tables.some((table) => Object.keys(table).length > 0)) return Object.assign({}, ...tables);
  throw new GateError("bad_config", {
    what: `${printable(file)} lists no MCP server.`,
    next: "Give the client's file that has mcpServers, servers or mcp_servers.",
  });
}

/** Editors use their own names for variables. */
function translateVariables(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(translateVariables);
  if (isTable(value))
    return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, translateVariables(inner)]));
  if (typeof value === "number" || typeof value === "boolean") return String(value);
  if (typeof value !== "string") return value;
  const renamed: Record<string, string> = { "env:": "", "workspaceFolder}": "workspace}", "userHome}": "HOME}" };
  return value.replace(/(?<=\$\{)(env:|workspaceFolder\}|userHome\})/g, (found) => renamed[found] ?? found);
}

const isEmpty = (value: unknown): boolean =>
  value == null || (typeof value === "object" && Object.keys(value).length === 0);

function entryOf(given: string, server: unknown): ImportedServer {
  const name = (given.match(/[A-Za-z0-9-]+/g) ?? []).join("_").slice(0, MAX_NAME_CHARS).replace(/_$/, "") || given;
  if (!isTable(server)) return { name, skipped: "It is not a table of settings." };
  if (server.disabled === true || server.enabled === false) return { name, skipped: "It is switched off." };
  if ([server.type, server.transport].includes("sse"))
    return { name, skipped: "ptygate does not speak the older SSE transport." };
  const settings = Object.entries(SPELLINGS).map(([key, spellings]) => [
    key,
    spellings.map((one) => server[one]).find((value) => !isEmpty(value)),
  ]);
  const present = Object.fromEntries(settings.filter(([, value]) => value !== undefined));
  const definition = translateVariables(present) as UpstreamDefinition;
  try {
    checkedStatements({ value: { upstream: { [name]: definition } }, at: () => name }, "user");
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    return { name, skipped: error.diagnostics.map(({ message }) => message).join(" ") };
  }
  const words = [basename(definition.command ?? ""), definition.command ?? "", ...(definition.args ?? []).slice(0, 2)];
  if (name === "ptygate" || words.some((word) => PTYGATE_PACKAGE.test(word)))
    return { name, skipped: "It is ptygate itself." };
  if (JSON.stringify(definition).includes("${input:"))
    return { name, skipped: "It has the editor ask for a value. Name a variable in its place." };
  return { name, definition, ignored: Object.keys(server).filter((key) => !KNOWN_KEYS.includes(key)) };
}

const tomlOf = (name: string, definition: UpstreamDefinition): string =>
  stringify({ upstream: { [name]: definition } }).trimEnd();

function saved(entry: ImportedServer, directory: string): ImportedServer {
  const { name, definition } = entry;
  if (!definition) return entry;
  const file = join(directory, `upstream-${name}.toml`);
  try {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    writeFileSync(file, `version = 1\n\n${tomlOf(name, definition)}\n`, { flag: "wx", mode: 0o600 });
    return { ...entry, file };
  } catch (error) {
    return { name, skipped: `${messageOf(error)}.` };
  }
}

/** Each server gets a file of its own, and nothing is overwritten. What is printed has no credentials. */
export async function runImport(
  inputs: PolicyInputs,
  file: string,
  { json, dryRun }: { json?: boolean; dryRun?: boolean },
): Promise<void> {
  await assertHuman(inputs);
  const { usesService, reviews } = await pinReviewsFor(inputs);
  if (usesService && !dryRun) {
    throw new GateError("bad_config", {
      what: "Nothing was written.",
      why: "On a service only the system's policy can add a server.",
      next: "Add --dry-run, and give what it prints to this host's operator.",
    });
  }
  const taken = new Set(reviews.map(({ name }) => name));
  const directory = join(locationsOf(inputs.env).config, "policy.d");
  const entries = Object.entries(serversIn(resolve(file), inputs.workspace)).map(([given, server]): ImportedServer => {
    const entry = entryOf(given, server);
    if (!entry.definition) return entry;
    if (taken.has(entry.name)) return { name: entry.name, skipped: "The policy already has a server of that name." };
    taken.add(entry.name);
    return dryRun ? entry : saved(entry, directory);
  });
  const shown = entries.map(({ definition, ...rest }) => ({
    ...rest,
    definition: definition && maskedDefinition(definition),
  }));
  const isAny = shown.some(({ definition }) => definition);
  if (!isAny) process.exitCode = EXIT_FAILED_CHECK;
  if (json) return printJson(shown);
  for (const { name, definition, file: written, skipped, ignored = [] } of shown) {
    printLines([
      skipped ? `# Skipped ${name}. ${skipped}` : written ? `# Wrote ${written}` : `# ${name} would be added.`,
      ignored.length > 0 && `# Not carried over: ${ignored.join(", ")}`,
      ...(definition ? tomlOf(name, definition).split("\n") : []),
      "",
    ]);
  }
  for (const warning of (await pinReviewsFor(inputs)).warnings) print(`# warning: ${warning}`);
  if (isAny && !dryRun) print("# Remove these servers from the client's file: there they go around the gate.");
}
