import { isAbsolute, join } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { readRegularFile } from "../../common/fs/regular-files.js";
import { expandHome } from "../../common/locations.js";
import type { CredentialOwner } from "../broker.js";

/** Files are parsed on the daemon's thread. An npmrc with a list of certificates is a third of this. */
const MAX_FILE_BYTES = 1_000_000;

/** Takes a path that starts with `/`, `~` or `$VARIABLE`. Undefined if the variable is not an absolute path. */
export function pathOf({ env, home }: CredentialOwner, pattern: string): string | undefined {
  const [, variable, rest = ""] = /^\$(\w+)(.*)$/s.exec(pattern) ?? [];
  const start = expandHome((variable ? env[variable] : pattern) ?? "", home);
  return isAbsolute(start) ? join(start, rest) : undefined;
}

/** Cargo prefers the name with no extension. */
export const inCargoHome = (name: string): string[] =>
  ["$CARGO_HOME", "~/.cargo"].flatMap((home) => [`${home}/${name}`, `${home}/${name}.toml`]);

/** With LF line ends and no BOM. Throws if it cannot be read. */
export const readText = (path: string): string =>
  readRegularFile(path, MAX_FILE_BYTES)
    .replace(/^\uFEFF/, "")
    .replace(/\r\n?/g, "\n");

/** The first of these files that exists, unless the agent can change it. Otherwise empty. */
export function trustedText(owner: CredentialOwner, ...patterns: readonly string[]): string {
  for (const path of patterns.flatMap((pattern) => pathOf(owner, pattern) ?? [])) {
    const text = tryOrUndefined(() => readText(path));
    if (text !== undefined && !owner.agentCanChange(path)) return text;
  }
  return "";
}
