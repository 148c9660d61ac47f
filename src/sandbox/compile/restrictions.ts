// What is read-only and what is hidden, among all that a sandbox would otherwise give.

import { constants, mkdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { mayAccess } from "../../common/impersonation.js";
import { PACKAGE_ROOT } from "../../common/package-info.js";
import { tryOrUndefined } from "../../common/process/procfs.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import {
  entriesIn,
  isDirectory,
  isOwnedByUser,
  readTextOrEmpty,
  realPathOf,
  realPathsOf,
  resolveSymlinks,
  statsOf,
} from "../disk.js";
import { SCRATCH_ROOTS } from "../scratch-roots.js";
import type { ConfinementDraft } from "./confinement-draft.js";
import { type PathRule, pathRulesOf } from "./path-rules.js";

/** If a glob matches this name, it matches whatever may be put in the folder later. */
const ANY_NAME = "\u0001";
const SOCKET_LIST = "/proc/net/unix";

const isReadable = (path: string): boolean => mayAccess(path, constants.R_OK);
const hidesWholeHome = ({ home }: ConfinementDraft, { preset, glob }: PathRule): boolean => preset && glob.test(home);

/** Comes ahead of what is writable, which stays. */
export function hideHome(draft: ConfinementDraft): void {
  if (!draft.rules.hide.some((rule) => hidesWholeHome(draft, rule))) return;
  if (draft.home === "/") draft.gaps.push("Home is /, so only the credentials in it are hidden.");
  else draft.zones.hide(draft.home, true);
}

export function protectReadOnly(draft: ConfinementDraft): void {
  const { context: site, home, needs, zones } = draft;
  // A shipped rule's `**` means any folder, so it is also tried in each that an approval made writable.
  const further = realPathsOf(needs.changed).flatMap(
    (workspace) => pathRulesOf(site.policy, { home, workspace }).read_only,
  );
  const rules = [...draft.rules.read_only, ...further.filter(({ preset }) => preset)];
  for (const path of draft.targetsOf(rules.flatMap((rule) => draft.find(rule, rule.preset)))) zones.makeReadOnly(path);
}

export function protectInstallation(draft: ConfinementDraft): void {
  const { zones, workspace, home } = draft;
  if (isWithin(workspace, PACKAGE_ROOT)) return;
  zones.makeReadOnly(process.execPath);
  // Its libraries lie beside it, but a project's own must stay writable.
  const modules = dirname(PACKAGE_ROOT);
  const hasLibraries = basename(modules) === "node_modules";
  const isFromProject = isWithin(modules, workspace) && !isWithin(home, workspace);
  zones.makeReadOnly(hasLibraries && !isFromProject ? modules : PACKAGE_ROOT);
  if (hasLibraries && isFromProject) {
    draft.gaps.push("ptygate is installed in the workspace, where an agent can change its libraries.");
  }
}

/** An approval opens a credential or a socket, and so does a person who makes just that path writable. */
class SecretHider {
  readonly #opened: readonly string[];
  readonly #rules: readonly PathRule[];
  /** Links in a hidden folder that are to be seen. */
  readonly #publicLinks: string[] = [];

  constructor(private readonly draft: ConfinementDraft) {
    this.#opened = realPathsOf([...draft.needs.read, ...draft.needs.write]);
    const rules = draft.rules.hide.filter((rule) => !hidesWholeHome(draft, rule));
    // A person's own come last, since no approval opens those.
    this.#rules = [...rules.filter(({ preset }) => preset), ...rules.filter(({ preset }) => !preset)];
  }

  hideAll(): void {
    for (const rule of this.#rules) this.#apply(rule);
    this.#hideOwnFolders();
    if (!this.draft.hasMounts) return;
    this.#hideSockets();
    this.#showPublicLinks();
  }

  #isOpened(path: string): boolean {
    return this.draft.explicitlyWritable.has(path) || this.#opened.some((other) => isWithin(path, other));
  }

