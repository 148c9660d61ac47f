import { constants, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { mayAccess } from "../../common/impersonation.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import {
  boundSockets,
  entriesIn,
  isDirectory,
  isOwnedByUser,
  realPathOf,
  realPathsOf,
  resolveSymlinks,
  SOCKET_LIST,
  statsOf,
} from "../disk.js";
import { SCRATCH_ROOTS } from "../scratch-roots.js";
import type { ConfinementDraft } from "./confinement-draft.js";
import { hideLatePaths } from "./late-paths.js";
import { ANY_NAME, type PathRule } from "./path-rules.js";

const isReadable = (path: string): boolean => mayAccess(path, constants.R_OK);
const hidesWholeHome = ({ home }: ConfinementDraft, { preset, glob }: PathRule): boolean => preset && glob.test(home);

/** Runs before `allowWrites`, so the writable paths in home stay visible. */
export function hideHome(draft: ConfinementDraft): void {
  if (!draft.rules.hide.some((rule) => hidesWholeHome(draft, rule))) return;
  if (draft.home === "/") draft.gaps.push("Home is /, so only the credentials in it are hidden.");
  else draft.zones.hide(draft.home, true);
}

/** Hides credentials and sockets, unless an approval needs one or the user's `paths.write` names it exactly. */
class SecretHider {
  readonly #approvedPaths: readonly string[];
  readonly #rules: readonly PathRule[];
  /** Symlinks in a hidden directory that should stay visible. */
  readonly #publicSymlinks: string[] = [];

  constructor(private readonly draft: ConfinementDraft) {
    this.#approvedPaths = realPathsOf([...draft.needs.read, ...draft.needs.write]);
    const rules = draft.rules.hide.filter((rule) => !hidesWholeHome(draft, rule));
    // The user's own rules come last, since no approval overrides them.
    this.#rules = [...rules.filter(({ preset }) => preset), ...rules.filter(({ preset }) => !preset)];
  }

  hideAll(): void {
    const { zones, hasMounts } = this.draft;
    const before = new Set(zones.pathsWith("hidden"));
    for (const rule of this.#rules) this.#apply(rule);
    const secrets = zones.pathsWith("hidden").filter((path) => !before.has(path));
    this.#hideOwnDirectories();
    if (hasMounts) this.#hideSockets();
    if (hasMounts) this.#showPublicSymlinks();
    hideLatePaths(this.draft, this.#rules, this.#approvedPaths, secrets);
  }

  #isExempt(path: string): boolean {
    return this.draft.explicitlyWritable.has(path) || this.#approvedPaths.some((other) => isWithin(path, other));
  }

  #apply(rule: PathRule): void {
    const { draft } = this;
    const { zones } = draft;
    const [root = "/"] = rule.glob.roots;
    const hidesAll = !isWithin(draft.workspace, root) && rule.glob.test(join(root, ANY_NAME));
    for (const path of hidesAll ? [root] : draft.find(rule)) {
      for (const real of draft.targetsOf([path])) this.#hide(rule, path, real);
    }
    if (rule.preset && this.#approvedPaths.length > 0) {
      const { real } = resolveSymlinks(root);
      for (const path of this.#approvedPaths.filter((other) => isWithin(other, real))) zones.allowRead(path);
    }
  }

  /** `path` is the rule's match, and `real` its real path. */
  #hide(rule: PathRule, path: string, real: string): void {
    const { zones, workspace } = this.draft;
    const staysVisible = (target: string): boolean =>
      (rule.preset && this.#isExempt(target)) || !(isOwnedByUser(target) || isReadable(target));
    if (staysVisible(real)) return;
    const wasVisible = zones.isVisible(real);
    zones.hide(real, isDirectory(real));
    if (!isDirectory(real)) return;
    // Only a rule for a directory's content can have exceptions. Any other match hides everything in it.
    const hasExceptions = path === rule.glob.roots[0] && realPathOf(path) === real;
    for (const entry of entriesIn(real) ?? []) {
      const inner = join(real, entry.name);
      const isPublic = hasExceptions && !this.#rules.some(({ glob }) => glob.test(join(path, entry.name)));
      if (isPublic && wasVisible && entry.isFile()) zones.allowRead(inner);
      if (!entry.isSymbolicLink()) continue;
      if (isPublic && wasVisible) this.#publicSymlinks.push(inner);
      // Dotfile managers keep the real files elsewhere. A symlink to a system program is not a secret.
      const target = isPublic ? undefined : realPathOf(inner);
      if (!target || isWithin(workspace, target) || isWithin(target, "/usr") || staysVisible(target)) continue;
      if (!isWithin(target, real)) zones.hide(target, isDirectory(target));
    }
  }

  #showPublicSymlinks(): void {
    const { zones } = this.draft;
    for (const symlink of this.#publicSymlinks) {
      const source = realPathOf(symlink);
      const isSourceVisible = source && zones.isVisible(source) && statsOf(source)?.isFile();
      if (isSourceVisible && zones.nearest(symlink)[0] === dirname(symlink) && !zones.isVisible(symlink))
        zones.set(symlink, { access: "read", source });
    }
  }

  #hideOwnDirectories(): void {
    const { draft } = this;
    for (const directory of draft.context.ownDirectories) {
      // Otherwise an agent could create it, with its own policy inside.
      if (draft.isWritable(resolveSymlinks(directory).real))
        tryOrUndefined(() => mkdirSync(directory, { recursive: true, mode: 0o700 }));
      for (const real of draft.targetsOf([directory])) draft.zones.hide(real, true);
    }
  }

  /** A read-only mount does not stop a program from connecting to a socket. */
  #hideSockets(): void {
    const { draft } = this;
    const { zones, workspace } = draft;
    const isProject = !isWithin(draft.home, workspace) && !SCRATCH_ROOTS.includes(workspace);
    const sockets = boundSockets().filter(
      (path) =>
        zones.isVisible(path) &&
        !(isProject && isWithin(path, workspace)) &&
        !this.#isExempt(path) &&
        statsOf(path)?.isSocket(),
    );
    const inWritable = draft.searchOf(SOCKET_LIST).withinBudget(sockets.filter((path) => draft.isWritable(path)));
    for (const path of [...sockets.filter((path) => !draft.isWritable(path)), ...inWritable]) zones.hide(path, false);
  }
}

export const hideSecrets = (draft: ConfinementDraft): void => new SecretHider(draft).hideAll();
