// Where npm's settings are, and how it reads them.
import { dirname } from "node:path";
import { realPathsOf } from "../../sandbox/disk.js";
import type { CredentialOwner } from "../broker.js";
import { trustedText } from "./owner-files.js";

export type NpmSetting = [key: string, value: string];

export const NPMRC_PATHS = ["$npm_config_userconfig", "$NPM_CONFIG_USERCONFIG", "~/.npmrc"];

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

export function npmSetting(line: string): NpmSetting {
  const at = line.indexOf("=");
  return at < 0 ? ["", ""] : [npmValue(line.slice(0, at).trim()), npmValue(line.slice(at + 1).trim())];
}

/** Those of the first of these files that the user has. */
export const npmSettingsIn = (owner: CredentialOwner, ...patterns: readonly string[]): NpmSetting[] =>
  trustedText(owner, ...patterns)
    .split("\n")
    .map(npmSetting);

/** For `pathOf`, in the order in which npm prefers them. The last ones are those of other installations. */
export function globalNpmrcPaths(owner: CredentialOwner): string[] {
  const own = npmSettingsIn(owner, ...NPMRC_PATHS);
  const configured = (name: string): string[] =>
    own.flatMap(([key, value]) => (key === name ? value.replace(/^\$\{(\w+)\}/, "$$$1") : []));
  const node = realPathsOf([owner.trustedProgram("node") ?? []].flat()).map((path) => dirname(dirname(path)));
  const prefixes = ["$npm_config_prefix", "$NPM_CONFIG_PREFIX", ...configured("prefix"), "$PREFIX", ...node];
  return [
    ...["$npm_config_globalconfig", "$NPM_CONFIG_GLOBALCONFIG", ...configured("globalconfig")],
    ...[...prefixes, "/usr", "/usr/local", ""].map((prefix) => `${prefix}/etc/npmrc`),
  ];
}
