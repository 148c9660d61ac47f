import { digestOf } from "../../common/digests.js";
import { GateError } from "../../common/errors.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { GuardRunner } from "../autorun/guard-runner.js";
import { type FileChange, isDirectory } from "../file-version.js";
import { isGitIndex } from "../git-paths.js";
import { contentsOf, listChanges } from "../history.js";
import type { Inotify } from "../inotify.js";
import type {
  ArgumentsOf,
  Operations,
  RecordedChange,
  ResultOf,
  Suspect,
  TrackerReply,
  TrackerRequest,
  TrackerSettings,
  UndoSelection,
} from "../protocol.js";
import { OpenedDirectories } from "../restore/opened-directories.js";
import { restore } from "../restore/restore.js";
import { selectChanges } from "../restore/selection.js";
import { UndoPlanner } from "../restore/undo-planner.js";
import { collect } from "../store/retention.js";
import { Store } from "../store/store.js";
import { Surveyor } from "../survey/surveyor.js";
import { Background, finish, runFor, type Task } from "../task.js";
import { leave, nameOf, parentOf, relativeTo } from "../working-directory.js";
import { Backfill } from "./backfill.js";
import { CleanFiles } from "./clean-files.js";
import { ContentSaver } from "./content-saver.js";
import { type DirtyBatch, DirtyPaths } from "./dirty-paths.js";
import { GitObjects } from "./git-objects.js";
import { dividedByTime } from "./missed-changes.js";
import { Recorder } from "./recorder.js";
import { Repositories } from "./repositories.js";
import { Scan, type ScanParts } from "./scan.js";
import { Scope } from "./scope.js";
import { problemOf, statusOf } from "./store-status.js";
import { type Suspicion, Watcher } from "./watcher.js";

/** A repository this small is copied whole before its first command, since a link does not survive a write in place. */
const COPY_AT_FIRST = { files: 8000, ms: 600 };
/** For the check of an existing store before the first command. The rest goes on in the background. */
const CHECK_AT_START_MS = 50;
const VERIFY_MS = 2000;
const COLLECT_AFTER = { ms: 3_600_000, bytes: 256 * 1024 * 1024 };
const FLUSH_MS = 250;
const RECORD_BYTES_PER_PATH = 500;

/** Keeps the store in step with one workspace, and answers the daemon's requests. */
export class Tracker implements Omit<Operations, "start"> {
  readonly #store: Store;
  readonly #repositories = new Repositories();
  readonly #parts: ScanParts;
  readonly #dirty = new DirtyPaths();
  readonly #recorder: Recorder;
  readonly #backfill: Backfill;
  readonly #surveyor: Surveyor;
  readonly #guard: GuardRunner | undefined;
  readonly #background = new Background((error) => this.#afterSlice(error));
  #recorded: RecordedChange[] = [];
  /** Those of the present request. */
  #suspects: readonly Suspect[] = [];
  #collected = { at: 0, bytes: 0 };
  #flushedAt = 0;

