import type { Foreground } from "../channel.js";
import { isInteractiveShell } from "./dialects.js";
import type { ShellIdentity } from "./shell-identity.js";
import { SHELL_STEP_MS } from "./shell-state.js";

/** One Ctrl+C. A shell misses one that comes as it starts a program, and that key can flush the report of the end. */
export class InterruptRetry {
  private readonly atMs = performance.now();
  private isRepeated = false;
  private isOver = false;

  constructor(
    /** The shell itself was in the foreground. */
    private readonly toShell: boolean,
    private readonly identity: ShellIdentity,
  ) {}

  /** Whether to type it again, which is done once at most. */
  wasMissed({ programs }: Foreground, shellReads: boolean): boolean {
    this.isOver ||= performance.now() - this.atMs > SHELL_STEP_MS;
    if (this.isOver) return false;
    const startedProgram = this.toShell && programs.length > 0 && !programs.some(isInteractiveShell);
    const repeat = !this.isRepeated && (shellReads || startedProgram);
    // A shell that twice goes back to reading without a report is at a prompt that has no hooks.
    if (shellReads && !repeat) this.identity.mayHaveLostHooks = true;
    this.isOver = this.identity.mayHaveLostHooks;
    this.isRepeated ||= repeat;
    return repeat;
  }
}
