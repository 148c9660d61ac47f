// Checks and merges `[upstream.NAME]` and `[[argument]]`.

import type { Environment } from "../../common/locations.js";
import { type Finding, quoted } from "../load/diagnostics.js";
import { entriesFor } from "../load/path-settings.js";
import type { PolicyFile } from "../load/policy-schema.js";
import type { PolicyText } from "../load/policy-text.js";
import { ofKind, type Statement, type StatementOf } from "../load/statement.js";
import { type MergeAuthority, mayLoosen } from "../merge/merge-settings.js";
import { checkWordGlob } from "../rules/rule-check.js";
import { listOf } from "../rules/rule-schema.js";
import { UPSTREAM_NAME, UPSTREAM_NAME_RULE, type UpstreamDefinition } from "./upstream-schema.js";
import { literalSecretsOf, maskedDefinition, secretVariablesOf } from "./upstream-secrets.js";

const STDIO_KEYS = ["args", "cwd", "env", "needs"] as const;

function urlError(url: string): string | undefined {
  const isValid = url.startsWith("${") || (/^https?:\/\/\S+$/i.test(url) && (url.includes("${") || URL.canParse(url)));
  return isValid ? undefined : "url must start with http:// or https://, and have no spaces.";
}

/** No message quotes a value, which may be a credential. */
function definitionFindings(definition: UpstreamDefinition): Finding[] {
  const { command, url, env = {}, headers } = definition;
  if ((command === undefined) === (url === undefined))
    return [[[], "An upstream has either a command or a url. Give one of them."]];
  const misplaced = url === undefined ? (headers ? ["headers"] : []) : STDIO_KEYS.filter((key) => key in definition);
  const badNames = (key: string, table: object, pattern: RegExp): Finding[] =>
    Object.keys(table).flatMap((name): Finding[] =>
      pattern.test(name) ? [] : [[[key, name], `A name in ${key} has a character that it cannot have.`]],
    );
  return [
    ...misplaced.map((key): Finding => [[key], `${key} does not go with ${url ? "url" : "command"}. Remove it.`]),
    [["url"], url && urlError(url)],
    ...badNames("env", env, /^[^=\s\0]+$/),
    ...badNames("headers", headers ?? {}, /^[\w!#$%&'*+.^`|~-]+$/),
  ];
}

function globError(glob: string): string | undefined {
  try {
    checkWordGlob(glob);
    return undefined;
  } catch {
    return `${quoted(glob)} is not a valid glob. Close its brackets and braces.`;
  }
}

export function upstreamFindings({ upstream = {}, argument = [] }: PolicyFile): Finding[] {
  const ofServers = Object.entries(upstream).flatMap(([name, definition]): Finding[] =>
    UPSTREAM_NAME.test(name)
      ? definitionFindings(definition).map(([path, message]) => [["upstream", name, ...path], message])
      : [[["upstream", name], `${quoted(name)} cannot name an upstream. ${UPSTREAM_NAME_RULE}`]],
  );
  const ofArguments = argument.flatMap(({ tool }, index) =>
    listOf(tool).map((glob): Finding => [["argument", index, "tool"], globError(glob)]),
  );
  return [...ofServers, ...ofArguments];
}

/**
 * A server is a way out of the sandbox, and a declared argument can avoid a question, so both loosen. A later server
 * fully replaces one of the same name. Each server also yields a setting with masked credentials, for showing and
 * hashing.
 */
export function mergeUpstreams(statements: readonly Statement[], authority: MergeAuthority): Statement[] {
  const accepted = <Kind extends "upstream" | "argument">(kind: Kind): StatementOf<Kind>[] =>
    ofKind(statements, kind).filter((statement) => mayLoosen(statement, authority));
  const servers = new Map(accepted("upstream").map((server) => [server.name, server]));
  const shown = [...servers.values()].map(({ name, definition, source, layer }): Statement => {
    const value = Object.entries(maskedDefinition(definition)).map(([key, inner]) => `${key} ${plainText(inner)}`);
    return { kind: "setting", key: `upstream.${name}`, value: value.join(", "), source, layer };
  });
  return [...servers.values(), ...shown, ...accepted("argument")];
}

const plainText = (value: unknown): string =>
  JSON.stringify(value).replace(/\\.|"/g, (found) => (found === '"' ? "'" : found));

/** Keeps from terminals every variable and policy file that contains a server's credential. */
export function credentialGuards(
  statements: readonly Statement[],
  files: readonly PolicyText[],
  env: Environment,
): Statement[] {
  return ofKind(statements, "upstream").flatMap(({ definition, source }) => {
    const origin = { source, layer: "preset" } as const;
    const secretFile =
      literalSecretsOf(definition).length > 0 && files.find(({ file }) => source.startsWith(`${file}:`));
    return [
      ...entriesFor("env.drop", Object.keys(secretVariablesOf(definition, env)), origin),
      ...entriesFor("paths.hide", secretFile ? [secretFile.file, secretFile.realFile] : [], origin),
    ];
  });
}
