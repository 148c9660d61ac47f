// Compares a scan with the state that a human is known to have accepted.
import { dirname, resolve } from "node:path";
import { isWithin } from "../../policy/paths/path-glob.js";
import type { Accepted } from "./accepted-state.js";
import { lstatOf } from "./disk-view.js";
import type { GitEdit } from "./git-config.js";
import { contentOf, type Item, isSameItem } from "./item.js";
import { catalog, type Role } from "./roles.js";
import type { Guarded, Scan } from "./scan.js";
import { addsSomethingToRun, plantedGitSettings, restricts } from "./settings.js";

export type Baseline = ReadonlyMap<string, Accepted>;

/** A difference that could make something run. */
export interface Finding {
  readonly path: string;
  readonly by: string;
  readonly before?: Item | undefined;
  /** Absent for a deletion. */
  readonly now?: Guarded | undefined;
  /** For git's configuration: the keys in question, with their new and their accepted values. */
  readonly settings?: { readonly planted: GitEdit[]; readonly earlier: GitEdit[] };
}

export const inodeOf = (stats: Guarded["stats"]): Pick<Accepted, "inode" | "hasHardLinks"> => ({
  inode: `${stats?.ino}`,
  hasHardLinks: Number(stats?.nlink) > 1,
});

export function acceptedOf({ item, name, roles, stats }: Guarded): Accepted {
  const content = contentOf(item);
  const restricted = content && roles.find((role) => restricts(role, content));
  return { item, name, roles: roles.map(({ id }) => id), restricts: restricted?.by, ...inodeOf(stats) };
}

export const isUnchanged = (before: Accepted | undefined, { item, roles }: Guarded): boolean =>
  !!before && isSameItem(before.item, item) && roles.every(({ id }) => before.roles.includes(id));

/** Every submodule has a core.worktree. One that points elsewhere would let a checkout write there. */
function isOrdinaryWorkTree(scan: Scan, config: string, value: string): boolean {
  const tree = resolve(dirname(config), value);
  const isDirect = /^(?:\.\.\/)*(?:\.\.|(?!.*\.\.).+)$/s.test(value) && !`${tree}/`.includes("/.git/");
  const isReal = (path: string): boolean =>
    !scan.isGuarded(path) || (!lstatOf(path)?.isSymbolicLink() && (path === "/" || isReal(dirname(path))));
  return isDirect && scan.isGuarded(tree) && isReal(tree);
}

function findingFor(scan: Scan, path: string, now: Guarded, accepted: Accepted | undefined): Finding | undefined {
  const { gitConfig } = catalog();
  const content = contentOf(now.item);
  const contentAs = ({ id }: Role): Buffer | undefined =>
    accepted?.roles.includes(id) ? contentOf(accepted.item) : undefined;
  const base = { path, before: accepted?.item, now };
  const other = now.roles.find(
    (role) => !content || (role !== gitConfig && addsSomethingToRun(role, contentAs(role), content)),
  );
  if (other) return { ...base, by: other.by };
  if (!content || !now.roles.includes(gitConfig)) return undefined;
  const isHarmless = (key: string, value: string): boolean =>
    key === "core.worktree" && isOrdinaryWorkTree(scan, path, value);
  const settings = plantedGitSettings(gitConfig, contentAs(gitConfig), content, isHarmless);
  return settings?.planted.length === 0 ? undefined : { ...base, by: gitConfig.by, settings };
}

/** Deleting a project as a whole loosens nothing. */
function loosenings(scan: Scan, baseline: Baseline): Finding[] {
  return [...baseline].flatMap(([path, { item, name, restricts: by }]) => {
    if (!by || scan.found.has(path) || lstatOf(path)?.isFile()) return [];
    const project = resolve(path, ...name.split("/").map(() => ".."));
    return isWithin(path, project) && lstatOf(project)?.isDirectory() ? [{ path, by, before: item }] : [];
  });
}

/** A symlink or setting that leads to a finding is never exempt, since it is what gets taken out. */
export function findingsOf(scan: Scan, baseline: Baseline, isExempt: (finding: Finding) => boolean): Finding[] {
  const changed = [...scan.found].filter(([path, now]) => !isUnchanged(baseline.get(path), now));
  const files = changed.flatMap(([path, now]) =>
    now.pointer ? [] : (findingFor(scan, path, now, baseline.get(path)) ?? []),
  );
  const suspect = new Set([...files, ...loosenings(scan, baseline)].filter((finding) => !isExempt(finding)));
  const followed = new Set([...suspect].flatMap(({ now }) => now?.routes.flat() ?? []));
  const pointers = changed.flatMap(([path, now]): Finding[] => {
    const before = baseline.get(path)?.item;
    if (!now.pointer || (now.pointer === "exists" && before)) return [];
    const finding = { path, by: now.roles[0]?.by ?? "", before, now };
    return followed.has(path) || (now.pointsOutside && !isExempt(finding)) ? [finding] : [];
  });
  return [...new Set([...pointers, ...files.filter(({ path }) => followed.has(path)), ...suspect])];
}
