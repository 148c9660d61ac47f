import type { Foreground } from "../channel.js";
import { isInteractiveShell } from "./dialects.js";
import type { ShellIdentity } from "./shell-identity.js";

/** The longest that a shell takes for a step of its own, such as starting a command or drawing a prompt. */
export const SHELL_STEP_MS = 1000;

/** Tracks one Ctrl+C. A shell misses one that arrives as it starts a program, and the key can flush the `commandEnd` mark. */
export class InterruptRetry {
  private atMs = performance.now();
  private isRepeated = false;
  private isOver = false;

  constructor(
    /** The shell itself was in the foreground. */
    private readonly toShell: boolean,
    private readonly identity: ShellIdentity,
  ) {}

  /** Whether to type Ctrl+C again, which is done at most once. */
  wasMissed({ programs }: Foreground, shellReads: boolean): boolean {
    this.isOver ||= performance.now() - this.atMs > SHELL_STEP_MS;
    if (this.isOver) return false;
    const startedProgram = this.toShell && programs.length > 0 && !programs.some(isInteractiveShell);
    const repeat = !this.isRepeated && (shellReads || startedProgram);
    // A shell that twice goes back to reading without a mark is at a prompt that has no hooks.
    if (shellReads && !repeat) this.identity.mayHaveLostHooks = true;
    this.isOver = this.identity.mayHaveLostHooks;
    this.isRepeated ||= repeat;
    // The second key is a step of its own, however long the first took.
    if (repeat) this.atMs = performance.now();
    return repeat;
  }
}
