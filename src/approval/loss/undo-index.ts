import { newId } from "../../common/ids.js";
import type { FileState } from "../../undo/survey/file-walker.js";
import {
  BATCH_FILES,
  type SurveyBatch,
  type SurveyedFile,
  type SurveyRequest,
} from "../../undo/survey/survey-batch.js";

/** Why the tracker gives no answer. `remote`: the action does not run on this machine. */
export type UndoOutage = "off" | "failed" | "busy" | "remote";

/** A workspace's change tracker, as a loss count needs it. No call rejects, or waits for long. */
export interface UndoIndex {
  /** False on a service, where a user could make the tracker hide files from whoever approves. */
  readonly mayList: boolean;
  /** Has it save what has changed, as it will before the action runs. */
  catchUp(): Promise<void>;
  survey(request: SurveyRequest): Promise<SurveyBatch | UndoOutage>;
}

function fileOf([path, type, ino, size, mtimeMs, ctimeMs, birthtimeMs, id, coverage]: SurveyedFile): [
  string,
  FileState,
] {
  return [
    path,
    { type, ino, size, mtimeMs, ctimeMs, birthtimeMs, id: id ?? undefined, coverage: coverage ?? undefined },
  ];
}

/** One count's questions to the tracker. After one goes unanswered, it asks no more. */
export class UndoSurvey {
  outage: UndoOutage | undefined;
  readonly #id = newId("count");

  constructor(
    private readonly index: UndoIndex | undefined,
    private readonly signal: AbortSignal,
  ) {
    this.outage = index ? undefined : "off";
  }

  get mayList(): boolean {
    return !this.outage && !!this.index?.mayList;
  }

  /** Visits the files at `paths` and, with `deep`, under them, until an outage. Returns whether there may be more. */
  async walk(
    paths: readonly string[],
    deep: boolean,
    onFile: (path: string, state: FileState) => void,
  ): Promise<boolean> {
    const { index } = this;
    let [at, hasDoubt] = [0, false];
    const start = (): SurveyRequest => {
      at += BATCH_FILES;
      return { id: this.#id, paths: paths.slice(at - BATCH_FILES, at), deep };
    };
    for (let asked = this.outage ? undefined : index?.survey(start()); asked; ) {
      const batch: SurveyBatch | UndoOutage = await asked;
      if (typeof batch === "string") {
        this.outage = batch;
        break;
      }
      // The tracker works on the next batch meanwhile.
      const next = !batch.isDone ? { id: this.#id } : at < paths.length ? start() : undefined;
      asked = next && index?.survey(next);
      hasDoubt ||= batch.hasDoubt;
      for (const file of batch.files) onFile(...fileOf(file));
      if (asked) this.signal.throwIfAborted();
    }
    return hasDoubt;
  }
}
