// TOML and JSON files.
import { dirname, join } from "node:path";
import { parse, stringify } from "smol-toml";
import { tryOrUndefined } from "../../../common/errors.js";
import { isTable, type Table } from "../../../common/plain-object.js";
import { GIT_URL_LOGIN, githubScopes } from "../code-hosts.js";
import { isTokenInUsername } from "../interception.js";
import { inCargoHome, trustedText } from "../owner-files.js";
import { scopeOfHost, scopeOfUrl, type TokenScope } from "../token.js";
import type { TokenFinder, TokenFormat } from "../token-finder.js";
import { CRATES_IO, PYPI_UPLOAD } from "../token-variables.js";
import { mapTable, tableOf, withUrls } from "./tables.js";

/** Swaps the tokens of `registry` and `registries`. `configured` has the registries' indexes. */
function withCargoTokens(root: Table, configured: unknown, finder: TokenFinder): Table {
  const indexOf = (name: string): unknown =>
    finder.owner.env[`CARGO_REGISTRIES_${name.toUpperCase().replaceAll("-", "_")}_INDEX`] ??
    tableOf(tableOf(configured)[name]).index;
  const entry = (name: string, table: unknown, url: unknown): Table => {
    const { token: written, "secret-key": key, ...rest } = tableOf(table);
    finder.secret(`${name}.secret-key`, String(key ?? ""), undefined);
    const token = finder.secret(name, String(written ?? ""), scopeOfUrl(url), (value, swap) =>
      // Cargo sends the token as the whole header, so some registries have it start with a scheme.
      value.replace(/^(Bearer )?(.*)$/s, (_whole, scheme = "", rest) => scheme + swap(rest)),
    );
    return token ? { ...rest, token } : rest;
  };
  return mapTable(root, (key, value) => {
    if (key === "registry") return entry(key, value, CRATES_IO);
    return key === "registries" ? mapTable(value, (name, table) => entry(name, table, indexOf(name))) : value;
  });
}

export const cargoCredentials: TokenFormat = (text, finder) => {
  const { registry = {}, registries = {} } = parse(text);
  const configured = tryOrUndefined(() => parse(trustedText(finder.owner, ...inCargoHome("config"))).registries);
  return stringify(withCargoTokens({ registry, registries }, configured, finder));
};

export const cargoConfig: TokenFormat = (text, finder) => {
  const root = parse(text);
  // An index may be a git repository, whose URL often has only a user's name.
  const urls = (value: string): string => (GIT_URL_LOGIN.test(value) ? finder.urls(value) : value);
  return stringify(withUrls(withCargoTokens(root, root.registries, finder), { urls }));
};

export const composerAuth: TokenFormat = (text, finder) => {
  const copy = mapTable(JSON.parse(text), (method, hosts) =>
    mapTable(hosts, (key, entry) => {
      const host = key.replace(/\/.*/, "");
      const scopes: (TokenScope | undefined)[] = method === "github-oauth" ? githubScopes(host) : [scopeOfHost(host)];
      // A code host's token reads far more than packages, so its use asks.
      const kind = /^(?:http-basic|bearer)$/.test(method) ? finder.kind : { name: finder.kind.name };
      const isSent = /^(?:http-basic|bearer|github-oauth|gitlab-(?:oauth|token)|forgejo-token)$/.test(method);
      const secret = (value: unknown, isKnown = isSent): string =>
        finder.secret(`${method}.${key}`, String(value), isKnown ? scopes : undefined, undefined, kind);
      if (typeof entry === "string") return secret(entry);
      const isInUsername = method === "http-basic" && isTokenInUsername(String(tableOf(entry).password ?? ""));
      const secretField = isInUsername ? /^username$/ : /^(?:password|token)$/;
      return mapTable(entry, (field, value) => {
        if (secretField.test(field)) return secret(value);
        return /^(?:username|password|expires-at)$/.test(field) ? value : secret(value, false);
      });
    }),
  );
  return JSON.stringify(copy);
};

/** A registry is a URL, or a table with its `url` and login. Bun refers to a variable as `$NAME`. */
export const bunfig: TokenFormat = (text, finder) => {
  const swapped = (table: unknown): Table =>
    mapTable(table, (key, value) => {
      if (isTable(value)) return swapped(value);
      if (key !== "token" && key !== "password") return withUrls(value, finder);
      const { url } = tableOf(table);
      const written = String(value).replace(/^\$(\w+)$/, (_whole, name) => `\${${name}}`);
      const standIn = finder.secret(key, written, url ? scopeOfUrl(url) : { hosts: [], builtIn: "npm" });
      return standIn === written ? value : standIn;
    });
  return stringify(swapped(parse(text)));
};

export const poetryAuth: TokenFormat = (text, finder) => {
  const config = tryOrUndefined(() => parse(trustedText(finder.owner, join(dirname(finder.source), "config.toml"))));
  const secret = (name: string, value: unknown): string => {
    const url = tableOf(tableOf(config?.repositories)[name]).url ?? (name === "pypi" ? PYPI_UPLOAD : undefined);
    return finder.secret(name, String(value), scopeOfUrl(url));
  };
  const settings = parse(text);
  return stringify({
    ...settings,
    "pypi-token": mapTable(settings["pypi-token"], secret),
    "http-basic": mapTable(settings["http-basic"], (name, login) =>
      mapTable(login, (field, value) => (field === "password" ? secret(name, value) : value)),
    ),
  });
};
