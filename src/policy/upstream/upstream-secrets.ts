// The credentials in an upstream's settings: expanding, finding and masking them.
import { tryOrUndefined } from "../../common/errors.js";
import type { Environment } from "../../common/locations.js";
import type { UpstreamDefinition } from "./upstream-schema.js";

/** `${NAME}` and `${NAME:-default}`, as in MCP clients' configuration files. `$${` is an escaped `${`. */
const REFERENCE = /\$\$\{|\$\{(\w+)(?::-([^}]*))?\}/g;
const SECRET_NAME =
  /token|secret|passw|passphrase|credential|cookie|authoriz|(api|access|private).?key|(^|[-_])(key|pass|pwd|pat|auth)$/i;
const URL_IN_TEXT = /[a-z][a-z0-9+.-]{0,30}:\/\/\S+/gi;
/** A shorter value under an ordinary name is a setting, such as a region. */
const OPAQUE_CHARS = 12;
const MASK = "***";

/** Every server gets these variables, so they are never treated as secrets. */
export const COMMON_VARIABLES = /^(PATH|HOME|USER|LOGNAME|SHELL|TZ|TMPDIR|LANG|LANGUAGE|LC_[A-Z]+)$/;

export const isSecretName = (name: string): boolean => SECRET_NAME.test(name);

function mapTexts(definition: UpstreamDefinition, change: (text: string) => string): UpstreamDefinition {
  const { command, args, cwd, env, url, headers } = definition;
  const table = (values: Record<string, string>): Record<string, string> =>
    Object.fromEntries(Object.entries(values).map(([name, value]) => [name, change(value)]));
  return {
    ...definition,
    ...(command && { command: change(command) }),
    ...(args && { args: args.map(change) }),
    ...(cwd && { cwd: change(cwd) }),
    ...(env && { env: table(env) }),
    ...(url && { url: change(url) }),
    ...(headers && { headers: table(headers) }),
  };
}

/** Substitutes the client's variables. `missing` lists the referenced ones that are not set. */
export function expandVariables(
  given: UpstreamDefinition,
  variables: Environment,
): { definition: UpstreamDefinition; missing: string[] } {
  const missing = new Set<string>();
  const definition = mapTexts(given, (text) =>
    text.replace(REFERENCE, (found, name?: string, fallback?: string) => {
      if (name === undefined) return found.slice(1);
      const set = Object.hasOwn(variables, name) ? variables[name] : undefined;
      const value = set || (fallback ?? set);
      if (value === undefined) missing.add(name);
      return value ?? "";
    }),
  );
  return { definition, missing: [...missing] };
}

/** The referenced variables that contain a credential, judged by their name and value or by where they are used. */
export function secretVariablesOf(definition: UpstreamDefinition, variables: Environment): Record<string, string> {
  const inUse = secretsOf(expandVariables(definition, variables).definition);
  const found: [string, string][] = [];
  mapTexts(definition, (text) => {
    for (const [, name = ""] of text.matchAll(REFERENCE)) {
      const value = Object.hasOwn(variables, name) && !COMMON_VARIABLES.test(name) && variables[name];
      if (value && (secretsUnder(name, value).length > 0 || inUse.includes(value))) found.push([name, value]);
    }
    return text;
  });
  return Object.fromEntries(found);
}

export const percentDecoded = (text: string): string => tryOrUndefined(() => decodeURIComponent(text)) ?? text;

/** The credentials in a URL, encoded for HTTP Basic authentication. */
export function basicLoginOf(url = ""): string | undefined {
  const { username = "", password = "" } = URL.canParse(url) ? new URL(url) : {};
  return username || password
    ? Buffer.from(`${percentDecoded(username)}:${percentDecoded(password)}`).toString("base64")
    : undefined;
}

/** Services put a key in the password, the user name, the query or a long path segment. */
function secretsInUrl(url: string): string[] {
  const [, login = "", path = "", query = ""] = /^[^/]*\/\/(?:([^/?#]*)@)?[^/?#]*([^?#]*)\??([^#]*)/.exec(url) ?? [];
  const values = query.split("&").flatMap((pair) => secretsUnder(...splitAt(pair, "=")));
  const pieces = path.split("/").filter((piece) => piece.length >= 16 && /\d/.test(piece));
  const password = login.slice(login.indexOf(":") + 1);
  return [password, ...values, ...pieces].flatMap((secret) => [secret, percentDecoded(secret)]);
}

function splitAt(text: string, mark: string): [string, string] {
  const at = text.indexOf(mark);
  return at < 0 ? [text, ""] : [text.slice(0, at), text.slice(at + 1)];
}

const secretsInUrls = (text: string): string[] => (text.match(URL_IN_TEXT) ?? []).flatMap(secretsInUrl);

/** The secrets in the value of a variable or header. */
function secretsUnder(name: string, value: string): string[] {
  if (/^[a-z][a-z0-9+.-]{0,30}:\/\//i.test(value)) return secretsInUrls(value);
  const isSecret = isSecretName(name) || (value.length >= OPAQUE_CHARS && !/^~?\//.test(value));
  return isSecret ? [value, value.replace(/^(Bearer|Basic|Token) +/i, "")] : [];
}

function secretsInArguments(args: readonly string[]): string[] {
  return args.flatMap((argument, at) => {
    const before = args[at - 1] ?? "";
    const [, name = "", value = ""] = /^([\w-]+)(?:=|: *)(?!\/\/)(.*)$/s.exec(argument) ?? [];
    const isValueOfFlag = /^-[\w-]+$/.test(before) && isSecretName(before) && !argument.startsWith("-");
    return [
      ...secretsInUrls(argument),
      ...(isSecretName(name) ? secretsUnder(name, value) : []),
      ...(isValueOfFlag ? [argument] : []),
    ];
  });
}

/** Longest first, so that replacing them in order leaves no part of one behind. */
export function secretsOf({ args = [], env, headers, url = "" }: UpstreamDefinition): string[] {
  const named = [...Object.entries(env ?? {}), ...Object.entries(headers ?? {})];
  const all = [
    ...named.flatMap(([name, value]) => (COMMON_VARIABLES.test(name) ? [] : secretsUnder(name, value))),
    ...secretsInArguments(args),
    ...secretsInUrls(url),
  ];
  return [...new Set(all)].filter(Boolean).sort((one, other) => other.length - one.length);
}

const isOnlyReference = (text: string): boolean => /^((Bearer|Basic|Token) +)?\$\{\w+\}$/i.test(text);

/** The secrets written in the policy file itself, instead of referenced as variables. */
export const literalSecretsOf = (definition: UpstreamDefinition): string[] =>
  secretsOf(definition).filter((secret) => !isOnlyReference(secret));

export function maskedDefinition(definition: UpstreamDefinition): UpstreamDefinition {
  const secrets = literalSecretsOf(definition);
  const masked = (text: string): string => secrets.reduce((rest, secret) => rest.replaceAll(secret, MASK), text);
  const { args, url } = definition;
  return {
    ...mapTexts(definition, (text) => (isOnlyReference(text) ? text : MASK)),
    ...(definition.command && { command: definition.command }),
    ...(definition.cwd && { cwd: definition.cwd }),
    ...(args && { args: args.map(masked) }),
    ...(url && { url: masked(url) }),
  };
}
