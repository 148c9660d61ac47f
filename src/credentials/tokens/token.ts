import { digestOf } from "../../common/digests.js";
import { tryOrUndefined } from "../../common/errors.js";
import { formatHost, normalizedPattern, parseHostPattern } from "../../policy/network/host-pattern.js";
import { type Login, PLACEHOLDER_PREFIX, type TokenRequest } from "./interception.js";

export const HTTPS_PORT = 443;
const HTTP_PORT = 80;

/** Where a token may be sent. The lists have host patterns. */
export interface TokenScope {
  readonly hosts: readonly string[];
  /** Where it may be sent without TLS. */
  readonly plainHosts?: readonly string[];
  readonly exceptHosts?: readonly string[];
  /** Also to that program's default registry. */
  readonly builtIn?: "npm" | "yarn";
  /** Only these programs' connections are read. Others reach the hosts untouched. */
  readonly programs?: RegExp;
}

export interface Token {
  /** The name that rules and questions use. */
  readonly name: string;
  readonly placeholder: string;
  readonly scope: TokenScope;
  /** `download` applies only to requests that read. */
  readonly basis?: "policy" | "download" | "agent";
  /** Called only once its use is allowed. Undefined if the user has none. */
  login(request: TokenRequest): Promise<Login | undefined>;
}

/** Why a login cannot be used. The program and the agent are told, so it has no secret. */
export class LoginError extends Error {}

/** It depends on no secret, so it gives nothing away, and the next daemon makes the same one. */
export const placeholderFor = (...identity: readonly unknown[]): string =>
  PLACEHOLDER_PREFIX + digestOf(identity).slice(0, 20);

/** Exactly that URL's scheme, host and port. Undefined if it is not an HTTP URL. */
export function scopeOfUrl(text: unknown): TokenScope | undefined {
  return tryOrUndefined(() => {
    const { protocol, hostname, port } = new URL(String(text).replace(/^\w+\+/, ""));
    if (hostname.includes("*") || !/^https?:$/.test(protocol)) return undefined;
    const isTls = protocol === "https:";
    const hosts = [normalizedPattern(`${hostname}:${port || (isTls ? HTTPS_PORT : HTTP_PORT)}`)];
    return isTls ? { hosts } : { hosts: [], plainHosts: hosts };
  });
}

/** For a setting with no scheme. Only an explicit port, other than that of HTTPS, allows plain HTTP. */
export function scopeOfPatterns(patterns: readonly string[]): TokenScope {
  const parsed = patterns.map(parseHostPattern);
  const plain = parsed.filter(({ port }) => port !== undefined && port !== HTTPS_PORT);
  return { hosts: parsed.map(formatHost), plainHosts: plain.map(formatHost) };
}

/** The same for one `host` or `host:port` from a file, which may be anything. */
export const scopeOfHost = (host: string): TokenScope | undefined =>
  /[*/]/.test(host) ? undefined : tryOrUndefined(() => scopeOfPatterns([host]));

export function joinScopes(...given: readonly (TokenScope | undefined)[]): TokenScope | undefined {
  const scopes = given.filter((scope) => scope !== undefined);
  if (scopes.length === 0) return undefined;
  return {
    hosts: scopes.flatMap(({ hosts }) => hosts),
    plainHosts: scopes.flatMap(({ plainHosts = [] }) => plainHosts),
    builtIn: scopes.find(({ builtIn }) => builtIn)?.builtIn,
  };
}
