import { blobIdAt } from "../../common/git/blob-id.js";
import type { FileState } from "../../undo/survey/file-walker.js";
import { BATCH_FILES } from "../../undo/survey/survey-batch.js";
import type { IndexEntry } from "./staged-files.js";
import type { Tally } from "./tally.js";

/**
 * Finds the files whose content is none of some blobs. A file's id comes from git's index if its stat data matches, or
 * else from the tracker. Only a file that neither knows is read.
 */
export class ContentComparison {
  #states = new Map<string, FileState>();
  readonly #blobs = new Map<string, readonly string[]>();

  constructor(
    private readonly tally: Tally,
    private readonly onDiffering: (path: string, state: FileState) => void,
  ) {}

  /** The answer may wait for `finish`. Returns a promise only when a batch has to be settled. */
  add(path: string, state: FileState, given: (string | undefined)[], entry?: IndexEntry): Promise<void> | undefined {
    const blobs = given.filter((blob) => blob !== undefined);
    if (this.#states.has(path)) return this.finish().then(() => this.add(path, state, given, entry));
    if (blobs.length > 0 && !entry?.isUnchanged(state)) {
      this.#states.set(path, state);
      this.#blobs.set(path, blobs);
    } else if (!entry || !blobs.includes(entry.blob)) this.onDiffering(path, state);
    return this.#states.size < BATCH_FILES ? undefined : this.finish();
  }

  async finish(): Promise<void> {
    const states = this.#states;
    this.#states = new Map();
    await this.tally.identify(states);
    for (const [path, state] of states) {
      const blobs = this.#blobs.get(path) ?? [];
      const [sample = ""] = blobs;
      // The tracker's ids are shorter than those of a SHA-256 repository.
      const id = state.id?.length === sample.length ? state.id : await this.tally.run(blobIdAt(path, state, sample));
      if (id === undefined || !blobs.includes(id)) this.onDiffering(path, state);
      await this.tally.yieldIfDue();
    }
    this.#blobs.clear();
  }
}
