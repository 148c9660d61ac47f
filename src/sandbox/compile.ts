import { join } from "node:path";
import { GateError } from "../common/errors.js";
import { visible } from "../common/visible.js";
import { type Needs, NO_NEEDS } from "../policy/needs.js";
import type { Confinement, Sandbox } from "./confinement.js";
import { realPathOf, statsOf } from "./disk.js";
import { Draft, type Site } from "./draft.js";
import { unheldByLandlock } from "./landlock.js";
import { hideHome, hideSecrets, protectInstallation, protectReadOnly } from "./restrictions.js";
import { scratchFor } from "./scratch.js";
import { MAX_ENTRIES, MAX_MATCHES } from "./search.js";
import { replaceScratch, shareScratch } from "./surroundings.js";
import { openWritable } from "./writable.js";

const SHOWN_PATHS = 20;

/** An agent may have chosen the names, and a human reads them in a request. */
function listed(paths: readonly string[]): string {
  const more = paths.length > SHOWN_PATHS ? ` and ${paths.length - SHOWN_PATHS} more` : "";
  return paths.slice(0, SHOWN_PATHS).map(visible).join(", ") + more;
}

function gapsOf(draft: Draft): string[] {
  const unheld = draft.hasMounts ? [] : unheldByLandlock(draft.zones);
  return [
    ...draft.gaps,
    draft.isWritable(draft.home) &&
      "Home is writable, so a program can change your start-up files, which run outside the gate.",
    unheld.length > 0 && `Landlock cannot hide or protect a path in a writable folder: ${listed(unheld)}.`,
    draft.looseLinks.size > 0 &&
      `A link to a hidden or read-only path can be removed or replaced: ${listed([...draft.looseLinks])}.`,
    [...draft.searches.values()].some(({ isCutShort }) => isCutShort) &&
      `The search for hidden and read-only paths stopped at ${MAX_ENTRIES} entries or ${MAX_MATCHES} matches.`,
  ].filter((gap) => gap !== false);
}

/** Variables that make ordinary programs work inside. */
function variablesOf({ zones, site, home }: Draft): Record<string, string> {
  const env: Record<string, string> = {};
  const isWritable = (path: string): boolean =>
    zones.accessAt(path) === "scratch"
      ? !!statsOf(zones.onHost(path))
      : zones.accessAt(path) !== "hidden" && zones.accessAt(realPathOf(path) ?? path) === "write";
  if (!isWritable(site.env.TMPDIR ?? "/tmp"))
    env.TMPDIR = isWritable("/tmp") ? "/tmp" : scratchFor("/tmp", site.scratch);
  if (!isWritable(join(home, ".cache"))) {
    env.XDG_CACHE_HOME = join(env.TMPDIR ?? "/tmp", ".cache");
    env.npm_config_cache = join(env.XDG_CACHE_HOME, "npm");
  }
  // Root has no capabilities inside, and tar would fail on restoring owners.
  if (process.geteuid?.() === 0) env.TAR_OPTIONS = `${site.env.TAR_OPTIONS ?? ""} --no-same-owner`.trim();
  return env;
}

function assertInPlace(workspace: string): void {
  if (realPathOf(workspace) === workspace) return;
  throw new GateError("unavailable", {
    what: "No sandbox was made.",
    why: `The workspace ${visible(workspace)} is gone, or has become a link.`,
    next: "Ask the user to look at it.",
  });
}

/** The sandbox that a policy asks for, on the disk as it is now, widened by what an approval `needs`. */
export function compileConfinement(sandbox: Sandbox, site: Site, needs: Needs = NO_NEEDS): Confinement {
  assertInPlace(site.workspace);
  const draft = new Draft(site, sandbox.kind === "bubblewrap", needs);
  // Each step overrides those before it.
  const scratch = draft.hasMounts ? replaceScratch : shareScratch;
  for (const step of [scratch, hideHome, openWritable, protectReadOnly, protectInstallation, hideSecrets]) step(draft);
  const { level, settings } = site.policy;
  return {
    sandbox,
    zones: draft.zones,
    scratch: site.scratch,
    hasNetwork: level !== "high" || needs.network,
    mayNest: level !== "high",
    processes: settings.limits.processes,
    memoryMb: settings.limits.memory_mb,
    env: variablesOf(draft),
    gaps: gapsOf(draft),
  };
}
