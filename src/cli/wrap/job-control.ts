import { constants } from "node:os";
import { isatty } from "node:tty";
import { type AgentStdio, isKeyboardForAgent } from "./agent-stdio.js";
import type { Job } from "./job.js";
import { isReadable, system } from "./system-calls.js";
import type { TerminalRelay } from "./terminal-relay.js";
import { isEchoingLines, modesOf } from "./termios.js";

const { SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU } = constants.signals;
export const OWN_GROUP = 0;

/** A terminal sends these to a whole job. */
const GROUP_SIGNALS = ["SIGINT", "SIGQUIT", "SIGHUP"] as const;
const PROGRAM_SIGNALS = ["SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM"] as const;

/** A shell's `fg` sends no signal to a job that is running. */
const CHECK_MS = 200;

/** Makes this process and the agent one job to the caller's shell: each stops, continues and is signalled with the other. */
export class JobControl {
  readonly #listeners = new Map<NodeJS.Signals, () => void>();
  readonly #timer: NodeJS.Timeout | undefined;
  /** Undefined unless the agent has a PTY. */
  readonly #relay: TerminalRelay | undefined;
  #wantsKeyboard = isKeyboardForAgent();
  #isStopRequested = false;
  #isWaitingForTerminal = false;
  #hadUnreadLine = false;
  #hasJustStopped = false;

  constructor(
    private readonly job: Job,
    private readonly stdio: AgentStdio,
  ) {
    this.#relay = stdio.relay?.pty && stdio.relay;
    job.onStop = (signal) => this.#onStop(signal);
    for (const name of GROUP_SIGNALS) this.#listeners.set(name, () => job.signal(name, "group"));
    for (const name of PROGRAM_SIGNALS) this.#listeners.set(name, () => job.signal(name, "program"));
    this.#listeners.set("SIGWINCH", () => stdio.relay?.resize());
    this.#listeners.set("SIGCONT", () => this.#isWaitingForTerminal || this.#hasJustStopped || this.#continue());
    this.#listeners.set("SIGTSTP", () => {
      this.#isStopRequested = true;
      job.signal("SIGTSTP", "group");
    });
    for (const [name, listener] of this.#listeners) process.on(name, listener);
    if (!this.#relay) return;
    this.#timer = setInterval(() => this.#check(), CHECK_MS);
    this.#relay.terminal.onHangUp = () => {
      this.#relay?.pty?.hangUp();
      job.signal("SIGHUP", "group");
    };
  }

  end(): void {
    clearInterval(this.#timer);
    for (const [name, listener] of this.#listeners) process.off(name, listener);
  }

  #onStop(signal: number): void {
    const needsTerminal = this.#relay !== undefined && (signal === SIGTTIN || signal === SIGTTOU);
    this.#wantsKeyboard ||= needsTerminal;
    if (needsTerminal && this.#relay?.terminal.isForeground) return void this.#continue();
    // With no terminal there is no shell to continue this process, and whoever stopped the agent will continue that.
    if (!this.stdio.relay && !this.#isStopRequested) return;
    // The caller's terminal would have stopped the whole job: a pipeline, or the script that has started this.
    const target = this.#isStopRequested || !this.#relay ? process.pid : OWN_GROUP;
    this.#isStopRequested = false;
    this.stdio.relay?.stop();
    // The kernel discards these if no shell could continue this process, which it would not do with SIGSTOP.
    system().killByDefault(target, signal === SIGSTOP ? SIGTSTP : signal);
    // The SIGCONT that ended this stop reaches its listener in the next poll phase, and must not be passed on twice.
    this.#hasJustStopped = true;
    setImmediate(() => setImmediate(() => (this.#hasJustStopped = false)));
    // In the background it would stop again at once, and in an orphaned group that would be a busy loop.
    this.#isWaitingForTerminal = needsTerminal && !this.#relay?.terminal.isForeground;
    if (!this.#isWaitingForTerminal) this.#continue();
  }

  #continue(): void {
    const { relay } = this.stdio;
    const isForeground = this.#wantsKeyboard && this.#relay?.terminal.isForeground;
    this.#isWaitingForTerminal = false;
    if (isForeground) relay?.start();
    else relay?.stop();
    relay?.resize();
    this.job.continueIn(isForeground ? "foreground" : "background");
  }

  #check(): void {
    const relay = this.#relay;
    if (!relay || relay.isRelaying || relay.isCovered) return;
    const { fd, isForeground } = relay.terminal;
    // A program that polls its input never gets SIGTTIN. So a typed line that nobody else reads is taken to be its.
    const hasUnreadLine = isForeground && isatty(0) && isEchoingLines(modesOf(fd)) && isReadable(fd);
    this.#wantsKeyboard ||= hasUnreadLine && this.#hadUnreadLine;
    this.#hadUnreadLine = hasUnreadLine;
    if (this.#isWaitingForTerminal || (this.#wantsKeyboard && isForeground)) this.#continue();
  }
}
