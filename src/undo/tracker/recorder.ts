import { newId } from "../../common/ids.js";
import { isSavedWithin } from "../autorun/quiet-period.js";
import { type ChangeKind, changeKindOf, type FileChange, type FileVersion } from "../file-version.js";
import { gitDirectoryAround } from "../git-paths.js";
import { changedPathsOf } from "../history.js";
import { isIndexRefresh } from "../index-refresh.js";
import type { ChangeOrigin, RecordedChange, Suspect } from "../protocol.js";
import type { Store } from "../store/store.js";
import { relativeTo } from "../working-directory.js";
import type { GitObjects } from "./git-objects.js";
import { overwrittenWork } from "./overwritten-work.js";
import type { Repositories } from "./repositories.js";

/** For one audit record. */
const MAX_REPORTED_PATHS = 5000;
/** For one hint. */
const MAX_EXAMPLES = 4;
/** Outside edits with no command between them make one change, for this long. */
const OUTSIDE_CHANGE_MS = 3_600_000;

interface CommandState {
  /** By path: what was there before the command, and how it differs now. */
  readonly net: Map<string, { readonly before: FileVersion | undefined; readonly kind: ChangeKind }>;
  /** The files that it has appended to in the background. */
  readonly logs: Set<string>;
  /** The ids of the earlier commands whose records name it. */
  readonly overlapped: Set<string>;
}

function versionOf(entry: FileVersion | undefined): FileVersion | undefined {
  if (!entry) return undefined;
  const { mode, uid, gid, size, ino, mtimeMs, id, state, isAppended } = entry;
  return { mode, uid, gid, size, ino, mtimeMs, id, state, ...(isAppended && { isAppended }) };
}

/** Writes a scan's differences to the change log, and sums them up for the daemon. */
export class Recorder {
  readonly #active = new Map<string, CommandState>();
  #outside: ChangeOrigin | undefined;

  constructor(
    private readonly store: Store,
    private readonly gitObjects: GitObjects,
    private readonly repositories: Repositories,
  ) {}

  /** With no `suspects` the changes are an outside edit, and nothing is returned. */
  record(found: readonly FileChange[], suspects: readonly Suspect[]): RecordedChange[] {
    const changes = this.#withSavedContents(found).filter(
      (change) => changeKindOf(change) && !isIndexRefresh(this.store.objects, change),
    );
    const owners = changes.map((change) => this.#ownerOf(change, suspects));
    const outside = changes.filter((_change, position) => !owners[position]);
    if (outside.length > 0) {
      if (!this.#outside || Date.now() - this.#outside.startedAt > OUTSIDE_CHANGE_MS)
        this.#outside = { id: newId("chg"), kind: "outside", command: "", startedAt: Date.now() };
      this.#append({ origin: this.#outside, isBackground: false }, [], outside);
    }
    if (outside.length < changes.length) this.#outside = undefined;
    return suspects.flatMap((suspect, at) => {
      const own = changes.filter((_change, position) => owners[position] === suspect);
      if (own.length === 0) return [];
      const others = suspects.filter((other) => other !== suspect);
      const isWritten = this.#append(suspect, others, own);
      for (const { path, after } of suspect.isBackground ? own : [])
        if (after?.isAppended) this.#stateOf(suspect.origin).logs.add(path);
      for (const earlier of suspects.slice(0, at)) this.#noteOverlap(earlier, suspect);
      return { ...this.#summaryOf(suspect.origin, own, isWritten), overlaps: others.map(({ origin }) => origin.id) };
    });
  }

  /** Frees what is kept for every other command. */
  keepOnly(active: readonly string[]): void {
    for (const id of this.#active.keys()) if (!active.includes(id)) this.#active.delete(id);
  }

  /** The last suspect, except that a server keeps its log. Every `ls` beside it would otherwise have a change. */
  #ownerOf(change: FileChange, suspects: readonly Suspect[]): Suspect | undefined {
    const { path, after } = change;
    // Appending to a page that is still dirty does not count as a write.
    const isOwnLog = ({ origin }: Suspect): boolean => !!after?.isAppended && this.#stateOf(origin).net.has(path);
    const isCleared = (one: Suspect): boolean => !!one.quiet && isSavedWithin(one.quiet, change) && !isOwnLog(one);
    if (suspects.every(isCleared)) return undefined;
    const logsThere = ({ origin }: Suspect): boolean => this.#stateOf(origin).logs.has(path);
    return (after?.isAppended && suspects.findLast(logsThere)) || suspects.at(-1);
  }

  /** So that whoever looks for a file under the earlier command learns where it is. */
  #noteOverlap({ origin }: Suspect, later: Suspect): void {
    const { overlapped } = this.#stateOf(later.origin);
    if (!overlapped.has(origin.id)) this.#append({ origin, isBackground: false }, [later], []);
    overlapped.add(origin.id);
  }

  /** Returns whether it could be written. */
  #append({ origin, isBackground }: Suspect, others: readonly Suspect[], changes: readonly FileChange[]): boolean {
    const { store } = this;
    const overlaps = others.map(({ origin: { id, command } }) => ({ id, command }));
    const files = changes.map(({ path, before, after }) => ({
      path: this.#relative(path),
      before: versionOf(before),
      after: versionOf(after),
    }));
    const written = store.tryWrite(() => store.changes.append(origin, { overlaps, isBackground, files }));
    store.metadataBytes += written ?? 0;
    return written !== undefined;
  }

