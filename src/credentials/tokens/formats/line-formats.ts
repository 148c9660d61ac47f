// Formats with one setting a line. The copy keeps each line that has no secret, so no tool's dialect is lost.
import { joinScopes, scopeOfHost, scopeOfUrl, type TokenScope } from "../token.js";
import { base64Wrapping, loginWrapping, type TokenFormat, type Wrapping } from "../token-finder.js";
import { NPM_VARIABLES, PYPI_UPLOAD } from "../token-variables.js";

const linesOf = (text: string, comment = /^\s*[#;]/): string[] =>
  text.split("\n").filter((line) => !comment.test(line));

/** Passwords stand only in URLs. */
export const urlsOnly: TokenFormat = (text, finder) => finder.urls(linesOf(text).join("\n"));

function npmValue(written: string): string {
  const [, , quoted] = /^(["'])(.*)\1\s*(?:[#;].*)?$/.exec(written) ?? [];
  return (
    quoted ??
    written
      .replace(/(?<!\\)[#;].*/, "")
      .replace(/\\([#;\\])/g, "$1")
      .trim()
  );
}

/** A line's key and value. */
export function npmSetting(line: string): [key: string, value: string] {
  const at = line.indexOf("=");
  return at < 0 ? ["", ""] : [npmValue(line.slice(0, at).trim()), npmValue(line.slice(at + 1).trim())];
}

const NPM_WRAPPINGS = new Map<string, Wrapping | undefined>([
  ["_authtoken", undefined],
  ["_auth", base64Wrapping(loginWrapping)],
  ["_password", base64Wrapping()],
]);

export const npmrc: TokenFormat = (text, finder) => {
  const lines = linesOf(text);
  const { env } = finder.owner;
  const settings = new Map(lines.map(npmSetting));
  const main = finder.expand(env.npm_config_registry || env.NPM_CONFIG_REGISTRY || settings.get("registry") || "");
  const scoped = [...settings].flatMap(([key, value]) => (key.endsWith("registry") ? finder.expand(value) : []));
  const registries = [main, ...scoped].filter((url) => URL.canParse(url));

  /** A key such as `//host/path/:_authToken` has no scheme, so it takes that of a registry at the same host. */
  function scopeOf(prefix: string): TokenScope | undefined {
    if (!prefix.startsWith("//")) return main ? scopeOfUrl(main) : { hosts: [], builtIn: "npm" };
    const host = finder.expand(prefix).split("/")[2]?.replace(/:$/, "").toLowerCase() ?? "";
    const named = registries.filter((url) => new URL(url).host === host);
    return (
      joinScopes(...named.map(scopeOfUrl)) ?? (/:\d+$/.test(host) ? scopeOfHost(host) : scopeOfUrl(`https://${host}`))
    );
  }

  const copy = lines.map((line) => {
    const [key, value] = npmSetting(line);
    const name = key.slice(key.lastIndexOf(":") + 1).toLowerCase();
    // The proxy's login is not the registry's, and programs may need it.
    if (/proxy$/.test(name)) return line;
    if (NPM_WRAPPINGS.has(name))
      return `${key}=${finder.secret(key, value, scopeOf(key.slice(0, -name.length)), NPM_WRAPPINGS.get(name))}`;
    if (/^key$|(?:token|password|secret)$/.test(name)) return `${key}=${finder.secret(key, value, undefined)}`;
    return finder.urls(line);
  });
  for (const variable of NPM_VARIABLES.filter((one) => main && !(one in finder.variables.env)))
    finder.variables.add(finder.kind, variable, [scopeOfUrl(main)]);
  return copy.join("\n");
};

const PYPI_SECTIONS = new Map([
  ["pypi", PYPI_UPLOAD],
  ["testpypi", "https://test.pypi.org"],
]);

export const pypirc: TokenFormat = (text, finder) => {
  const sections = linesOf(text)
    .join("\n")
    .split(/^(?=[ \t]*\[)/m);
  const copies = sections.map((section) => {
    const name = /^\s*\[(.*)\]/.exec(section)?.[1] ?? "";
    const url = /^\s*repository\s*[=:]\s*(\S+)/im.exec(section)?.[1] ?? PYPI_SECTIONS.get(name);
    // A value may also start on the next line, if that is indented further.
    const password = /^([ \t]*)(password)[ \t]*[=:][ \t]*(?:\n\1[ \t]+)?(.*)$/gim;
    return finder
      .urls(section)
      .replace(
        password,
        (_line, indent, key, value) => `${indent}${key} = ${finder.secret(name, value.trim(), scopeOfUrl(url))}`,
      );
  });
  return copies.join("");
};

const PROPERTY = /^\s*((?:\\.|[^\s=:\\])+)\s*[=:]?\s*(.*)$/;
const SECRET_PROPERTY =
  /^(.*?)[._-]?(?:password|passphrase|(?:auth|api|access)?[._-]?token|secret|(?:api)?[._-]?key)$/i;

const unescaped = (text: string): string =>
  text.replace(
    /\\(?:u([\da-f]{4})|(.))/gi,
    (_whole, code, plain) => plain ?? String.fromCharCode(Number.parseInt(code, 16)),
  );

/** A build script says where a password goes, and the agent can edit that. So `fooPassword` needs a `fooUrl` here. */
export const gradleProperties: TokenFormat = (text, finder) => {
  const lines = linesOf(text, /^\s*[#!]/)
    .join("\n")
    .replace(/(?<!\\)((?:\\\\)*)\\\n[ \t]*/g, "$1")
    .split("\n");
  const settings = lines.map((line) => PROPERTY.exec(line) ?? []);
  const urlFor = (prefix: string): string | undefined =>
    settings.find(
      ([, key = ""]) => key.startsWith(prefix) && /^[._-]?(?:context|repo)?[._-]?url$/i.test(key.slice(prefix.length)),
    )?.[2];
  const copy = lines.map((line, at) => {
    const [, key = "", value = ""] = settings[at] ?? [];
    const [, prefix] = SECRET_PROPERTY.exec(key) ?? [];
    if (prefix === undefined || /\.proxyPassword$/.test(key)) return finder.urls(line.replace(/(?<=https?)\\:/, ":"));
    return `${key}=${finder.secret(key, unescaped(value), scopeOfUrl(unescaped(urlFor(prefix) ?? "")))}`;
  });
  return copy.join("\n");
};
