// Tokens that are written into git's own configuration: in a URL, an extra header or a helper's command.
import { dirname, resolve } from "node:path";
import { expandHome } from "../../../common/locations.js";
import { realPathOf } from "../../../sandbox/disk.js";
import type { CredentialOwner } from "../../broker.js";
import { parseGitConfig } from "../../keys/git-settings.js";
import { GIT_URL_LOGIN } from "../code-hosts.js";
import { trustedText } from "../owner-files.js";
import { scopeOfUrl } from "../token.js";
import { headerWrapping, type TokenFinder, type TokenFormat } from "../token-finder.js";

const HEADER = /^(\s*(?:extraheader\s*=\s*"?)?[\w-]*(?:auth|token|key|cookie)[\w-]*:\s*)([^"\n]*)/i;
const WRITTEN_PASSWORD = /password=(?![\\"']*[$`%])/i;
/** Mail does not go through the proxy, and another tool's setting, such as `github.token`, names no host. */
const HOSTLESS_SECRET = /^(?!alias\.).*\.(?:(?:smtp)?pass|[\w-]*(?:token|password|secret|api-?key))$/i;
export const MAY_HAVE_GIT_SECRET: RegExp =
  /https?:\/\/[^\s/]+@|extraheader|(?:pass(?:word)?|token|secret|api-?key)'?\s*=/i;

const includedPath = (from: string, written: string, { home }: CredentialOwner): string =>
  resolve(dirname(from), expandHome(written, home));

/** Whatever their conditions, since the sandbox can read them all. None if the agent can change the file. */
export function gitIncludes(path: string, owner: CredentialOwner): string[] {
  const text = trustedText(owner, path);
  return (/include/i.test(text) ? parseGitConfig(text) : []).flatMap(([name, value]) =>
    /^include(?:if\..*)?\.path$/.test(name) ? includedPath(path, value, owner) : [],
  );
}

const pathLine = (path: string): string => `\tpath = ${JSON.stringify(path)}`;

export const gitConfigIncluding = (paths: readonly string[]): string =>
  ["[include]", ...paths.map(pathLine), ""].join("\n");

/** The copy may be read from another folder, and so may those of the files that it includes. */
function includeLine(line: string, { source, owner, movedFiles }: TokenFinder): string {
  const [[name, written = ""] = []] = parseGitConfig(line);
  if (name !== "path" || written.startsWith("%(") || /^~[^/]/.test(written)) return line;
  const path = includedPath(source, written, owner);
  return pathLine(movedFiles.get(realPathOf(path) ?? path) ?? path);
}

/** `text` is the value of the setting `key`, or its whole line. Undefined if the sandbox must not have it at all. */
function swapped(key: string, text: string, finder: TokenFinder): string | undefined {
  if (/\.proxy$/i.test(key)) return text;
  if (HOSTLESS_SECRET.test(key)) {
    finder.remove(key);
    return undefined;
  }
  // The daemon still runs this helper, and the sandbox never does.
  if (/\.helper$/i.test(key) && WRITTEN_PASSWORD.test(text)) {
    finder.hasSecret = true;
    return undefined;
  }
  if (GIT_URL_LOGIN.test(text)) return finder.urls(text);
  const header = /^http\.(?:(.*)\.)?extraheader$/i.exec(key);
  if (!header) return text;
  return text.replace(
    HEADER,
    (_text, start, value) =>
      start + finder.secret("http.extraHeader", value.trim(), scopeOfUrl(header[1]), headerWrapping),
  );
}

/** For a `GIT_CONFIG_KEY_n` or a `GIT_CONFIG_VALUE_n`. */
export const gitVariable: TokenFormat = (text, finder) => {
  const { source, owner } = finder;
  const key = source.includes("_VALUE_") ? owner.env[source.replace("_VALUE_", "_KEY_")] : undefined;
  return swapped(key ?? "", text, finder) ?? "";
};

/** What `git -c` hands to the programs that it starts. */
export const gitParameters: TokenFormat = (text, finder) =>
  MAY_HAVE_GIT_SECRET.test(text) ? finder.remove("the settings") : text;

/** One section header or setting each. In the file, a setting may follow its header, or go on in the next line. */
const linesOf = (text: string): string[] =>
  text
    .replace(/^[ \t]*[#;].*\n?/gm, "")
    .replace(/\\(.)/gs, (whole, next) => (next === "\n" ? "" : whole))
    .replace(/^([ \t]*\[(?:"(?:\\.|[^"\\\n])*"|[^\]"\n])*\])[ \t]*(?=\w)/gm, "$1\n")
    .split("\n");

export const gitConfig: TokenFormat = (text, finder) => {
  let section = "";
  const copy = linesOf(text).flatMap((line) => {
    section = /^\s*\[((?:"(?:\\.|[^"\\])*"|[^\]"])*)\]/.exec(line)?.[1]?.replace(/\s+"(.*)"/, ".$1") ?? section;
    const name = /^\s*([\w-]+)\s*=/.exec(line)?.[1];
    if (name && /^include/i.test(section)) return includeLine(line, finder);
    // An empty helper still drops those before it.
    const rest = name?.toLowerCase() === "helper" ? `${name} = ` : [];
    return swapped(name ? `${section}.${name}` : "", line, finder) ?? rest;
  });
  return copy.join("\n");
};
