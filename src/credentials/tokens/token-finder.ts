import type { CredentialOwner } from "../broker.js";
import { isTokenInUsername } from "./interception.js";
import { placeholderFor, scopeOfUrl, type Token, type TokenScope } from "./token.js";
import type { Scopes, TokenKind, TokenVariables } from "./token-variables.js";

/** Turns a file's text, with LF line ends and no BOM, into that of its copy. Comments go, since old tokens linger there. */
export type TokenFormat = (text: string, finder: TokenFinder) => string;

/** How a setting wraps its secret. It calls `swap` with the secret, and wraps the placeholder the same way. */
export type Wrapping = (value: string, swap: (secret: string) => string) => string;

export interface FoundToken extends Omit<Token, "login"> {
  readonly value: string | (() => Promise<string | undefined>);
}

/** `${NAME}`, with npm's `?`, yarn's default or Maven's `env.` */
const REFERENCE = /\$\{(?:env\.)?(\w+)\??(?::?-([^${}]*))?\}/g;
const URL_LOGIN = /\b(https?:\/\/)([^\s/?#"<>]+)@([^\s/?#"'<>,|@]+)/gi;

export const loginWrapping: Wrapping = (pair, swap) => {
  const [, username = pair, password = ""] = /^([^:]*):(.*)$/s.exec(pair) ?? [];
  return isTokenInUsername(password) ? swap(username) + pair.slice(username.length) : `${username}:${swap(password)}`;
};

export const base64Wrapping =
  (inner: Wrapping = (value, swap) => swap(value)): Wrapping =>
  (value, swap) =>
    Buffer.from(inner(Buffer.from(value, "base64").toString(), swap)).toString("base64");

/** The value of a header such as `Authorization`. */
export const headerWrapping: Wrapping = (value, swap) => {
  const [, scheme = "", rest = ""] = /^((?:basic|bearer|token) +)?(.*)$/is.exec(value) ?? [];
  return scheme + (/^basic/i.test(scheme) ? base64Wrapping(loginWrapping)(rest, swap) : swap(rest));
};

const percentDecoded = (text: string): string =>
  text.replace(/(?:%[\da-f]{2})+/gi, (codes) => Buffer.from(codes.replaceAll("%", ""), "hex").toString());

/** Collects the secrets of one file, and gives its format what to write in their place. */
export class TokenFinder {
  readonly tokens: FoundToken[] = [];
  hasSecret = false;
  /** The names of the settings whose secret has no known host. */
  readonly removed: string[] = [];
  /** How many placeholders each set of hosts has. */
  readonly #counts = new Map<string, number>();

  constructor(
    /** The file's path, or the variable's name. */
    readonly source: string,
    readonly kind: TokenKind,
    readonly variables: TokenVariables,
    readonly owner: CredentialOwner,
    /** Under Landlock, where the copy of each real path is. */
    readonly movedFiles: ReadonlyMap<string, string> = new Map(),
  ) {}

  /** For a setting that is no secret, such as a registry's URL. */
  expand(text: string): string {
    return text.replace(REFERENCE, (whole, name, fallback) => this.owner.env[name] || fallback || whole);
  }

  /** What the copy has for the setting `key`: a placeholder or, without a scope, nothing. */
  secret(
    key: string,
    written: string,
    scopes: Scopes | TokenScope | undefined,
    wrapping?: Wrapping,
    kind = this.kind,
  ): string {
    const known = [scopes].flat().filter((scope) => scope !== undefined);
    const references = Array.from(written.matchAll(REFERENCE), ([whole, name = "", fallback]) => ({
      whole,
      name,
      fallback,
    }));
    const isLeft = ({ name, fallback }: (typeof references)[number]): boolean =>
      !fallback && (known.length === 0 || !this.variables.valueOf(name));
    if (!written || references.some(isLeft)) return written;
    const value = written.replace(REFERENCE, (_whole, name, fallback) => this.variables.valueOf(name) ?? fallback);
    const variable = references.find(({ whole, name }) => whole === written && this.variables.valueOf(name))?.name;
    if (known.length === 0) return this.remove(key);
    this.hasSecret = true;
    const swap = (secret: string): string => {
      const placeholder = this.#add(secret, known, kind, variable);
      for (const { name } of references) {
        const held = this.variables.valueOf(name);
        if (held && [held, percentDecoded(held)].includes(secret)) this.variables.env[name] = placeholder;
      }
      return placeholder;
    };
    const standIn = wrapping ? wrapping(value, swap) : swap(value);
    // A project's own settings may refer to it too.
    if (variable) this.variables.env[variable] = standIn;
    return standIn;
  }

  /** Notes that the copy lacks the secret of the setting `key`. */
  remove(key: string): "" {
    this.hasSecret = true;
    this.removed.push(key);
    return "";
  }

  /** A placeholder for a token that is fetched at first use. */
  lazySecret(fetch: () => Promise<string | undefined>, scopes: Scopes): string {
    return this.#add(
      fetch,
      scopes.filter((scope) => scope !== undefined),
      this.kind,
    );
  }

  /** Swaps the password in each URL of `text`. */
  urls(text: string): string {
    return text.replace(URL_LOGIN, (_whole, scheme: string, login: string, host: string) => {
      const wrapping: Wrapping = (pair, swap) => loginWrapping(pair, (secret) => swap(percentDecoded(secret)));
      return `${scheme}${this.secret(host, login, scopeOfUrl(this.expand(scheme + host)), wrapping)}@${host}`;
    });
  }

  #add(value: FoundToken["value"], scopes: readonly TokenScope[], kind: TokenKind, variable?: string): string {
    const hosts = scopes.map(({ hosts, plainHosts }) => [hosts, plainHosts]);
    const key = JSON.stringify(hosts);
    const count = this.#counts.get(key) ?? 0;
    if (!variable) this.#counts.set(key, count + 1);
    const placeholder = variable ? placeholderFor(variable) : placeholderFor(this.source, hosts, count);
    for (const scope of scopes) this.tokens.push({ ...kind, placeholder, scope, value });
    return placeholder;
  }
}
