import { isWithin } from "../../policy/paths/path-glob.js";
import type { Policy } from "../../policy/policy.js";
import { rulesForFileSecrets } from "../../redact/env-files/file-rules.js";
import type { SecretRule } from "../../redact/secret-rule.js";
import { pathRulesOf } from "../../sandbox/compile/path-rules.js";
import { type FoundSecret, SecretFiles } from "../../sandbox/watch/secret-files.js";

const NONE: readonly FoundSecret[] = [];

/**
 * Returns a function that gives the rules for the secrets in `.env` files as they are now: the same array until one
 * changes. Other projects' files count at `low` and `medium`: `off` is for trusted use, and `high` hides all of home.
 */
export function fileSecretRules(policy: Policy, workspace: string, home: string): () => readonly SecretRule[] {
  const own = SecretFiles.inWorkspace(workspace);
  const others = policy.level === "low" || policy.level === "medium" ? SecretFiles.inHome(home, workspace) : undefined;
  const isOutOfReach = (file: string): boolean =>
    !isWithin(file, workspace) ||
    pathRulesOf(policy, { home, workspace }).hide.some(({ glob }) => glob.test(file) && !glob.test(workspace));
  let last = { inWorkspace: NONE, inHome: NONE, rules: [] as readonly SecretRule[] };
  return () => {
    const [inWorkspace, inHome] = [own.secrets, others?.secrets ?? NONE];
    if (inWorkspace === last.inWorkspace && inHome === last.inHome) return last.rules;
    const secrets = [...inWorkspace, ...inHome].map((one) => ({ ...one, isOutOfReach: isOutOfReach(one.file) }));
    last = { inWorkspace, inHome, rules: rulesForFileSecrets(secrets) };
    return last.rules;
  };
}
