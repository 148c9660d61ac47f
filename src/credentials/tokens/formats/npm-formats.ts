// An npmrc, and Yarn 1's .yarnrc, which has the same settings. The copy keeps each line that has no secret.
import { NPMRC_PATHS, type NpmSetting, npmSetting, npmSettingsIn } from "../npm-settings.js";
import { joinScopes, scopeOfHost, scopeOfUrl, type TokenScope } from "../token.js";
import { base64Wrapping, loginWrapping, type TokenFinder, type TokenFormat, type Wrapping } from "../token-finder.js";
import { NPM_VARIABLES } from "../token-variables.js";
import { linesOf } from "./line-formats.js";

interface Dialect {
  readonly program: "npm" | "yarn";
  settingOf(line: string): NpmSetting;
  lineOf(key: string, value: string): string;
}

const NPM: Dialect = { program: "npm", settingOf: npmSetting, lineOf: (key, value) => `${key}=${value}` };

const YARN_SETTING = /^\s*(?:"([^"]*)":?\s*|(\S+?):?\s+)(?:"((?:\\.|[^"\\])*)"|(\S+))/;

const YARN: Dialect = {
  program: "yarn",
  settingOf(line) {
    const [, quotedKey, key = "", quoted, value = ""] = YARN_SETTING.exec(line) ?? [];
    return [quotedKey ?? key, quoted?.replace(/\\(.)/g, "$1") ?? value];
  },
  lineOf: (key, value) => `"${key}" ${JSON.stringify(value)}`,
};

const NPM_WRAPPINGS = new Map<string, Wrapping | undefined>([
  ["_authtoken", undefined],
  ["_auth", base64Wrapping(loginWrapping)],
  ["_password", base64Wrapping()],
]);

/** `inherited` may name the registries that the file does not. `main` is the one for packages with no scope. */
function swapped(
  text: string,
  finder: TokenFinder,
  dialect: Dialect,
  inherited: readonly NpmSetting[] = [],
): { copy: string; main: string } {
  const lines = linesOf(text);
  const { env } = finder.owner;
  const settings = new Map([...inherited, ...lines.map(dialect.settingOf)]);
  const given = (dialect === YARN && env.YARN_REGISTRY) || env.npm_config_registry || env.NPM_CONFIG_REGISTRY;
  const main = finder.expand(given || settings.get("registry") || "");
  const scoped = [...settings].flatMap(([key, value]) => (key.endsWith("registry") ? finder.expand(value) : []));
  const registries = [main, ...scoped].filter((url) => URL.canParse(url));

  /** A key such as `//host/path/:_authToken` has no scheme, so it takes that of a registry at the same host. */
  function scopeOf(prefix: string): TokenScope | undefined {
    if (!prefix.startsWith("//")) return main ? scopeOfUrl(main) : { hosts: [], builtIn: dialect.program };
    const host = finder.expand(prefix).split("/")[2]?.replace(/:$/, "").toLowerCase() ?? "";
    const named = registries.filter((url) => new URL(url).host === host);
    return (
      joinScopes(...named.map(scopeOfUrl)) ?? (/:\d+$/.test(host) ? scopeOfHost(host) : scopeOfUrl(`https://${host}`))
    );
  }

  const copy = lines.map((line) => {
    const [key, value] = dialect.settingOf(line);
    const name = key.slice(key.lastIndexOf(":") + 1).toLowerCase();
    // The proxy's login is not the registry's, and programs may need it.
    if (/proxy$/.test(name)) return line;
    if (NPM_WRAPPINGS.has(name))
      return dialect.lineOf(
        key,
        finder.secret(key, value, scopeOf(key.slice(0, -name.length)), NPM_WRAPPINGS.get(name)),
      );
    if (/^key$|(?:token|password|secret)$/.test(name)) return dialect.lineOf(key, finder.secret(key, value, undefined));
    return finder.urls(line);
  });
  return { copy: copy.join("\n"), main };
}

export const npmrc: TokenFormat = (text, finder) => {
  const { copy, main } = swapped(text, finder, NPM);
  for (const variable of NPM_VARIABLES.filter((one) => main && !(one in finder.variables.env)))
    finder.variables.add(finder.kind, variable, [scopeOfUrl(main)]);
  return copy;
};

const besideUsersNpmrc =
  (dialect: Dialect): TokenFormat =>
  (text, finder) =>
    swapped(text, finder, dialect, npmSettingsIn(finder.owner, ...NPMRC_PATHS)).copy;

export const globalNpmrc: TokenFormat = besideUsersNpmrc(NPM);
export const classicYarnrc: TokenFormat = besideUsersNpmrc(YARN);
