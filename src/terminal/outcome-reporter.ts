import { joinMessages } from "../common/advice.js";
import type { Redactor } from "../redact/redactor.js";
import type { OutputReader } from "./output/output-reader.js";
import { type OutputSources, type Read, readOf } from "./output/output-sources.js";
import type { DrivenCommand } from "./shell/driven-shell.js";
import type { TerminalParts } from "./terminal-parts.js";
import type { ReadQuery, TerminalOutcome, WaitOptions } from "./terminal-types.js";
import { OutputSearch } from "./wait/output-search.js";

const CONNECTION_LOST =
  "The connection to it was lost, and it keeps running in tmux. Your next call on this terminal reconnects.";

const never = (): boolean => false;

/** Waits as a call asks, then reports the terminal's state and output. */
export class OutcomeReporter {
  private hasThrown = false;

  constructor(
    private readonly parts: TerminalParts,
    private readonly sources: OutputSources,
    private readonly reader: OutputReader,
    private readonly redactor: Redactor,
  ) {}

  /** The shell has not yet reported whether it discarded typed input. */
  get awaitsUnreadReport(): boolean {
    const { shell, inputQueue, humanKeys } = this.parts;
    return shell?.phase === "ending" && (inputQueue.lastCommandGotInput || humanKeys.mayBeUnread);
  }

  get done(): boolean {
    return this.parts.idle && !this.parts.shell?.dirty;
  }

  /** If the terminal failed to start, throws that error to the first call that sees it. */
  assertOpened(): void {
    const error = this.parts.exitStatus?.error;
    if (!error || this.hasThrown) return;
    this.hasThrown = true;
    throw error;
  }

  /** Waits until `over`, by default until the shell is done, or as `wait` says. */
  async settle(
    query: ReadQuery,
    wait: WaitOptions,
    over?: () => boolean,
    command?: DrivenCommand,
  ): Promise<TerminalOutcome> {
    const { parts } = this;
    const { poller, shell } = parts;
    const { literal, waitFor } = wait;
    const read = readOf(query, literal);
    const search = waitFor?.sources.length
      ? new OutputSearch(parts, this.sources, read, waitFor, literal ? undefined : command)
      : undefined;
    let hasTimedOut = false;
    if (literal) hasTimedOut = await this.waitLiterally(read, wait, search);
    else {
      const isDone = (): boolean => this.done && !this.awaitsUnreadReport;
      await parts.waiters.until(wait, {
        over: () => this.hasExited || (over ?? isDone)(),
        definite: () => this.isAsking || isDone(),
        search: search && (() => search.next()),
      });
    }
    const match = search?.match;
    // What was printed ahead of the event that ended the wait belongs to this result.
    if (wait.signal.aborted) {
      parts.channel.drain();
      await parts.channel.flushed?.();
    }
    this.assertOpened();
    const finished = (): boolean => (command ? command.exitCode !== undefined : this.done);
    const waiting = !finished() && parts.mayWaitForInput && poller.isWaitingNow() && parts.mayWaitForInput;
    parts.drainErrors();
    const isLost = parts.exitStatus?.isLost === true;
    const exit = isLost ? undefined : parts.exitStatus;
    const status = exit ? "exited" : finished() ? "done" : waiting ? "waiting_input" : "running";
    const last = status === "done" ? (command ?? shell?.last) : undefined;
    if (last) last.reported = true;
    const cwd = status === "done" || exit ? shell?.directory : undefined;
    const notices = [parts.notice, parts.inputQueue.notice, exit?.note ?? exit?.error?.text, isLost && CONNECTION_LOST];
    parts.notice = undefined;
    const drawsPrompt = shell?.phase === "ending" && !exit && !match;
    const view = await this.reader.read(read, {
      status,
      maxBytes: wait.maxBytes,
      more: literal ? !parts.exitStatus && !parts.idle : status === "running" || status === "waiting_input",
      from: command?.from,
      to: command?.to ?? (drawsPrompt ? shell.preamble.undecidedFrom : undefined),
      match,
      isCancelled: wait.signal.aborted,
    });
    const outcome: TerminalOutcome = {
      status,
      ...view,
      exit_code: exit?.exitCode ?? last?.exitCode,
      cwd: cwd && this.redactor.mask(cwd),
      matched: match?.text,
      pattern_index: literal && match?.index,
      timed_out: hasTimedOut || undefined,
      hint: joinMessages(...notices, view.hint),
    };
    const fields = Object.entries(outcome).filter(([, value]) => value !== undefined);
    return Object.fromEntries(fields) as unknown as TerminalOutcome;
  }

  private get hasExited(): boolean {
    return this.parts.exitStatus !== undefined;
  }

  private get isAsking(): boolean {
    return this.parts.poller.waiting && this.parts.mayWaitForInput;
  }

  /** Does not end with the command. Resolves to whether it timed out. */
  private async waitLiterally(read: Read, wait: WaitOptions, search?: OutputSearch): Promise<boolean> {
    const { parts } = this;
    const { waiters, poller, shell } = parts;
    if (search) {
      await waiters.until(wait, {
        over: () => this.hasExited || (poller.waiting && search.matchesInStream()),
        definite: () => poller.waiting || (parts.idle && shell?.phase === "prompt"),
        search: () => search.next(),
      });
      return !search.match && !this.hasExited;
    }
    const until = read.literal?.until;
    if (until === "now") return false;
    const deadline = performance.now() + wait.waitMs;
    const isAtPrompt = (): boolean => this.isAsking || (this.done && shell?.phase === "prompt");
    const hasOutput = (): boolean => until !== "end" && wait.quietMs !== undefined && this.sources.hasText(read);
    const isOver = (): boolean =>
      this.hasExited || (isAtPrompt() && (until === "prompt" || (until === "output" && hasOutput())));
    // The quiet period starts with the first output.
    await waiters.until({ ...wait, quietMs: undefined }, { over: () => isOver() || hasOutput(), definite: never });
    if (isOver()) return false;
    if (!hasOutput()) return true;
    await waiters.until({ ...wait, waitMs: deadline - performance.now() }, { over: isOver, definite: never });
    // A timer may fire up to a millisecond early.
    return !isOver() && performance.now() >= deadline - 2;
  }
}
