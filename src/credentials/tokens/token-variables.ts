// Tokens in the client's variables.

import type { Environment } from "../../common/locations.js";
import { variableMatcher } from "../../policy/environment-filter.js";
import type { BrokerSite } from "../broker.js";
import { GITHUB, githubScopes, gitlabScopes, isEnterprise } from "./code-hosts.js";
import { placeholderFor, scopeOfPatterns, scopeOfUrl, type Token, type TokenScope } from "./token.js";

export type TokenKind = Pick<Token, "name" | "basis">;
export type Scopes = readonly (TokenScope | undefined)[];

export const PYPI_UPLOAD = "https://upload.pypi.org";
export const CRATES_IO = "https://crates.io";
export const RUBYGEMS = "https://rubygems.org";
export const NPM_VARIABLES = ["NPM_TOKEN", "NODE_AUTH_TOKEN"];
export const ENTERPRISE_VARIABLES = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];

const download = (name: string): TokenKind => ({ name, basis: "download" });

/** The variables from which a program takes its token, and where it then sends it. */
const WELL_KNOWN: readonly (readonly [TokenKind, variables: readonly string[], (env: Environment) => Scopes])[] = [
  [
    { name: "gh" },
    ["GH_TOKEN", "GITHUB_TOKEN"],
    ({ GH_HOST = GITHUB }) => githubScopes(isEnterprise(GH_HOST) ? GITHUB : GH_HOST),
  ],
  [
    { name: "gh" },
    ENTERPRISE_VARIABLES,
    ({ GH_HOST = GITHUB }) => (isEnterprise(GH_HOST) ? githubScopes(GH_HOST) : []),
  ],
  [
    { name: "glab" },
    ["GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN"],
    (env) => gitlabScopes(env.GITLAB_HOST || env.GITLAB_URI || "gitlab.com"),
  ],
  [download("npm"), NPM_VARIABLES, () => [{ hosts: [], builtIn: "npm" }]],
  [
    download("yarn"),
    ["YARN_NPM_AUTH_TOKEN"],
    (env) => [scopeOfUrl(env.YARN_NPM_REGISTRY_SERVER) ?? { hosts: [], builtIn: "yarn" }],
  ],
  [download("pypi"), ["TWINE_PASSWORD"], (env) => [scopeOfUrl(env.TWINE_REPOSITORY_URL || PYPI_UPLOAD)]],
  [
    download("pypi"),
    ["UV_PUBLISH_TOKEN", "UV_PUBLISH_PASSWORD"],
    (env) => [scopeOfUrl(env.UV_PUBLISH_URL || PYPI_UPLOAD)],
  ],
  [download("pypi"), ["POETRY_PYPI_TOKEN_PYPI", "MATURIN_PYPI_TOKEN"], () => [scopeOfUrl(PYPI_UPLOAD)]],
  [download("cargo"), ["CARGO_REGISTRY_TOKEN"], () => [scopeOfUrl(CRATES_IO)]],
  [download("gem"), ["GEM_HOST_API_KEY"], (env) => [scopeOfUrl(env.RUBYGEMS_HOST || RUBYGEMS)]],
];

export const BROKERED_VARIABLES: readonly string[] = WELL_KNOWN.flatMap(([, names]) => names);

export const isBrokeredVariable = (name: string): boolean => BROKERED_VARIABLES.includes(name);

export class TokenVariables {
  readonly env: Record<string, string> = {};
  readonly tokens: Token[] = [];
  readonly #isKept: (variable: string) => boolean;

  constructor(private readonly site: BrokerSite) {
    const { policy, env } = site.owner;
    this.#isKept = variableMatcher([...policy.settings.env.keep, ...(site.approvedVariables ?? [])]);
    for (const { name, env: variable, hosts } of policy.credentials) {
      const value = env[variable];
      if (!value) continue;
      const placeholder = placeholderFor(variable);
      const passed = Object.entries(site.given?.env ?? { [variable]: value }).filter(([, text]) =>
        text.includes(value),
      );
      for (const [key, text] of passed) this.env[key] = (this.env[key] ?? text).replaceAll(value, placeholder);
      if (passed.length === 0) continue;
      const login = async () => ({ value });
      this.tokens.push({ name, basis: "policy", placeholder, scope: scopeOfPatterns(hosts), login });
    }
  }

  /** Undefined for a variable that the user's policy or an upstream server's definition decides about. */
  valueOf(variable: string): string | undefined {
    const { given, owner } = this.site;
    const isListed = owner.policy.credentials.some(({ env }) => env === variable);
    return given || isListed || this.#isKept(variable) ? undefined : owner.env[variable] || undefined;
  }

  /** Gives a variable that holds nothing but a token its placeholder, and allows that in `scopes`. */
  add(kind: TokenKind, variable: string, scopes: Scopes): void {
    const value = this.valueOf(variable)?.trim();
    if (!value) return;
    const placeholder = placeholderFor(variable);
    for (const scope of scopes.filter((one) => one !== undefined)) {
      this.env[variable] = placeholder;
      this.tokens.push({ ...kind, placeholder, scope, login: async () => ({ value }) });
    }
  }

  /** Comes after the files: one that refers to a variable knows better where its token belongs. */
  addWellKnown(): void {
    for (const [kind, variables, scopesOf] of WELL_KNOWN) {
      for (const variable of variables.filter((one) => this.valueOf(one))) {
        if (kind.basis === "download" && variable in this.env) continue;
        this.add(kind, variable, scopesOf(this.site.owner.env));
      }
    }
  }
}
