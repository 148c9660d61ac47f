import { ASK_FOR_UNDO, advice, type Message, NAME } from "../../common/advice.js";
import { newId } from "../../common/ids.js";
import { ellipsize } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import { UNSAVED_REASONS } from "../../undo/file-version.js";
import type { ChangedPath, ChangeOrigin, RecordedChange, Suspect } from "../../undo/protocol.js";

/** What the owner of a command knows about its processes. */
export interface CommandProcesses {
  /** No call is waiting for it. */
  readonly isBackground: boolean;
  /** It runs in tmux, and so outlives the daemon. */
  readonly isPersistent: boolean;
  /** Ends the command, if it has finished with no event to say so. */
  poll(): void;
  /** False if none of its processes has run since the workspace was last seen unchanged. */
  mayHaveRun(): boolean;
  /** For one that never sleeps: the time up to now in which it has written nothing, if there is one. */
  quietPeriod?(): Suspect["quiet"];
  /** Takes note of its processes. The result is called only if the workspace is unchanged after that. */
  sample(): (() => void) | undefined;
}

/** What a result says about its command's changes. */
export interface ChangeFields {
  readonly change?: string | undefined;
  readonly hint?: Message | undefined;
  readonly warning?: string | undefined;
}

const MAX_COMMAND_CHARS = 2000;
const SHOWN_PATHS = 3;
const SHOWN_PATH_CHARS = 120;

let lastStartedAt = 0;

/** `command` must be redacted. */
export function newOrigin(fields: Omit<ChangeOrigin, "id" | "startedAt">): ChangeOrigin {
  // Changes are ordered by this, and two commands can start in one millisecond.
  lastStartedAt = Math.max(Date.now(), lastStartedAt + 1);
  return {
    ...fields,
    id: newId("chg"),
    command: ellipsize(fields.command, MAX_COMMAND_CHARS),
    startedAt: lastStartedAt,
  };
}

function listOf(items: readonly string[]): string {
  const shown = items.slice(0, SHOWN_PATHS).join(", ");
  return items.length > SHOWN_PATHS ? `${shown} and more` : shown;
}

/** A command, or an undo, from its start until nothing of it can change a file any more. */
export class ActiveCommand {
  /** Settles once its latest checkpoint has, or has taken too long. */
  saving: Promise<void> | undefined;
  /** The last moment at which it can have written a file. Undefined while it runs. */
  until: number | undefined;
  /** When a change of its own was last recorded. */
  changedAt: number | undefined;
  #hasChanges = false;
  #isUnreported = false;
  #overwritten: readonly string[] = [];
  #unsaved: readonly ChangedPath[] = [];
  #hasOverlaps = false;

  constructor(
    readonly origin: ChangeOrigin,
    readonly processes?: CommandProcesses,
  ) {}

  note({ isEmpty, overwritten, unsaved, overlaps }: RecordedChange): void {
    this.changedAt = Date.now();
    this.#hasChanges = !isEmpty;
    this.#isUnreported = true;
    this.#overwritten = isEmpty ? [] : [...this.#overwritten, ...overwritten].slice(0, SHOWN_PATHS + 1);
    this.#unsaved = [...this.#unsaved, ...unsaved].slice(0, SHOWN_PATHS + 1);
    this.#hasOverlaps ||= overlaps.length > 0;
  }

  /**
   * Each hint is given once. `isFinal`: this result reports the command's end, so it names the change again. Without
   * `mayUndo`, the change is not the reader's own, as after a handoff.
   */
  takeFields(mask: (text: string) => string, isFinal: boolean, mayUndo = true): ChangeFields {
    const isDue = this.#isUnreported || isFinal;
    const [overwritten, unsaved] = [this.#overwritten, this.#unsaved];
    [this.#isUnreported, this.#overwritten, this.#unsaved] = [false, [], []];
    const show = (path: string): string => ellipsize(printable(mask(path)), SHOWN_PATH_CHARS);
    const who = this.#hasOverlaps ? "This command, or one that ran beside it," : "This command";
    const lost = unsaved.map(({ path, unsaved: reason = "lost" }) => `${show(path)} (${UNSAVED_REASONS[reason]})`);
    return {
      change: isDue && this.#hasChanges ? this.origin.id : undefined,
      hint:
        overwritten.length > 0
          ? advice`${who} overwrote or deleted content that git does not have: ${listOf(overwritten.map(show))}. If that was a mistake, ${mayUndo ? NAME.undoChange : ASK_FOR_UNDO} ${this.origin.id}.`
          : undefined,
      warning: lost.length > 0 ? `Undo cannot bring back ${listOf(lost)}.` : undefined,
    };
  }
}
