import { realpathSync } from "node:fs";
import { tryOrUndefined } from "../../common/errors.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { isDirectory, isUnwritten, unsavedReasonOf } from "../file-version.js";
import { isObjectDirectory } from "../git-paths.js";
import type { IndexEntry } from "../store/file-index.js";
import type { Store } from "../store/store.js";
import type { Task } from "../task.js";
import type { GitObjects } from "../tracker/git-objects.js";
import type { Scope } from "../tracker/scope.js";
import { nameOf, parentOf } from "../working-directory.js";
import { type FileState, FileWalker, NO_STATE } from "./file-walker.js";
import {
  BATCH_FILES,
  type FileCoverage,
  type SurveyBatch,
  type SurveyedFile,
  type SurveyRequest,
} from "./survey-batch.js";

/** The longest that a checkpoint waits for a batch. */
const BATCH_MS = 50;
/** The daemon does not say when a count has ended. */
const ABANDONED_MS = 10_000;
/** For this many files of a count the store's copy is looked up too. Beyond that, it would double the time. */
const MAX_VERIFIED = 10_000;

/** One count's progress. */
interface Survey {
  readonly timer: NodeJS.Timeout;
  walk?: Task;
  files: SurveyedFile[];
  hasDoubt: boolean;
  verified: number;
  /** Of the contents that only git has so far. The store must take them in once they are deleted. */
  borrowedBytes: number;
}

interface Directory {
  readonly given: string;
  readonly real: string;
  readonly hasGitObjects: boolean;
  /** Why the index has nothing under it. */
  readonly gap: FileCoverage | undefined;
}

/**
 * Lists files for the daemon's loss counts, each with what the index knows of it. It looks at the disk too, since the
 * index lacks disposable and special files, and a write through a mapping has no event.
 */
export class Surveyor {
  readonly #surveys = new Map<string, Survey>();
  readonly #storePath: string;
  #directory: Directory | undefined;
  #isSettled = false;

  constructor(
    private readonly store: Store,
    private readonly scope: Scope,
    private readonly gitObjects: GitObjects,
  ) {
    this.#storePath = tryOrUndefined(() => realpathSync.native(store.directory)) ?? store.directory;
  }

  /** Null if there is no such walk to go on with. With `isSettled`, every write so far has reached the index. */
  next({ id, paths, deep = false }: SurveyRequest, isSettled: boolean): SurveyBatch | null {
    const survey = this.#surveys.get(id) ?? this.#add(id);
    survey.timer.refresh();
    if (paths) {
      const walker = new FileWalker(() => {
        survey.hasDoubt = true;
      });
      survey.walk?.return();
      survey.walk = walker.walk(paths, deep, (path, state) => survey.files.push(this.#describe(path, state, survey)));
    }
    if (!survey.walk) return null;
    [this.#directory, this.#isSettled] = [undefined, isSettled];
    const deadline = performance.now() + BATCH_MS;
    let isDone = false;
    while (!isDone && survey.files.length < BATCH_FILES && performance.now() < deadline)
      isDone = !!survey.walk.next().done;
    const { files, hasDoubt } = survey;
    [survey.files, survey.hasDoubt] = [[], false];
    return { files, hasDoubt, isDone };
  }

  #add(id: string): Survey {
    const timer = setTimeout(() => {
      survey.walk?.return();
      this.#surveys.delete(id);
    }, ABANDONED_MS).unref();
    const survey: Survey = { timer, files: [], hasDoubt: false, verified: 0, borrowedBytes: 0 };
    this.#surveys.set(id, survey);
    return survey;
  }

  #describe(path: string, state: FileState, survey: Survey): SurveyedFile {
    const { type, ino, size, mtimeMs, ctimeMs, birthtimeMs } = state;
    const directory = this.#directoryAt(parentOf(path));
    const name = nameOf(path);
    const found = this.store.index.get(directory.real, name);
    // Linking a git object changes its ctime.
    const mayDifferInCtime = found?.ctimeMs === 0 || directory.hasGitObjects;
    const entry =
      found && isUnwritten(found, state) && (found.ctimeMs === ctimeMs || mayDifferInCtime) ? found : undefined;
    const id = entry?.ctimeMs === ctimeMs || this.#isSettled ? entry?.id : undefined;
    const coverage =
      state === NO_STATE ? null : entry ? this.#coverageOf(entry, survey) : this.#gapOf(directory, name, state);
    return [path, type, ino, size, mtimeMs, ctimeMs, birthtimeMs, id ?? null, coverage];
  }

  #coverageOf(entry: IndexEntry, survey: Survey): FileCoverage {
    const { id = "", size, state } = entry;
    // Without the record of a change, nothing of it can be undone.
    const reason = unsavedReasonOf(entry) ?? (this.store.writeError ? "no_space" : undefined);
    if (reason) return reason;
    if (state === "saved")
      return survey.verified++ >= MAX_VERIFIED || this.store.objects.sizeOf(id) === size ? "saved" : "lost";
    survey.borrowedBytes += size;
    return this.gitObjects.hasRoom(survey.borrowedBytes) ? "saved" : "no_space";
  }

  /** For a file that the index does not have as it is. */
  #gapOf({ real, gap, hasGitObjects }: Directory, name: string, { type, size }: FileState): FileCoverage {
    if (gap) return gap;
    if (type === "other") return "special";
    if (this.scope.exclusionOf(real, name, false)) return "disposable";
    return size > this.store.settings.maxFileBytes && !hasGitObjects ? "too_large" : "pending";
  }

  /** A symlink on the way may lead into the workspace, or out of it. */
  #directoryAt(given: string): Directory {
    if (this.#directory?.given === given) return this.#directory;
    const real = tryOrUndefined(() => realpathSync.native(given)) ?? given;
    this.#directory = { given, real, hasGitObjects: isObjectDirectory(real), gap: this.#gapUnder(real) };
    return this.#directory;
  }

  #gapUnder(directory: string): FileCoverage | undefined {
    const { index, settings } = this.store;
    if (isWithin(directory, this.#storePath)) return "store";
    if (!isWithin(directory, settings.workspace)) return "outside";
    let [known, below] = [directory, ""];
    while (known !== settings.workspace && !isDirectory(index.at(known))) [known, below] = [parentOf(known), known];
    const entry = index.at(known);
    const reason = entry ? unsavedReasonOf(entry) : "pending";
    return reason ?? (below && this.scope.exclusionOf(known, nameOf(below), true) ? "disposable" : undefined);
  }
}