  #stateOf({ id }: ChangeOrigin): CommandState {
    const state = this.#active.get(id) ?? { net: new Map(), logs: new Set(), overlapped: new Set() };
    this.#active.set(id, state);
    return state;
  }

  #relative(path: string): string {
    return relativeTo(this.store.settings.workspace, path);
  }

  /** A record refers only to contents that are in the store, or says why one is not. */
  #withSavedContents(changes: readonly FileChange[]): FileChange[] {
    const { store, gitObjects } = this;
    const wanted = changes.map(({ path, before }) => before && { path, version: before as FileVersion });
    for (const [at, one] of wanted.entries()) {
      const { state, id, size } = one?.version ?? {};
      if (one && state === "linked") gitObjects.saveLinked(one, changes[at]?.after);
      if (!one || state !== "saved" || !id || store.objects.sizeOf(id) === size) continue;
      one.version = { ...one.version, state: "lost" };
      store.isDamaged = true;
    }
    gitObjects.saveBorrowed(wanted.flatMap((one) => (one?.version.state === "borrowed" ? one : [])));
    return changes.map((change, at) => ({ ...change, before: wanted[at]?.version }));
  }

  #summaryOf(
    origin: ChangeOrigin,
    changes: readonly FileChange[],
    isWritten: boolean,
  ): Omit<RecordedChange, "overlaps"> {
    const { net } = this.#stateOf(origin);
    const news: FileChange[] = [];
    const firsts: FileChange[] = [];
    for (const change of changes) {
      const { path, after } = change;
      const known = net.get(path);
      const before = known ? known.before : change.before;
      const kind = changeKindOf({ before, after });
      if (kind) net.set(path, { before, kind });
      else net.delete(path);
      if (!known) firsts.push(change);
      // Without its record, nothing can be brought back.
      const kept = isWritten || !change.before ? change.before : ({ ...change.before, state: "no_space" } as const);
      if (!known || kind !== known.kind) news.push({ path: this.#relative(path), before: kept, after });
    }
    const isInGit = ({ path }: { path: string }): number => Number(gitDirectoryAround(path) !== undefined);
    const files = changedPathsOf(news).sort((one, other) => isInGit(one) - isInGit(other));
    const overwritten = new Set<string>();
    for (const path of isWritten ? overwrittenWork(firsts, changes, this.store, this.repositories) : [])
      if (overwritten.add(this.#relative(path)).size === MAX_EXAMPLES) break;
    return {
      origin,
      files: files.slice(0, MAX_REPORTED_PATHS),
      omitted: Math.max(files.length - MAX_REPORTED_PATHS, 0),
      isEmpty: net.size === 0 || !isWritten,
      overwritten: [...overwritten],
      unsaved: files.filter(({ unsaved }) => unsaved).slice(0, MAX_EXAMPLES),
    };
  }
}
