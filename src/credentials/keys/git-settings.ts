// Git's configuration is read here because starting git would slow the opening of every terminal.
import { dirname, join, resolve } from "node:path";
import { expandHome } from "../../common/locations.js";
import type { BrokerSite, CredentialOwner } from "../broker.js";
import { MAX_CONFIG_BYTES, readUserFile } from "./user-files.js";

/** As in git. */
const MAX_INCLUDE_DEPTH = 10;
const MAX_FILES = 64;

const ESCAPES: Readonly<Record<string, string>> = { n: "\n", t: "\t", b: "\b", "\n": "" };

/** A section's header, a variable with its value, or any other line. */
const ITEM =
  /\s*(?:\[([\w.-]+)(?:[ \t]+"((?:[^"\\\n]|\\.)*)")?\]|([a-z][a-z\d-]*)[ \t]*=((?:[^"\\\n#;]|\\[\s\S]|"(?:[^"\\\n]|\\[\s\S])*")*)|[^\n]+|$)/giy;

function unquoted(raw: string): string {
  let value = "";
  let blanks = "";
  let isQuoted = false;
  for (const [token, escaped] of raw.matchAll(/\\([\s\S])|[\s\S]/g)) {
    if (!isQuoted && (token === " " || token === "\t")) {
      if (value) blanks += " ";
      continue;
    }
    value += blanks;
    blanks = "";
    if (token === '"') isQuoted = !isQuoted;
    else value += escaped === undefined ? token : (ESCAPES[escaped] ?? escaped);
  }
  return value;
}

/** Names are in lower case, apart from a subsection's. */
export function parseGitConfig(text: string): [name: string, value: string][] {
  const settings: [string, string][] = [];
  let prefix = "";
  for (const [, section, subsection, name, raw = ""] of text.replaceAll("\r\n", "\n").matchAll(ITEM)) {
    if (section) prefix = `${section.toLowerCase()}.${subsection === undefined ? "" : `${subsection}.`}`;
    else if (name) settings.push([prefix + name.toLowerCase(), unquoted(raw)]);
  }
  return settings;
}

export interface GitSetting {
  readonly name: string;
  readonly value: string;
  /** It comes from an `includeIf`, so it applies to some repositories only. */
  readonly isConditional: boolean;
}

/** The user's own files, in the order that git reads them. */
export function globalGitConfigs({ env, home }: CredentialOwner): string[] {
  const paths = env.GIT_CONFIG_GLOBAL
    ? [env.GIT_CONFIG_GLOBAL]
    : [join(env.XDG_CONFIG_HOME || ".config", "git/config"), ".gitconfig"];
  return paths.map((path) => resolve(home, path));
}

/** The system's and the user's settings, in git's order, without those that the agent could have written. */
export function gitSettingsOf(site: BrokerSite): GitSetting[] {
  const { home } = site.owner;
  let files = 0;
  function read(file: string, isConditional: boolean, depth: number): GitSetting[] {
    if (depth > MAX_INCLUDE_DEPTH || ++files > MAX_FILES) return [];
    return parseGitConfig(readUserFile(site, file, MAX_CONFIG_BYTES)?.toString() ?? "").flatMap(([name, value]) => {
      if (!/^include(if\..*)?\.path$/.test(name)) return [{ name, value, isConditional }];
      const included = resolve(dirname(file), expandHome(value, home));
      return read(included, isConditional || name !== "include.path", depth + 1);
    });
  }
  return ["/etc/gitconfig", ...globalGitConfigs(site.owner)].flatMap((file) => read(file, false, 0));
}