  #apply(rule: PathRule): void {
    const { draft } = this;
    const { zones } = draft;
    const [root = "/"] = rule.glob.roots;
    const hidesAll = !isWithin(draft.workspace, root) && rule.glob.test(join(root, ANY_NAME));
    for (const path of hidesAll ? [root] : draft.find(rule)) {
      for (const real of draft.targetsOf([path])) this.#hide(rule, path, real);
    }
    if (rule.preset && this.#opened.length > 0) {
      const { real } = resolveSymlinks(root);
      for (const path of this.#opened.filter((other) => isWithin(other, real))) zones.allowRead(path);
    }
    if (draft.hasMounts || !hidesAll || !isWithin(root, draft.home)) return;
    // Landlock can also shut out what is not there yet.
    const { end, real } = resolveSymlinks(root);
    if (end === "absent" && zones.accessAt(real) === "read") zones.hide(real, true);
  }

  /** `path` is how the rule spells `real`. */
  #hide(rule: PathRule, path: string, real: string): void {
    const { zones, workspace } = this.draft;
    const isSpared = (target: string): boolean =>
      (rule.preset && this.#isOpened(target)) || !(isOwnedByUser(target) || isReadable(target));
    if (isSpared(real)) return;
    const wasShown = zones.isVisible(real);
    zones.hide(real, isDirectory(real));
    if (!isDirectory(real)) return;
    // Only a rule for the folder's content makes exceptions. Anything else stands for all that is in it.
    const hasExceptions = path === rule.glob.roots[0] && realPathOf(path) === real;
    for (const entry of entriesIn(real) ?? []) {
      const inner = join(real, entry.name);
      const isPublic = hasExceptions && !this.#rules.some(({ glob }) => glob.test(join(path, entry.name)));
      if (isPublic && wasShown && entry.isFile()) zones.allowRead(inner);
      if (!entry.isSymbolicLink()) continue;
      if (isPublic && wasShown) this.#publicLinks.push(inner);
      // Dotfile managers keep the files elsewhere. A link to one of the system's programs is no secret.
      const target = isPublic ? undefined : realPathOf(inner);
      if (!target || isWithin(workspace, target) || isWithin(target, "/usr") || isSpared(target)) continue;
      if (!isWithin(target, real)) zones.hide(target, isDirectory(target));
    }
  }

  #showPublicLinks(): void {
    const { zones } = this.draft;
    for (const link of this.#publicLinks) {
      const source = realPathOf(link);
      const isSeen = source && zones.isVisible(source) && statsOf(source)?.isFile();
      if (isSeen && zones.nearest(link)[0] === dirname(link) && !zones.isVisible(link))
        zones.set(link, { access: "read", source });
    }
  }

  #hideOwnFolders(): void {
    const { draft } = this;
    for (const folder of draft.context.ownDirectories) {
      // Or an agent could make it, with a policy of its own inside.
      if (draft.isWritable(resolveSymlinks(folder).real))
        tryOrUndefined(() => mkdirSync(folder, { recursive: true, mode: 0o700 }));
      for (const real of draft.targetsOf([folder])) draft.zones.hide(real, true);
    }
  }

  /** A read-only mount does not keep a program from connecting to a socket. */
  #hideSockets(): void {
    const { draft } = this;
    const { zones, workspace } = draft;
    const isProject = !isWithin(draft.home, workspace) && !SCRATCH_ROOTS.includes(workspace);
    const listed = Array.from(
      readTextOrEmpty(SOCKET_LIST).matchAll(/^\S+(?: +\S+){6} (\/.*)$/gm),
      ([, path = ""]) => path,
    );
    // The list has the names under which sockets were made, and anything may be there by now.
    const sockets = realPathsOf([...new Set(listed)]).filter(
      (path) =>
        zones.isVisible(path) &&
        !(isProject && isWithin(path, workspace)) &&
        !this.#isOpened(path) &&
        statsOf(path)?.isSocket(),
    );
    const maybeAgents = draft.searchOf(SOCKET_LIST).withinBudget(sockets.filter((path) => draft.isWritable(path)));
    for (const path of [...sockets.filter((path) => !draft.isWritable(path)), ...maybeAgents]) zones.hide(path, false);
  }
}

export const hideSecrets = (draft: ConfinementDraft): void => new SecretHider(draft).hideAll();
