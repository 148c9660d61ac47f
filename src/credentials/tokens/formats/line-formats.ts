// Formats with one setting a line. The copy keeps each line that has no secret, so no tool's dialect is lost.
import { scopeOfUrl } from "../token.js";
import type { TokenFormat } from "../token-finder.js";
import { PYPI_UPLOAD } from "../token-variables.js";

export const linesOf = (text: string, comment = /^\s*[#;]/): string[] =>
  text.split("\n").filter((line) => !comment.test(line));

/** Passwords stand only in URLs. */
export const urlsOnly: TokenFormat = (text, finder) => finder.urls(linesOf(text).join("\n"));

/** A proxy's login is not a source's, and programs may need it. */
const GEM_PROXY = /((?:[_-]proxy["']?|\s-p)[ \t:=]+\S+)/;
const GEM_KEY = /^([ \t]*:?([\w-]*(?:api_key|gemcutter_key|token|password)):[ \t]+)(.+)/gm;

export const gemrc: TokenFormat = (text, finder) =>
  linesOf(text)
    .join("\n")
    .replace(GEM_KEY, (_line, start, key, value) => start + finder.secret(key, value, undefined))
    .split(GEM_PROXY)
    .map((part, at) => (at % 2 === 0 ? finder.urls(part) : part))
    .join("");

const CONDA_PATH_TOKEN = /(https?:\/\/[^\s"',]*?)\/t\/([\w-]+)/gi;

/** A token in a channel's path is left out, since the proxy puts none into a URL. */
export const condarc: TokenFormat = (text, finder) => {
  const settings = linesOf(text)
    .join("\n")
    .split(/^(?=["']?\w)/m);
  const copies = settings.map((setting) => {
    if (/^["']?proxy_servers\b/.test(setting)) return setting;
    const braced = setting.replace(/\$(\w+)(?=[:@])/g, (whole, name) =>
      finder.owner.env[name] ? `\${${name}}` : whole,
    );
    return finder
      .urls(braced)
      .replace(
        CONDA_PATH_TOKEN,
        (_whole, start, token) => start + finder.secret("a channel's /t/ token", token, undefined),
      );
  });
  return copies.join("");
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
