// The proxies that the user's files give to single programs. Files are read as each terminal opens, so with no parser.
import type { UserFiles } from "../sources/user-files.js";
import { type ProxyServer, parseProxyUrl, userInfoOf } from "./proxy-server.js";

export interface ProxyInFile {
  readonly server: ProxyServer;
  /** The user and password as the file spells them, with the `@`. Empty if it has none in one piece. */
  readonly userInfo: string;
}

/** Not `GOPROXY` or a name like `API_PROXY`, which are ordinary servers. */
export const PROXY_VARIABLE: RegExp = /^(?:npm_config_|pip_)proxy$|(?:^|_)(?:https?|all|ftp|grpc|socks)_proxy$/i;

const withoutComments = (text: string): string => text.replace(/^[ \t]*(?:[#;]|\/\/).*/gm, "");

/** `NAME=value` wherever it stands, also in a function or an alias. A value may use earlier ones. */
function inShellScript(text: string, files: UserFiles): string[] {
  const values = new Map<string, string>();
  const assignments = /(?<![\w{},$-])([\w{},]+)=(?:"([^"\s]*)"|'([^'\s]*)'|([^\s;&|"']+)|(?=["']))/g;
  return [...withoutComments(text).matchAll(assignments)].flatMap(([, name = "", double, single, bare]) => {
    const written = double ?? bare ?? "";
    const value =
      single ?? files.expand(written.replace(/\$\{?(\w+)\}?/g, (whole, other) => values.get(other) ?? whole));
    // Each line could otherwise double a value's length.
    values.set(name, value.slice(0, 2000));
    return PROXY_VARIABLE.test(name.replace(/[{},]+/g, "_").replaceAll("__", "_")) ? [value] : [];
  });
}

const valuesBy =
  (pattern: RegExp) =>
  (text: string, files: UserFiles): string[] =>
    Array.from(withoutComments(text).matchAll(pattern), ([, value = ""]) => files.expand(value));

/** `proxy`, `https-proxy`, `httpProxy` and the like, before `=`, `:` or a space. */
const inSettings = valuesBy(/^[ \t"]*(?:--|http\.)?(?:https?[_-]?)?proxy"?[ \t=:]+["']?([^\s"']+)/gim);

const joined = (host: string | undefined, port: string | undefined): string[] =>
  host ? [`${host.trim()}:${port?.trim() ?? 80}`] : [];

const inJavaProperties = (text: string): string[] =>
  ["http", "https"].flatMap((scheme) => {
    const [host, port] = ["Host", "Port"].map(
      (name) => new RegExp(`\\b${scheme}\\.proxy${name}[ \\t]*=[ \\t]*([\\w.-]+)`).exec(withoutComments(text))?.[1],
    );
    return joined(host, port);
  });

const inMavenSettings = (text: string): string[] =>
  text
    .replace(/<!--[\s\S]*?(?:-->|$)/g, "")
    .split("<proxy>")
    .slice(1)
    .flatMap((proxy) => joined(/<host>([^<]*)/.exec(proxy)?.[1], /<port>([^<]*)/.exec(proxy)?.[1]));

const PLACES: readonly [paths: readonly string[], urlsIn: (text: string, files: UserFiles) => string[]][] = [
  [
    [
      ...[".bashrc", ".bash_profile", ".bash_aliases", ".profile", ".bashrc.d/*", ".*prox*"].map((name) => `~/${name}`),
      ...["~", "$ZDOTDIR"].flatMap((folder) => [".zshenv", ".zprofile", ".zshrc"].map((name) => `${folder}/${name}`)),
      ...["/etc/environment", "/etc/profile", "/etc/profile.d/*.sh", "/etc/bash.bashrc", "/etc/bashrc"],
    ],
    inShellScript,
  ],
  [
    [
      ...["~/.npmrc", "$NPM_CONFIG_USERCONFIG", "~/.yarnrc", "~/.yarnrc.yml", "~/.curlrc", "~/.wgetrc", "/etc/wgetrc"],
      ...["~/.gitconfig*", "$GIT_CONFIG_GLOBAL", "$CONFIG/git/config", "/etc/gitconfig", "~/.cargo/config.toml"],
      ...["/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", "/opt/homebrew/etc/npmrc"],
      ...["~/.pip/pip.conf", "$CONFIG/pip/pip.conf", "/etc/pip.conf", "~/.gemrc", "/etc/dnf/dnf.conf"],
    ],
    inSettings,
  ],
  [["/etc/apt/apt.conf", "/etc/apt/apt.conf.d/*"], valuesBy(/\bProxy(?:::[\w.-]+)?\s+"(\w+:\/\/[^"]+)"/gi)],
  [["~/.condarc"], valuesBy(/^[ \t]+https?:[ \t]+["']?([^\s"']+)/gm)],
  [["~/.gradle/gradle.properties"], inJavaProperties],
  [["~/.m2/settings.xml"], inMavenSettings],
];

function proxyIn(url: string, source: string, text: string): ProxyInFile | undefined {
  const written = userInfoOf(url);
  const userInfo = text.includes(written) && !/[$`]/.test(written) ? written : "";
  // A login that a script puts together is left to the program, which sends it.
  const server = /[:.]/.test(url) ? parseProxyUrl(userInfo ? url : url.replace(written, ""), source) : undefined;
  return server && { server, userInfo };
}

export const proxiesInFiles = (files: UserFiles): ProxyInFile[] =>
  PLACES.flatMap(([patterns, urlsIn]) =>
    [...new Set(patterns.flatMap((pattern) => files.find(pattern)))].flatMap((path) => {
      const text = files.read(path);
      return /proxy/i.test(text) ? urlsIn(text, files).flatMap((url) => proxyIn(url, path, text) ?? []) : [];
    }),
  );
