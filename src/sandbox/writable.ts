import { mkdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { ifVisible } from "../common/processes.js";
import { isWithin } from "../policy/judging/path-glob.js";
import { realPathsOf, routeOf, statsOf } from "./disk.js";
import type { Draft } from "./draft.js";
import type { PathRule } from "./path-rules.js";
import { repositoryFolders } from "./repository.js";
import { SCRATCH_ROOTS } from "./scratch.js";

/** Caches that are made when absent, though no program has left a folder above them. */
const COMMON_CACHES = [".cache", ".npm"];

function makeIfAbsent(draft: Draft, { glob, preset }: PathRule): void {
  const [root = "/"] = glob.roots;
  const parent = dirname(root);
  const isWanted = !preset || parent !== draft.home || COMMON_CACHES.includes(basename(root));
  const isOurPlace = isWithin(parent, draft.home) && !draft.isWritable(parent);
  // A program makes its own folder in the data folder, but cannot do so from inside.
  const hasPlace = statsOf(parent) !== undefined || dirname(parent) === join(draft.home, ".local/share");
  const make = (): unknown => mkdirSync(root, { recursive: true });
  if (isWanted && isOurPlace && hasPlace && !statsOf(root) && glob.test(root)) ifVisible(make);
}

function openEntries(draft: Draft): void {
  const rules = draft.rules.write.filter(({ text }) => !SCRATCH_ROOTS.includes(text));
  for (const rule of rules) makeIfAbsent(draft, rule);
  const routes = rules
    .flatMap((rule) => draft.find(rule).map((path) => ({ path, rule })))
    .filter(({ path, rule }) => statsOf(path) && rule.glob.test(path))
    .map((match) => ({ ...match, ...routeOf(match.path) }))
    .filter(({ end }) => end === "found");
  // A link that an agent could have made must not widen what is writable.
  const isLoose = (link: string): boolean => draft.isWritable(link) || routes.some(({ real }) => isWithin(link, real));
  const trusted = routes.filter(({ links }) => !links.some(isLoose));
  for (const { real, path, rule } of trusted.sort((a, b) => a.real.length - b.real.length)) {
    draft.zones.open(real);
    if (!rule.preset && rule.glob.roots.includes(path)) draft.named.add(real);
  }
}

/** The workspace with its repository, the policy's `write` entries, and what an approval adds. */
export function openWritable(draft: Draft): void {
  const { zones, needs, workspace, home } = draft;
  for (const path of repositoryFolders(workspace, home)) zones.open(path);
  // A zone of its own also inside a writable one: a mount cannot be swapped for a link that the next client follows.
  zones.set(workspace, { access: "write" });
  openEntries(draft);
  for (const path of realPathsOf(needs.read)) zones.show(path);
  for (const path of realPathsOf([...needs.write, ...needs.changed])) zones.open(path);
}
