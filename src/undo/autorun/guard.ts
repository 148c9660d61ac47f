import { mkdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { GateError, messageOf, tryOrUndefined } from "../../common/errors.js";
import { printable } from "../../common/text/printable.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { gitDirectoryAround } from "../git-paths.js";
import { type Accepted, AcceptedState } from "./accepted-state.js";
import { branchVersions } from "./branch-versions.js";
import { type DiskView, lstatOf } from "./disk-view.js";
import { Exemptions } from "./exemptions.js";
import { acceptedOf, type Finding, findingsOf, inodeOf, isUnchanged } from "./findings.js";
import { isSameItem } from "./item.js";
import type { Evidence, GuardReport, Proposal } from "./messages.js";
import { putItem } from "./put-item.js";
import { catalog } from "./roles.js";
import { Scan } from "./scan.js";
import { approvedItems, dormant, pruneCopies, withhold } from "./withhold.js";

/** An installer writes a hook and then sets its mode, and must not find it gone in between. */
const SETTLE_MS = 250;
/** Whether a checkout is exempt shows only once git has written its index. */
const CHECKOUT_MS = 10_000;
/** Each round takes out one layer, such as a symlink, and then looks at what is still reached. */
const MAX_ROUNDS = 8;
const MAX_PROJECTS = 5000;

export interface GuardSettings {
  readonly workspace: string;
  readonly home: string;
  /** The repository's top and git directory, which may lie outside the workspace. */
  readonly repository: readonly string[];
}

/** Keeps the files of policies/autorun.toml as a human has accepted them. It runs in the tracker. */
export class AutorunGuard {
  readonly #state: AcceptedState;
  readonly #roots: readonly string[];
  readonly #projects: Set<string>;
  #scan: Scan | undefined;
  #isDirty = true;
  #hasBaseline = false;
  #unchangedAt = 0;
  #noticedAt: number | undefined;
  #withheld: Proposal[] = [];
  #problems: string[] = [];

  constructor(
    private readonly settings: GuardSettings,
    private readonly folder: string,
  ) {
    this.#state = new AcceptedState(folder);
    this.#roots = [...new Set([settings.workspace, ...settings.repository])];
    this.#projects = new Set(this.#roots);
    const isInRepository = (path: string): boolean => this.#roots.some((root) => isWithin(path, root));
    for (let path = dirname(settings.workspace); path !== "/" && isInRepository(path); path = dirname(path))
      this.#projects.add(path);
  }

  /** What the last scan saw. */
  get view(): DiskView | undefined {
    return this.#scan?.disk;
  }

  /** A `check` is due. */
  get isOutdated(): boolean {
    return this.#isDirty;
  }

  invalidate(): void {
    this.#isDirty = true;
  }

  /** For when there are no events to go by. */
  revalidate(): void {
    const now = Date.now();
    this.#isDirty ||= !this.#scan?.disk.isCurrent();
    if (!this.#isDirty) this.#unchangedAt = now;
  }

  /** For each path that the tracker finds new or changed, also in its first scan. */
  notice(folder: string, name: string): void {
    const isNew = catalog().marker.test(name) && !this.#projects.has(folder);
    if (isNew && !gitDirectoryAround(folder, this.settings.workspace) && isWithin(folder, this.settings.workspace)) {
      if (this.#projects.size < MAX_PROJECTS) this.#projects.add(folder);
      else this.#complain(`There are more than ${MAX_PROJECTS} nested projects, and the rest are not guarded.`);
      this.#isDirty = true;
    }
  }

  /** Without a stored state, the first `check` accepts what is there. */
  load(): void {
    try {
      mkdirSync(this.folder, { recursive: true, mode: 0o700 });
      this.#hasBaseline = this.#state.load();
      if (!this.#hasBaseline) for (const key of branchVersions(this.settings.workspace)) this.#state.earlier.add(key);
    } catch (error) {
      this.#complain(`Their last accepted state is lost (${messageOf(error)}), so they count as accepted as they are.`);
    }
  }

  /**
   * Withholds what needs a human, and returns those paths. With no `evidence`, no agent can have made the changes up to
   * `observedAt`. With `mayWait`, their writer may not have finished.
   */
  check(given: Evidence | undefined, mayWait = false, observedAt = Infinity): string[] {
    const hadBaseline = this.#hasBaseline;
    const evidence = hadBaseline ? given : undefined;
    const reported = this.#withheld.length;
    this.#hasBaseline = true;
    const scan = this.#rescan();
    this.#isDirty = true;
    if (hadBaseline && !evidence && this.#hasChangeAfter(observedAt, scan)) return [];
    const exemptions = evidence && new Exemptions(this.settings.workspace, evidence, this.#state, this.#unchangedAt);
    const findings = exemptions ? this.#findings(scan, exemptions) : [];
    if (findings.length > 0 && mayWait && this.#isSettling(scan)) return [];
    this.#noticedAt = undefined;
    this.#isDirty = false;
    const left = exemptions && findings.length > 0 ? this.#withholdAll(findings, exemptions) : [];
    this.#accept(left, exemptions);
    return this.#withheld.slice(reported).map(({ path }) => path);
  }

  /** Throws if a file has changed since it was shown. The next `check` finds whatever else it brings into force. */
  apply(proposals: readonly Proposal[]): void {
    const items = approvedItems(proposals, this.#state.files, this.folder);
    const inOrder = [...items].sort(([one], [other]) => one.length - other.length);
    const inPlace = new Set(proposals.filter(({ isDormant }) => isDormant).map(({ path }) => path));
    try {
      for (const [path, item] of inOrder) if (!inPlace.has(path)) putItem(path, item);
    } catch (error) {
      const why = `${printable(messageOf(error))}.`;
      throw new GateError("unavailable", { what: "Only part of the change was applied.", why, next: "Make it again." });
    } finally {
      for (const path of items.keys()) this.#noticeAbove(path);
      const files = new Map(this.#state.files);
      const scan = this.#rescan();
      for (const [path, item] of items) {
        const now = scan.found.get(path);
        if (!item) files.delete(path);
        else if (now && isSameItem(now.item, item))
          files.set(path, { ...acceptedOf(now), isFromClone: files.get(path)?.isFromClone });
      }
      this.#state.replace(files, () => false);
      this.#isDirty = true;
    }
  }

  takeReport(): GuardReport {
    const report = { withheld: this.#withheld, problems: this.#problems };
    [this.#withheld, this.#problems] = [[], []];
    return report;
  }

  #noticeAbove(path: string): void {
    for (let at = path; at !== "/" && this.#scan?.isGuarded(dirname(at)); at = dirname(at))
      this.notice(dirname(at), basename(at));
  }

  #rescan(): Scan {
    const scan = new Scan(this.#roots, this.settings.home, this.#projects);
    const isNested = (path: string): boolean => !this.#roots.includes(path) && !isWithin(this.settings.workspace, path);
    for (const path of this.#projects) if (isNested(path) && !scan.projects.has(path)) this.#projects.delete(path);
    for (const path of [...scan.incomplete].slice(0, 3))
      this.#complain(`${printable(path)} has too many of them, and not all are guarded.`);
    for (const path of [...scan.unreadableIndexes].slice(0, 3))
      this.#complain(
        `The index of ${printable(path)} is damaged or too large, so a submodule in a disposable folder is not guarded.`,
      );
    this.#scan = scan;
    return scan;
  }

  #findings(scan: Scan, exemptions: Exemptions): Finding[] {
    return findingsOf(scan, this.#state.files, (finding) => exemptions.covers(scan, finding));
  }

  /** A job may have woken since the daemon saw it asleep. A rename changes only the moved folder's timestamp. */
  #hasChangeAfter(time: number, scan: Scan): boolean {
    const isNewer = (path: string): boolean =>
      scan.isGuarded(dirname(path)) && (Number(lstatOf(path)?.ctimeMs) > time || isNewer(dirname(path)));
    return [...scan.found].some(([path, now]) => !isUnchanged(this.#state.files.get(path), now) && isNewer(path));
  }

  #isSettling(scan: Scan): boolean {
    this.#noticedAt ??= Date.now();
    const isCheckingOut = [...scan.repositories.values()].some((folder) => lstatOf(join(folder, "index.lock")));
    return Date.now() - this.#noticedAt < (isCheckingOut ? CHECKOUT_MS : SETTLE_MS);
  }

  /** Returns the findings that are still in force. */
  #withholdAll(first: Finding[], exemptions: Exemptions): Finding[] {
    const done = new Map<string, Proposal>();
    const dormantOnes = new Map<string, Finding>();
    let findings = first;
    for (let round = 0; findings.length > 0 && round < MAX_ROUNDS; round++) {
      const paths = new Set(findings.map(({ path }) => path));
      // Only the first link or setting on the way to a file is taken out, and only the topmost of a deletion.
      const isDue = ({ path, before, now }: Finding): boolean =>
        now
          ? !isSameItem(before, now.item) && now.routes.some((route) => !route.some((step) => paths.has(step)))
          : !findings.some((other) => other.path !== path && isWithin(path, other.path));
      for (const finding of findings) {
        if (!isDue(finding)) dormantOnes.set(finding.path, finding);
        else this.#withholdOne(finding, done);
      }
      findings = this.#findings(this.#rescan(), exemptions);
    }
    tryOrUndefined(() => pruneCopies(this.folder));
    const reached = [...dormantOnes.values()].filter(({ path, now }) => now && !done.has(path));
    this.#withheld.push(...done.values(), ...reached.map(dormant));
    for (const { path } of findings.slice(0, 3))
      this.#complain(`${printable(path)} has a change that is still in force.`);
    return findings;
  }

  #withholdOne(finding: Finding, done: Map<string, Proposal>): void {
    const { path, now } = finding;
    try {
      done.set(path, withhold(finding, this.folder));
      // A symlink had taken the place of a folder, whose files come back.
      const below =
        now?.item.kind === "symlink" ? [...this.#state.files].filter(([other]) => isWithin(other, path)) : [];
      for (const [other, { item }] of below) {
        if (other !== path && !lstatOf(other))
          done.set(other, withhold({ ...finding, path: other, before: item, now: undefined }, this.folder));
      }
    } catch (error) {
      this.#complain(`${printable(path)} could not be put back (${printable(messageOf(error))}).`);
    }
  }

  #accept(left: readonly Finding[], exemptions: Exemptions | undefined): void {
    const scan = this.#scan;
    const old = this.#state.files;
    const files = new Map<string, Accepted>();
    for (const [path, now] of scan?.found ?? []) {
      const before = old.get(path);
      const isSame = before && isUnchanged(before, now) && before.roles.length === now.roles.length;
      // An edit shows only part of a file, so the rest is still unseen.
      const isFromClone = before?.isFromClone || exemptions?.fromClones.has(path) || undefined;
      files.set(path, isSame ? { ...before, ...inodeOf(now.stats) } : { ...acceptedOf(now), isFromClone });
    }
    // What a scan did not reach would look new to the next one.
    if (scan?.incomplete.size)
      for (const [path, before] of old) if (!files.has(path) && lstatOf(path)) files.set(path, before);
    for (const { path } of left) {
      const before = old.get(path);
      if (before) files.set(path, before);
      else files.delete(path);
    }
    this.#state.replace(files, (path) => !!exemptions && !exemptions.fromOutside.has(path));
    this.#save();
  }

  #save(): void {
    try {
      this.#state.save();
    } catch (error) {
      this.#complain(`Their accepted state could not be stored (${messageOf(error)}), so a crash could lose it.`);
    }
  }

  #complain(problem: string): void {
    if (!this.#problems.includes(problem)) this.#problems.push(problem);
  }
}
