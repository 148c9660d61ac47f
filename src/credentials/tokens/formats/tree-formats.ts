// TOML and JSON files.
import { dirname, join } from "node:path";
import { parse, stringify } from "smol-toml";
import { tryOrUndefined } from "../../../common/errors.js";
import { isTable, type Table } from "../../../common/plain-object.js";
import { githubScopes } from "../code-hosts.js";
import { isTokenInUsername } from "../interception.js";
import { trustedText } from "../owner-files.js";
import { scopeOfHost, scopeOfUrl, type TokenScope } from "../token.js";
import type { TokenFormat } from "../token-finder.js";
import { CRATES_IO, PYPI_UPLOAD } from "../token-variables.js";
import { mapTable, tableOf, withUrls } from "./tables.js";

const CARGO_CONFIG = ["$CARGO_HOME", "~/.cargo"].flatMap((home) => [`${home}/config`, `${home}/config.toml`]);

export const cargoCredentials: TokenFormat = (text, finder) => {
  const { owner } = finder;
  const { registry, registries } = parse(text);
  const configured = tableOf(tryOrUndefined(() => parse(trustedText(owner, ...CARGO_CONFIG)).registries));
  const indexOf = (name: string): unknown =>
    owner.env[`CARGO_REGISTRIES_${name.toUpperCase().replaceAll("-", "_")}_INDEX`] ?? tableOf(configured[name]).index;
  const entry = (name: string, table: unknown, url: unknown): Table => {
    const token = finder.secret(name, String(tableOf(table).token ?? ""), scopeOfUrl(url), (value, swap) =>
      // Cargo sends the token as the whole header, so some registries have it start with a scheme.
      value.replace(/^(Bearer )?(.*)$/s, (_whole, scheme = "", rest) => scheme + swap(rest)),
    );
    return token ? { token } : {};
  };
  const others = mapTable(registries, (name, table) => entry(name, table, indexOf(name)));
  return stringify({ registry: entry("registry", registry, CRATES_IO), registries: others });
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
