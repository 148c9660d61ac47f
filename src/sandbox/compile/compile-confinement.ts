import { join } from "node:path";
import { GateError } from "../../common/errors.js";
import { printable } from "../../common/text/printable.js";
import { type Needs, NO_NEEDS } from "../../policy/needs.js";
import { isNetworkOpen } from "../../policy/network/network-policy.js";
import type { Policy } from "../../policy/policy.js";
import { unenforceableByLandlock } from "../backends/landlock.js";
import type { Confinement, SandboxBackend } from "../confinement.js";
import { realPathOf, statsOf } from "../disk.js";
import { scratchFor } from "../scratch-roots.js";
import { ConfinementDraft, type SandboxContext } from "./confinement-draft.js";
import { MAX_ENTRIES, MAX_MATCHES } from "./glob-search.js";
import { hideHome, hideSecrets } from "./hidden-paths.js";
import { protectInstallation, protectReadOnly } from "./read-only-paths.js";
import { replaceScratch, shareScratch } from "./temporary-directories.js";
import { allowWrites } from "./writable-paths.js";

const SHOWN_PATHS = 20;

/** Escaped and truncated, since an agent may have chosen the names and a human reads them in a request. */
function listPaths(paths: readonly string[]): string {
  const more = paths.length > SHOWN_PATHS ? ` and ${paths.length - SHOWN_PATHS} more` : "";
  return paths.slice(0, SHOWN_PATHS).map(printable).join(", ") + more;
}

/** A stored grant's digest covers these texts (see `Placement`). */
function gapsOf(draft: ConfinementDraft): string[] {
  const unenforceable = draft.hasMounts ? [] : unenforceableByLandlock(draft.zones);
  return [
    ...draft.gaps,
    draft.isWritable(draft.home) &&
      "Home is writable, so a program can change your start-up files, which run outside the gate.",
    unenforceable.length > 0 &&
      `Landlock cannot hide or protect a path in a writable folder: ${listPaths(unenforceable)}.`,
    draft.replaceableSymlinks.size > 0 &&
      `A link to a hidden or read-only path can be removed or replaced: ${listPaths([...draft.replaceableSymlinks])}.`,
    [...draft.searches.values()].some(({ isTruncated }) => isTruncated) &&
      `The search for hidden and read-only paths stopped at ${MAX_ENTRIES} entries or ${MAX_MATCHES} matches.`,
  ].filter((gap) => gap !== false);
}

/** Environment variables that ordinary programs need in order to work in the sandbox. */
function compatibilityVariables({ zones, context, home }: ConfinementDraft): Record<string, string> {
  const env: Record<string, string> = {};
  const isWritable = (path: string): boolean =>
    zones.accessAt(path) === "scratch"
      ? !!statsOf(zones.hostPath(path))
      : zones.accessAt(path) !== "hidden" && zones.accessAt(realPathOf(path) ?? path) === "write";
  if (!isWritable(context.env.TMPDIR ?? "/tmp"))
    env.TMPDIR = isWritable("/tmp") ? "/tmp" : scratchFor("/tmp", context.scratch);
  if (!isWritable(join(home, ".cache"))) {
    env.XDG_CACHE_HOME = join(env.TMPDIR ?? "/tmp", ".cache");
    env.npm_config_cache = join(env.XDG_CACHE_HOME, "npm");
  }
  // Root has no capabilities in the sandbox, so tar would fail to restore owners.
  if (process.geteuid?.() === 0) env.TAR_OPTIONS = `${context.env.TAR_OPTIONS ?? ""} --no-same-owner`.trim();
  return env;
}

function assertWorkspaceExists(workspace: string): void {
  if (realPathOf(workspace) === workspace) return;
  throw new GateError("unavailable", {
    what: "No sandbox was made.",
    why: `The workspace ${printable(workspace)} is gone, or has become a symlink.`,
    next: "Ask the user to check it.",
  });
}

/** Where the gate cannot be set up, level high has no network at all. */
export function networkOf(
  sandbox: SandboxBackend,
  policy: Policy,
  needs: Needs = NO_NEEDS,
): Pick<Confinement, "hasNetwork" | "isNetworkGated"> {
  if (isNetworkOpen(policy) || needs.network) return { hasNetwork: true };
  if (sandbox.networkError !== undefined) return { hasNetwork: policy.level !== "high" };
  return { hasNetwork: sandbox.kind === "landlock", isNetworkGated: true };
}

/** Compiles the policy's path rules against the current disk, plus the extra access that an approval `needs`. */
export function compileConfinement(
  sandbox: SandboxBackend,
  context: SandboxContext,
  needs: Needs = NO_NEEDS,
): Confinement {
  assertWorkspaceExists(context.workspace);
  const compiledAt = Date.now();
  const draft = new ConfinementDraft(context, sandbox.kind === "bubblewrap", needs);
  // Each step overrides those before it.
  const scratch = draft.hasMounts ? replaceScratch : shareScratch;
  for (const step of [scratch, hideHome, allowWrites, protectReadOnly, protectInstallation, hideSecrets]) step(draft);
  const { level, settings } = context.policy;
  return {
    sandbox,
    zones: draft.zones,
    compiledAt,
    scratch: context.scratch,
    ...networkOf(sandbox, context.policy, needs),
    mayNest: level !== "high",
    processes: settings.limits.processes,
    memoryMb: settings.limits.memory_mb,
    env: compatibilityVariables(draft),
    gaps: gapsOf(draft),
  };
}