  constructor(
    private readonly settings: TrackerSettings,
    directory: string,
    inotify: Inotify | undefined,
  ) {
    const { workspace, disposable, caches, own } = settings;
    const store = new Store(directory, settings, digestOf([workspace, disposable, caches, own]));
    const scope = new Scope(settings, this.#repositories);
    const gitObjects = new GitObjects(store, this.#repositories);
    this.#store = store;
    this.#parts = {
      store,
      scope,
      repositories: this.#repositories,
      watcher: new Watcher(inotify),
      saver: new ContentSaver(store),
      disposable: new Set(),
      onAdded: (directory, name) => this.#guard?.onAdded(directory, name),
    };
    this.#recorder = new Recorder(store, gitObjects, this.#repositories);
    this.#backfill = new Backfill(this.#parts, gitObjects);
    this.#surveyor = new Surveyor(store, scope, gitObjects);
    this.#guard = settings.guardsAutorun ? new GuardRunner(settings, directory, inotify) : undefined;
  }

  /** What has changed since an earlier tracker ended goes to the request's suspects. */
  start({ maxWatches }: ArgumentsOf<"start">): null {
    const { index, objects } = this.#store;
    new OpenedDirectories(this.#store.directory).closeAfterCrash();
    const found = index.load();
    const isFirst = found === "absent" || found === "damaged";
    objects.bytes = index.savedBytes;
    this.#store.isDamaged = found === "damaged";
    if (isFirst) this.#store.createObjectDirectory();
    this.#parts.watcher.maxWatches = maxWatches;
    this.#parts.watcher.watchStore(this.#store.directory);
    const clean = isFirst ? new CleanFiles(this.#repositories) : undefined;
    const scan = new Scan(this.#parts, { clean, isRescoping: found === "rescoped", isStarting: true });
    const missed = scan.paths([[this.settings.workspace, "written"]], isFirst).finish();
    for (const { changes, suspects } of dividedByTime(missed, this.#suspects)) this.#record(changes, suspects);
    if (!isFirst) this.#replaceDeletedObjects();
    this.#compareWritten(this.#guard?.start(index), this.#suspects);
    const upkeep = isFirst ? this.#backfill.all() : this.#upkeep();
    const isSmall = index.counts.borrowed + index.counts.pending <= COPY_AT_FIRST.files;
    const isDone = (!isFirst || isSmall) && runFor(isFirst ? COPY_AT_FIRST.ms : CHECK_AT_START_MS, upkeep);
    if (isFirst) this.#backfill.linkObjects();
    if (!isDone) this.#background.add(isFirst ? "backfill" : "upkeep", upkeep);
    return null;
  }

  /** Takes in a request's events, before its operation runs. */
  begin(request: TrackerRequest): void {
    const { op, suspects } = request;
    this.#suspects = suspects;
    const events = Buffer.from(request.events, "base64");
    const { paths, hasOverflowed } = this.#parts.watcher.pathsOf(events);
    for (const path of this.#guard?.begin(request, events, paths.keys()) ?? [])
      if (isWithin(path, this.settings.workspace)) paths.set(path, "written");
    if (hasOverflowed) paths.set(this.settings.workspace, "written");
    if (op !== "start") this.#replaceDeletedObjects();
    if (op === "checkpoint") this.#store.objects.deferWrites();
    const earlier = this.#dirty.add(paths, suspects);
    if (earlier) this.#compare(earlier);
    if (op === "poll" || op === "survey") this.#compare(this.#dirty.takeDue());
    else if (op !== "start") this.#catchUp();
  }

  /** Returns what the reply reports beside the operation's result. */
  end({ active }: TrackerRequest): Pick<TrackerReply, "recorded" | "state" | "autorun"> {
    const store = this.#store;
    const recorded = this.#recorded;
    this.#recorded = [];
    this.#recorder.keepOnly(active);
    const { dueAt } = this.#dirty;
    const isWatching = this.#parts.watcher.polled.size === 0 && this.#hasWorkspace;
    const isSettled = isWatching && dueAt === undefined && store.index.counts.no_space === 0 && !store.writeError;
    const problem = problemOf(store, this.#parts.saver.smallestUnsaved);
    const state = { isSettled, isWatching, dueAt, problem, bytes: store.bytes };
    return { recorded, state, ...this.#guard?.end(state) };
  }

  /** The work that nobody has to wait for. If a crash cuts it short, the next tracker finds the same changes again. */
  afterReply(): void {
    const store = this.#store;
    this.#flush();
    this.#release();
    const { at, bytes } = this.#collected;
    const isOverLimit = store.bytes > Math.max(this.settings.retainBytes, bytes);
    if (isOverLimit || store.bytes - bytes > COLLECT_AFTER.bytes || Date.now() - at > COLLECT_AFTER.ms)
      this.#background.add("upkeep", this.#upkeep(), isOverLimit);
  }

  poll(): null {
    return null;
  }

  checkpoint(): null {
    return null;
  }

  list(args: ArgumentsOf<"list">): ResultOf<"list"> {
    return listChanges(this.#store, args);
  }

  contents(args: ArgumentsOf<"contents">): ResultOf<"contents"> {
    return contentsOf(this.#store, args);
  }

  plan(selection: UndoSelection): ResultOf<"plan"> {
    return this.#plannerFor(selection, "stat").plan;
  }

  undo({ selection, digest, origin }: ArgumentsOf<"undo">): ResultOf<"undo"> {
    const { workspace } = this.settings;
    const { plan, steps } = this.#plannerFor(selection, "written");
    if (plan.digest !== digest) {
      const why = "The files have changed since the plan was made.";
      throw new GateError("stale", { what: "Nothing was undone.", why, next: "Try again." });
    }
    // After a crash, the index is all that says what the restore replaced.
    this.#flush();
    if (!selection.force && !this.#store.canWrite(RECORD_BYTES_PER_PATH * steps.length)) {
      const why = `The undo store cannot be written (${this.#store.writeError}), so this undo could not be taken back.`;
      throw new GateError("unavailable", { what: "Nothing was undone.", why, next: "Make room on its disk." });
    }
    const failed = restore(steps, this.#store);
    this.#release();
    // A path may have failed because of someone's edit, which is not this undo's work.
    const paths = steps.map(({ path }) => path).filter((path) => !failed.has(path));
    const putBack = this.#guard?.afterUndo(origin, paths) ?? [];
    this.#compareWritten([...paths, ...putBack], [{ origin, isBackground: false }]);
    return {
      failed: [...failed].map(([path, message]) => ({ path: relativeTo(workspace, path), message })),
    };
  }

  applyWithheld({ proposals, origin }: ArgumentsOf<"applyWithheld">): null {
    if (!this.#guard) throw new GateError("stale", { what: "Nothing was changed.", next: "The level has changed." });
    this.#compareWritten(this.#guard.apply(proposals, origin), [{ origin, isBackground: false }], true);
    return null;
  }

  survey(args: ArgumentsOf<"survey">): ResultOf<"survey"> {
    return this.#surveyor.next(args, this.#parts.watcher.polled.size === 0 && this.#dirty.dueAt === undefined);
  }

  status(): ResultOf<"status"> {
    this.#background.finish("upkeep");
    finish(this.#upkeep(performance.now() + VERIFY_MS));
    return statusOf(this.#store, this.#parts.watcher.polled.size);
  }

  get #hasWorkspace(): boolean {
    return isDirectory(this.#store.index.at(this.settings.workspace));
  }

  #catchUp(): void {
    const store = this.#store;
    const { watcher, saver } = this.#parts;
    if (store.writeError) {
      store.writeError = undefined;
      this.#flush();
    }
    this.#compare(this.#dirty.takeAll());
    if (watcher.polled.size > 0 || !this.#hasWorkspace) {
      const scan = new Scan(this.#parts).directories([...watcher.polled]).paths([[this.settings.workspace, "stat"]]);
      this.#record(scan.finish(), this.#suspects);
    }
    if (store.index.counts.no_space === 0 || !store.hasRoomFor(saver.smallestUnsaved)) return;
    saver.smallestUnsaved = Number.POSITIVE_INFINITY;
    finish(this.#backfill.save(["no_space"]));
  }

  #compare({ paths, suspects }: DirtyBatch): void {
    if (paths.length > 0) this.#record(new Scan(this.#parts).paths(paths).finish(), suspects);
  }

  /** For what the tracker itself has written. With `mayBeInNewFolder`, the scan starts at the first unknown parent. */
  #compareWritten(
    written: readonly string[] | undefined,
    suspects: readonly Suspect[],
    mayBeInNewFolder = false,
  ): void {
    const firstNew = (path: string): string => (this.#store.index.at(parentOf(path)) ? path : firstNew(parentOf(path)));
    const inside = (written ?? []).filter((path) => isWithin(path, this.settings.workspace));
    const starts = mayBeInNewFolder && this.#hasWorkspace ? inside.map(firstNew) : inside;
    this.#compare({ paths: starts.map((path) => [path, "written"]), suspects });
  }

  #record(changes: readonly FileChange[], suspects: readonly Suspect[]): void {
    if (changes.length > 0) this.#recorded.push(...this.#recorder.record(changes, suspects));
    // If the tracker died after its reply, the next one would take an outside edit for the work of the next command.
    if (changes.length > 0 && suspects.length === 0) this.#flush();
    this.#compareWritten(this.#guard?.afterScan(changes, suspects.length > 0), suspects);
    if (!changes.some(({ path }) => isGitIndex(path))) return;
    const { disposable, scope } = this.#parts;
    for (const path of disposable) if (!this.#store.index.at(parentOf(path))) disposable.delete(path);
    const added = [...disposable].filter((path) => !scope.exclusionOf(parentOf(path), nameOf(path), true));
    this.#compare({ paths: added.map((path) => [path, "stat"]), suspects });
  }

  /** The next command must not wait for the hourly check to find that out. */
  #replaceDeletedObjects(): void {
    if (!this.#store.createObjectDirectory()) return;
    this.#background.finish("upkeep");
    finish(this.#upkeep());
  }

  /**
   * A write through a mapping or a distant hard link has no event, and must not be overwritten unseen. With `written`,
   * each file is read again, so that the store has it even if its timestamps hide a write or its object is gone.
   */
  #plannerFor(selection: UndoSelection, suspicion: Suspicion): UndoPlanner {
    const selected = selectChanges(this.#store, selection);
    const suspicionOf = (path: string): Suspicion => (isDirectory(this.#store.index.at(path)) ? "stat" : suspicion);
    this.#compare({ paths: [...selected.histories.keys()].map((path) => [path, suspicionOf(path)]), suspects: [] });
    return new UndoPlanner(this.#store, selected, selection);
  }

  *#upkeep(verifyUntil?: number): Task {
    yield* collect(this.#store, verifyUntil);
    this.#collected = { at: Date.now(), bytes: this.#store.bytes };
    yield* this.#backfill.save(["pending"]);
    this.#background.add("backfill", this.#backfill.all());
  }

  #flush(): void {
    this.#store.flush();
    this.#flushedAt = performance.now();
  }

  #release(): void {
    this.#repositories.forgetIndexes();
    leave();
  }

  #afterSlice(error: unknown): void {
    if (error) this.#store.noteWriteError(error);
    if (performance.now() - this.#flushedAt > FLUSH_MS) this.#flush();
    this.#release();
  }
}
