// What an upstream's settings come to for one client: its credentials, its variables and its sandbox.

import { delimiter, isAbsolute, resolve } from "node:path";
import type { Account } from "../common/acting.js";
import { GateError } from "../common/errors.js";
import type { Environment } from "../common/locations.js";
import { matcherOf } from "../policy/environment.js";
import { isWithin } from "../policy/judging/path-glob.js";
import { joinNeeds } from "../policy/needs.js";
import type { Policy } from "../policy/policy.js";
import { listOf } from "../policy/rule-schema.js";
import type { Upstream, UpstreamDefinition } from "../policy/upstream-schema.js";
import { COMMON_VARIABLES, expanded, secretsOf, secretVariablesOf } from "../policy/upstream-secrets.js";
import { realPathOf, statsOf } from "../sandbox/disk.js";
import type { Program } from "../sandbox/plan.js";
import { isUsable } from "../terminal/backends/installed.js";
import type { Client } from "./client.js";
import { type Confiner, located, type Setting } from "./confiner.js";

interface Site {
  readonly env: Environment;
  readonly workspace: string;
  readonly account?: Account;
}

export interface Resolved {
  /** With the client's variables put in, and those that it `needs` among its own. */
  readonly definition: UpstreamDefinition;
  readonly missing: readonly string[];
  readonly secrets: readonly string[];
  /** A service's caller has chosen the host that would get the system's credentials. */
  readonly isDiverted: boolean;
}

const chosen = (env: Environment, test: (name: string) => boolean): Record<string, string> =>
  Object.fromEntries(Object.entries(env).flatMap(([name, value]) => (value && test(name) ? [[name, value]] : [])));

const originOf = ({ url = "" }: UpstreamDefinition): string | undefined =>
  URL.canParse(url) ? new URL(url).origin : undefined;

export function resolved({ definition: given }: Upstream, { env, workspace, account }: Site): Resolved {
  const { definition: own, missing } = expanded(given, { ...env, workspace });
  const definition = { ...own, env: { ...chosen(env, matcherOf(listOf(own.needs?.env))), ...own.env } };
  const secrets = [...secretsOf(definition), ...secretsOf({ env: secretVariablesOf(given, env) })];
  const isDiverted = !!account && originOf(own) !== originOf(expanded(given, {}).definition);
  return { definition, missing, secrets, isDiverted };
}

export const upstreamSecretsOf = ({ upstreams }: Policy, site: Site): string[] =>
  upstreams.flatMap((upstream) => resolved(upstream, site).secrets);

/**
 * Those that a terminal could come by. A service's caller cannot have what the system gives a server on HTTP, and a
 * stream that held back its beginning would spell it out to them, a letter at a time.
 */
export const reachableSecretsOf = ({ upstreams }: Policy, site: Site): string[] =>
  upstreams.flatMap((upstream) =>
    site.account && upstream.definition.url !== undefined
      ? secretsOf({ env: secretVariablesOf(upstream.definition, site.env) })
      : resolved(upstream, site).secrets,
  );

const cannotStart = (why: string, next: string): GateError => new GateError("bad_config", { what: why, next });

export function assertComplete({ missing, isDiverted }: Resolved): void {
  if (isDiverted) {
    throw cannotStart(
      "On a service, no variable of a caller's may choose the host in its url.",
      "Have the operator write the host out.",
    );
  }
  if (missing.length === 0) return;
  throw cannotStart(
    `Its settings name ${missing.join(", ")}, which is not set.`,
    "Set it where the client starts ptygate.",
  );
}

/** The program of a stdio server, and what it runs under: a terminal's sandbox, widened by its `needs`. */
export function launchOf(
  { command = "", args = [], cwd = ".", env, needs: given = {} }: UpstreamDefinition,
  client: Client,
  confiner: Confiner,
): { program: Program; setting: Setting } {
  const { layers, workspace, home } = client;
  if (!layers.canOpen) throw cannotStart("Level high needs the exec gate and bubblewrap.", layers.shortfall ?? "");
  const atHome = (text: string): string => text.replace(/^~(?=\/|$)/, () => home);
  const directory = resolve(workspace, atHome(cwd));
  if (!isUsable(directory, "isDirectory")) throw cannotStart(`${directory} is not a directory.`, "Mend its cwd.");
  const terminals = confiner.settingFor(client);
  const file = command.includes("/")
    ? resolve(directory, atHome(command))
    : confiner.trustedProgram(client, command, terminals);
  if (!file || !isUsable(file, "isFile")) {
    throw cannotStart(
      `The program "${command}" is not installed, or only where the agent can write.`,
      "Install it, or give its whole path.",
    );
  }
  // A link in the workspace is the agent's, and must not open what it leads to.
  const isNamedFile = (path: string): boolean =>
    isAbsolute(path) && realPathOf(path) === path && !isWithin(path, workspace) && !!statsOf(path)?.isFile();
  const isInstalled = !command.includes("/");
  const words = args.map(atHome);
  const files = [isInstalled ? (realPathOf(file) ?? file) : file, ...words].filter(isNamedFile);
  const needs = joinNeeds([given]);
  const widened = { ...needs, read: [...located(needs.read, client), ...files], write: located(needs.write, client) };
  const setting = needs.unconfined ? { isGated: layers.isGated } : confiner.settingFor(client, widened);
  const common = chosen(client.env, (name) => COMMON_VARIABLES.test(name));
  const PATH = confiner.trustedFolders(client, terminals).join(delimiter);
  return { program: { argv: [file, ...words], cwd: directory, env: { ...common, PATH, ...env } }, setting };
}
