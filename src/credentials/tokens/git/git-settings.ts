// The user's and the system's git configuration, as git itself reads it.
import { dirname, join } from "node:path";
import { expandHome } from "../../../common/locations.js";
import type { CredentialOwner } from "../../broker.js";
import { globalGitConfigs } from "../../keys/git-settings.js";
import { trustedText } from "../owner-files.js";
import { outputOf } from "../owner-programs.js";

export type GitSetting = readonly [key: string, value: string];

const LIST = ["config", "--list", "-z", "--show-scope", "--show-origin"];
/** The agent can make the repository's configuration include a FIFO. */
const TIMEOUT_MS = 3000;
const RELEVANT = /credential|include|ssl/i;

/** A helper is a shell command, so any word of it may be a program or a script. */
const runsAgentsCode = (owner: CredentialOwner, [key, value]: GitSetting): boolean =>
  /^credential\..*helper$/.test(key) &&
  !/^(?:store|cache)\b/.test(value) &&
  value
    .split(/[\s"'!;=(){}]+/)
    .map((word) => expandHome(word.replace(/^\$HOME\b/, "~"), owner.home))
    .some((word) => word.startsWith("/") && !word.startsWith("/dev/") && owner.agentCanChange(word));

async function list(owner: CredentialOwner, cwd: string): Promise<GitSetting[] | undefined> {
  const output = await outputOf(owner, "git", LIST, { cwd, timeoutMs: TIMEOUT_MS });
  if (output === undefined) return undefined;
  const entries = Array.from(output.matchAll(/([^\0]*)\0([^\0]*)\0([^\0\n]*)(?:\n([^\0]*))?\0/g));
  return entries.flatMap(([, scope = "", origin = "", key = "", value = "true"]) => {
    const isTrusted =
      scope === "command" ||
      (/^(?:system|global|unknown)$/.test(scope) && !owner.agentCanChange(origin.replace(/^file:/, "")));
    return isTrusted && !/^include(?:if)?\./.test(key) && !runsAgentsCode(owner, [key, value])
      ? [[key, value] as const]
      : [];
  });
}

const known = new WeakMap<CredentialOwner["env"], { readonly text: string; readonly settings: GitSetting[] }>();

/** Starts git only if a file may have something about credentials or TLS, and has changed since the last time. */
export async function gitSettingsOf(owner: CredentialOwner): Promise<readonly GitSetting[]> {
  const git = owner.trustedProgram("git");
  if (!git) return [];
  const system = ["$GIT_CONFIG_SYSTEM", "/etc/gitconfig", join(dirname(git), "../etc/gitconfig")];
  const variables = Object.entries(owner.env).filter(([name]) => name.startsWith("GIT_CONFIG_"));
  const text = [...[...system, ...globalGitConfigs(owner)].map((path) => trustedText(owner, path)), variables].join(
    "\n",
  );
  if (!RELEVANT.test(text)) return [];
  const last = known.get(owner.env);
  if (last?.text === text && !/include/i.test(text)) return last.settings;
  // An `includeIf` depends on the repository. Its own settings are listed too, but never used.
  const settings = (/includeIf/i.test(text) && (await list(owner, owner.workspace))) || (await list(owner, "/")) || [];
  known.set(owner.env, { text, settings });
  return settings;
}
