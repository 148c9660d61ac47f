import { mkdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { tryOrUndefined } from "../../common/process/procfs.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { realPathsOf, resolveSymlinks, statsOf } from "../disk.js";
import { SCRATCH_ROOTS } from "../scratch-roots.js";
import type { ConfinementDraft } from "./confinement-draft.js";
import type { PathRule } from "./path-rules.js";
import { repositoryDirectories } from "./repository-directories.js";

/** Caches that are made when absent, though no program has left a folder above them. */
const COMMON_CACHES = [".cache", ".npm"];

function makeIfAbsent(draft: ConfinementDraft, { glob, preset }: PathRule): void {
  const [root = "/"] = glob.roots;
  const parent = dirname(root);
  const isWanted = !preset || parent !== draft.home || COMMON_CACHES.includes(basename(root));
  const isOurPlace = isWithin(parent, draft.home) && !draft.isWritable(parent);
  // A program makes its own folder in the data folder, but cannot do so from inside.
  const hasPlace = statsOf(parent) !== undefined || dirname(parent) === join(draft.home, ".local/share");
  const make = (): unknown => mkdirSync(root, { recursive: true });
  if (isWanted && isOurPlace && hasPlace && !statsOf(root) && glob.test(root)) tryOrUndefined(make);
}

function allowPolicyWrites(draft: ConfinementDraft): void {
  const rules = draft.rules.write.filter(({ text }) => !SCRATCH_ROOTS.includes(text));
  for (const rule of rules) makeIfAbsent(draft, rule);
  const routes = rules
    .flatMap((rule) => draft.find(rule).map((path) => ({ path, rule })))
    .filter(({ path, rule }) => statsOf(path) && rule.glob.test(path))
    .map((match) => ({ ...match, ...resolveSymlinks(match.path) }))
    .filter(({ end }) => end === "found");
  // A link that an agent could have made must not widen what is writable.
  const isLoose = (link: string): boolean => draft.isWritable(link) || routes.some(({ real }) => isWithin(link, real));
  const trusted = routes.filter(({ symlinks: links }) => !links.some(isLoose));
  for (const { real, path, rule } of trusted.sort((a, b) => a.real.length - b.real.length)) {
    draft.zones.allowWrite(real);
    if (!rule.preset && rule.glob.roots.includes(path)) draft.explicitlyWritable.add(real);
  }
}

/** The workspace with its repository, the policy's `write` entries, and what an approval adds. */
export function allowWrites(draft: ConfinementDraft): void {
  const { zones, needs, workspace, home } = draft;
  for (const path of repositoryDirectories(workspace, home)) zones.allowWrite(path);
  // A zone of its own also inside a writable one: a mount cannot be swapped for a link that the next client follows.
  zones.set(workspace, { access: "write" });
  allowPolicyWrites(draft);
  for (const path of realPathsOf(needs.read)) zones.allowRead(path);
  for (const path of realPathsOf([...needs.write, ...needs.changed])) zones.allowWrite(path);
}
