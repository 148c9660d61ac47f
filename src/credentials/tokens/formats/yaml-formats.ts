import { parse as parseYaml, stringify as stringifyYaml } from "yaml";
import type { Table } from "../../../common/plain-object.js";
import { githubScopes, gitlabScopes, isEnterprise } from "../code-hosts.js";
import { outputOf } from "../owner-programs.js";
import { joinScopes, scopeOfUrl, type TokenScope } from "../token.js";
import { base64Wrapping, loginWrapping, type TokenFormat, type Wrapping } from "../token-finder.js";
import { ENTERPRISE_VARIABLES, RUBYGEMS } from "../token-variables.js";
import { bundlerSetting } from "./bundler-setting.js";
import { mapTable, tableOf, withUrls } from "./tables.js";

const parse = (text: string): Table => tableOf(parseYaml(text, { logLevel: "error", uniqueKeys: false }));
const stringify = (value: unknown): string => stringifyYaml(value, { lineWidth: 0, aliasDuplicateObjects: false });
const textOf = (value: unknown): string => String(value ?? "");

/** Yarn takes `user:password` as it is, or in base64. */
const identWrapping: Wrapping = (value, swap) =>
  (value.includes(":") ? loginWrapping : base64Wrapping(loginWrapping))(value, swap);

export const yarnrc: TokenFormat = (text, finder) => {
  const root = parse(text);
  const scopeAt = (url: unknown): TokenScope | undefined =>
    scopeOfUrl(finder.expand(textOf(url)).replace(/^\/\//, "https://"));
  const scopeOf = (table: Table): TokenScope | undefined => {
    const server = table.npmRegistryServer ?? finder.owner.env.YARN_NPM_REGISTRY_SERVER ?? root.npmRegistryServer;
    const main: TokenScope | undefined = server ? scopeAt(server) : { hosts: [], builtIn: "yarn" };
    return joinScopes(main, scopeAt(table.npmPublishRegistry ?? root.npmPublishRegistry));
  };
  const swapped = (table: unknown, scope: TokenScope | undefined): Table =>
    mapTable(table, (key, value) => {
      if (key === "npmAuthToken") return finder.secret(key, textOf(value), scope);
      if (key === "npmAuthIdent") return finder.secret(key, textOf(value), scope, identWrapping);
      if (key === "npmScopes") return mapTable(value, (_name, inner) => swapped(inner, scopeOf(tableOf(inner))));
      if (key === "npmRegistries") return mapTable(value, (url, inner) => swapped(inner, scopeAt(url)));
      return value;
    });
  return stringify(withUrls(swapped(root, scopeOf(root)), finder));
};

export const gemCredentials: TokenFormat = (text, finder) => {
  const scopeOf = (key: string): TokenScope | undefined =>
    scopeOfUrl(key === ":rubygems_api_key" ? finder.owner.env.RUBYGEMS_HOST || RUBYGEMS : key);
  return `---\n${stringify(mapTable(parse(text), (key, value) => finder.secret(key, textOf(value), scopeOf(key))))}`;
};

export const bundlerConfig: TokenFormat = (text, finder) => {
  const copy = mapTable(parse(text), (key, value) => bundlerSetting(key, textOf(value), finder));
  // Bundler reads only this form of YAML.
  return `---\n${Object.entries(copy)
    .map(([key, value]) => `${key}: ${JSON.stringify(textOf(value))}\n`)
    .join("")}`;
};

/** With one of these, gh would print it instead of the keyring's token. */
const WITHOUT_GH_TOKENS = Object.fromEntries(
  ["GH_TOKEN", "GITHUB_TOKEN", ...ENTERPRISE_VARIABLES].map((name) => [name, undefined]),
);

/** The copy has each host's active account. Without a token in the file, gh keeps it in the keyring. */
export const ghHosts: TokenFormat = (text, finder) => {
  const copy = mapTable(parse(text), (host, entry) => {
    const { oauth_token: stored, users, ...rest } = tableOf(entry);
    const scopes = githubScopes(host);
    const fromKeyring = async (): Promise<string | undefined> =>
      (await outputOf(finder.owner, "gh", ["auth", "token", "--hostname", host], { env: WITHOUT_GH_TOKENS }))?.trim();
    const oauth_token = stored ? finder.secret(host, textOf(stored), scopes) : finder.lazySecret(fromKeyring, scopes);
    if (isEnterprise(host)) for (const name of ENTERPRISE_VARIABLES) finder.variables.add(finder.kind, name, scopes);
    return { ...rest, oauth_token, ...(users ? { users: { [textOf(rest.user)]: { oauth_token } } } : {}) };
  });
  return stringify(copy);
};

export const glabConfig: TokenFormat = (text, finder) => {
  const swapped = (table: unknown, scopes: (TokenScope | undefined)[]): Table =>
    mapTable(table, (key, value) => {
      if (key === "hosts") return mapTable(value, (host, entry) => swapped(entry, scopesOf(host, tableOf(entry))));
      if (!/token$|secret|verifier/.test(key)) return value;
      return finder.secret(key, textOf(value), /^(?:job_)?token$/.test(key) ? scopes : undefined);
    });
  const scopesOf = (host: string, { api_host, api_protocol }: Table): (TokenScope | undefined)[] =>
    [...new Set([host, api_host || host])].flatMap((name) => gitlabScopes(`${api_protocol || "https"}://${name}`));
  return stringify(swapped(parse(text), []));
};
