import { basename, dirname } from "node:path";
import { PACKAGE_ROOT } from "../../common/package-info.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { realPathsOf } from "../disk.js";
import type { ConfinementDraft } from "./confinement-draft.js";
import { pathRulesOf } from "./path-rules.js";

export function protectReadOnly(draft: ConfinementDraft): void {
  const { context, home, needs, zones } = draft;
  // A preset's `**` means any directory, so it also applies in each one that an approval made writable.
  const extraRules = realPathsOf(needs.changed).flatMap(
    (workspace) => pathRulesOf(context.policy, { home, workspace }).read_only,
  );
  const rules = [...draft.rules.read_only, ...extraRules.filter(({ preset }) => preset)];
  for (const path of draft.targetsOf(rules.flatMap((rule) => draft.find(rule, rule.preset)))) zones.makeReadOnly(path);
}

export function protectInstallation(draft: ConfinementDraft): void {
  const { zones, workspace, home } = draft;
  if (isWithin(workspace, PACKAGE_ROOT)) return;
  zones.makeReadOnly(process.execPath);
  // Its dependencies are in the same node_modules, but a project's own node_modules must stay writable.
  const modules = dirname(PACKAGE_ROOT);
  const hasLibraries = basename(modules) === "node_modules";
  const isFromProject = isWithin(modules, workspace) && !isWithin(home, workspace);
  zones.makeReadOnly(hasLibraries && !isFromProject ? modules : PACKAGE_ROOT);
  if (hasLibraries && isFromProject) {
    draft.gaps.push("ptygate is installed in the workspace, where an agent can change its libraries.");
  }
}
