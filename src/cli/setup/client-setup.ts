import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { tryOrUndefined } from "../../common/errors.js";
import { type Environment, homeOf } from "../../common/locations.js";
import { toolsetNamed } from "../../mcp/toolsets/toolset-named.js";
import { LEVELS } from "../../policy/levels.js";
import { CLIENT_OPTIONS, type ClientFlags } from "../client-flags.js";
import { lenientReader } from "./client-file.js";
import type { ClientName } from "./client-names.js";
import { claudeCode } from "./clients/claude-code.js";
import { codex } from "./clients/codex.js";
import { cursor, vscode } from "./clients/editors.js";
import { gemini } from "./clients/gemini.js";
import type { McpClient, SetupContext, Site } from "./clients/mcp-client.js";
import { opencode } from "./clients/opencode.js";
import { valueAt } from "./edits/config-document.js";
import { passedVariables } from "./passed-variables.js";
import { argumentsFromEntry, mergedArguments, serverEntry } from "./server-entry.js";
import type { Location } from "./setting.js";

export const CLIENTS: Readonly<Record<ClientName, McpClient>> = {
  "claude-code": claudeCode,
  codex,
  gemini,
  opencode,
  cursor,
  vscode,
};

export const siteOf = (project: string, env: Environment = process.env): Site => ({
  env,
  home: homeOf(env),
  project,
  read: lenientReader(),
});

export const entryAt = ({ read }: Site, { file, path }: Location): unknown => valueAt(read(file), ...path);

/** A project's table may only add to the user's entry, and then is not one itself. */
export const hasEntryAt = (site: Site, location: Location): boolean =>
  ["command", "url", "httpUrl"].some((key) => valueAt(entryAt(site, location), key) !== undefined);

/** What a client's settings are made from. `given` are flags for the entry, on top of those that it has. */
export function contextOf(client: McpClient, site: Site, given: readonly string[], entry: Location): SetupContext {
  // A new entry hides a weaker one, and must not drop its `--level high`.
  const source = [entry, ...(client.entries(site).weaker ?? [])].find((location) => hasEntryAt(site, location));
  const args = mergedArguments((source && argumentsFromEntry(entryAt(site, source))) ?? [], given);
  if (client.workspace && !args.includes("--workspace")) args.unshift("--workspace", client.workspace);
  const flags: ClientFlags = tryOrUndefined(() => parseArgs({ args, options: CLIENT_OPTIONS }).values) ?? {};
  const workspace = flags.workspace && resolve(site.project, flags.workspace);
  const policy = {
    env: site.env,
    workspace: workspace ?? site.project,
    level: LEVELS.find((level) => level === flags.level),
    policyFiles: flags.policy?.map((file) => resolve(site.project, file)) ?? [],
  };
  return {
    ...site,
    entry,
    workspace,
    server: serverEntry(args),
    tools: toolsetNamed(flags.toolset).tools.map(({ name }) => name),
    variables: () => passedVariables(policy),
  };
}

/** What keeps the settings from working, and is the user's to change. */
export function obstaclesOf(client: McpClient, context: SetupContext): string[] {
  const { own, stronger = [] } = client.entries(context);
  const preferred = stronger.filter((location) => location.file !== own.file && hasEntryAt(context, location));
  return [
    ...preferred.map(
      ({ file, path }) => `${path.join(".")} in ${file} is used instead of the entry in ${own.file}. Remove it.`,
    ),
    ...(client.obstacles?.(context) ?? []),
  ];
}
