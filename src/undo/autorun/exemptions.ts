// The reasons why a change needs no question, although an agent's process was running.
import { dirname, join, relative } from "node:path";
import { sha256 } from "../../common/digests.js";
import { tryOrUndefined } from "../../common/errors.js";
import { blobIdOf } from "../../common/git/blob-id.js";
import { indexIn } from "../../common/git/index-cache.js";
import { indexKeyOf } from "../../common/git/index-file.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { type AcceptedState, copyKey, displacedKey, versionKey } from "./accepted-state.js";
import { lstatOf, namesIn, RACY_MS } from "./disk-view.js";
import { acceptedOf, type Finding, isUnchanged } from "./findings.js";
import { bytesOf, contentOf } from "./item.js";
import type { Evidence } from "./messages.js";
import { isWrittenWithin } from "./quiet-period.js";
import type { Guarded, Scan } from "./scan.js";
import { isRoutineEdit } from "./settings.js";
import { isSpelledOut } from "./spelled-out.js";

function isShownBy(command: string, { path, before, now }: Finding): boolean {
  const [old, content] = [contentOf(before), contentOf(now?.item)];
  return !!content && (!!old?.equals(content) || isSpelledOut(command, path, `${old ?? ""}`, `${content}`));
}

export class Exemptions {
  /** The files that are exempt only because they came with a clone. */
  readonly fromClones = new Set<string>();
  /** The files that a person has changed, or approved. */
  readonly fromOutside = new Set<string>();
  #copies: Set<string> | undefined;

  constructor(
    private readonly workspace: string,
    private readonly evidence: Evidence,
    private readonly state: AcceptedState,
    /** When the files were last seen as they are accepted. */
    private readonly unchangedAt: number,
  ) {}

  covers(scan: Scan, finding: Finding): boolean {
    const isFromOutside =
      this.#isFromOutside(scan, finding) || this.#isApproved(finding) || this.#isAnnounced(scan, finding);
    if (isFromOutside) this.fromOutside.add(finding.path);
    return isFromOutside || this.#isKnown(scan, finding);
  }

  #isFromOutside(scan: Scan, { path, before, now }: Finding): boolean {
    const { readOnly = [], replaced = [], restored, quiet, isCallWaiting, trustedAfterMs = Infinity } = this.evidence;
    if (restored?.includes(path) || Number(lstatOf(path)?.ctimeMs) > trustedAfterMs) return true;
    // Evidence on who wrote a file is none on who has linked to it.
    if (now?.routes.flat().some((step) => this.#isNewLink(scan, step))) return false;
    const accepted = this.state.files.get(path);
    if (
      quiet &&
      now &&
      isWrittenWithin(quiet, path, { before: accepted, after: now.item, unchangedAt: this.unchangedAt })
    )
      return true;
    const hasHardLinks = Number(now?.stats?.nlink) > 1 || accepted?.hasHardLinks;
    // A file's own mount is made after the file, so it is no evidence on who created it.
    const isUnder = (mounts: readonly string[]): boolean =>
      !hasHardLinks && mounts.some((mount) => isWithin(path, mount) && (!!before || mount !== path));
    if (isUnder(readOnly)) return true;
    const content = contentOf(now?.item);
    const [role, ...others] = now?.roles ?? [];
    const wasReplaced = !!before && isUnder(replaced);
    // A client often replaces such a file, which drops its mount for a moment. So only routine edits pass.
    if (!role?.routine) return wasReplaced;
    const isClientsTurn = !isCallWaiting || wasReplaced;
    return isClientsTurn && !!content && others.length === 0 && isRoutineEdit(role, contentOf(before), content);
  }

  #isNewLink(scan: Scan, path: string): boolean {
    const step = scan.found.get(path);
    return !!step?.pointer && !isUnchanged(this.state.files.get(path), step);
  }

  /** An approved git can have written only a file that was protected, and is again. */
  #isApproved(finding: Finding): boolean {
    const { approved = [], readOnly } = this.evidence;
    const isGits = !finding.now || !!readOnly?.includes(finding.path);
    return approved.some(
      ({ paths, command }) =>
        paths.includes(finding.path) && (command === undefined ? isGits : isShownBy(command, finding)),
    );
  }

  #isAnnounced(scan: Scan, { path, now }: Finding): boolean {
    const content = contentOf(now?.item);
    if (now && (!content || now.routes.flat().some((step) => this.#isNewLink(scan, step)))) return false;
    return !!this.evidence.announced?.some(
      (file) => file.path === path && file.sha256 === (content && sha256(content)),
    );
  }

  /** A copy of what is accepted, a checkout of what was, or part of a new clone. */
  #isKnown(scan: Scan, { path, now }: Finding): boolean {
    if (!now) return false;
    const { files, displaced, earlier } = this.state;
    this.#copies ??= new Set([...files.values()].filter(({ isFromClone }) => !isFromClone).map(copyKey));
    const file = acceptedOf(now);
    // A nested project may copy from the workspace, but not the other way round.
    const isNested = !isWithin(this.workspace, now.project);
    if (displaced.has(displacedKey(path, file)) || (isNested && this.#copies.has(copyKey(file)))) return true;
    let tree = dirname(path);
    while (tree !== "/" && !scan.repositories.has(tree)) tree = dirname(tree);
    if (!this.#isInIndex(scan, tree, path, now)) return false;
    // Behind a symlink, it may have other readers than it had then.
    const isDirect = !now.routes.flat().some((step) => scan.found.get(step)?.item.kind === "symlink");
    const places = isNested ? [path, join(this.workspace, now.name)] : [path];
    if (isDirect && places.some((place) => earlier.has(versionKey(place, now.item)))) return true;
    const isForClone = now.roles.every(({ project }) => project && isWithin(project, tree));
    const isFromClone =
      isForClone && (files.get(path)?.isFromClone ?? !files.has(path)) && this.#isNewClone(scan, tree);
    if (isFromClone) this.fromClones.add(path);
    return isFromClone;
  }

  #isInIndex(scan: Scan, tree: string, path: string, { item }: Guarded): boolean {
    const gitDirectory = scan.repositories.get(tree);
    const index = gitDirectory ? indexIn(gitDirectory)?.file : undefined;
    const position = index?.positionOf(indexKeyOf(relative(tree, path)));
    if (!index || position === undefined) return false;
    const id = index.idAt(position);
    return blobIdOf(bytesOf(item), id) === id;
  }

  /** A clone, submodule or worktree is a project of its own, which nobody has opened yet. Git makes its `.git` first. */
  #isNewClone(scan: Scan, tree: string): boolean {
    const dotGit = lstatOf(join(tree, ".git"));
    const { startedAt = Infinity } = this.evidence;
    if (isWithin(this.workspace, tree) || !dotGit || dotGit.birthtimeMs < startedAt - RACY_MS) return false;
    const config = contentOf(scan.found.get(join(tree, ".git/config"))?.item);
    if (!dotGit.isFile() && !config?.includes('[remote "')) return false;
    const isYounger = (name: string): boolean => (lstatOf(join(tree, name))?.birthtimeNs ?? 0n) >= dotGit.birthtimeNs;
    return tryOrUndefined(() => namesIn(tree))?.every(isYounger) ?? false;
  }
}
