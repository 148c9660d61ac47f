import { joinMessages } from "../common/advice.js";
import type { Redactor } from "../redact/redactor.js";
import type { LiteralReads, Waited } from "./output/literal-reads.js";
import type { Views } from "./output/views.js";
import type { DrivenCommand } from "./shell/driven-shell.js";
import type { TerminalParts } from "./terminal-parts.js";
import type { ReadQuery, TerminalOutcome, WaitOptions, WaitPatterns } from "./terminal-types.js";
import { PatternSearch, shortMatch } from "./wait/pattern-search.js";

const LOST = "The link to it was lost, and it goes on in tmux. Your next call on this terminal joins it again.";

/** Waits as a call says, and tells of the state that the terminal is then in. */
export class OutcomeReporter {
  private hasThrown = false;

  constructor(
    private readonly parts: TerminalParts,
    private readonly views: Views,
    private readonly literalReads: LiteralReads,
    private readonly redactor: Redactor,
  ) {}

  /** The shell has yet to say whether it threw away typed input. */
  get awaitsUnreadReport(): boolean {
    const { shell, inputQueue: typist, humanKeys } = this.parts;
    return shell?.phase === "ending" && (typist.lastCommandGotInput || humanKeys.mayBeUnread);
  }

  get done(): boolean {
    return this.parts.idle && !this.parts.shell?.dirty;
  }

  /** Throws why the terminal never came to run anything, to the first call that sees it. */
  assertOpened(): void {
    const error = this.parts.exitStatus?.error;
    if (!error || this.hasThrown) return;
    this.hasThrown = true;
    throw error;
  }

  /** Waits until `over`, or as `wait` says, and reports the state that the terminal is then in. */
  async settle(
    query: ReadQuery,
    wait: WaitOptions,
    over?: () => boolean,
    command?: DrivenCommand,
  ): Promise<TerminalOutcome> {
    const { poller: watch, shell, inputQueue: typist } = this.parts;
    const { literal } = wait;
    const waited = await this.until(query, wait, over, command);
    const { matched, pattern_index, timed_out } = waited;
    // What was printed ahead of the event that ended the wait belongs to this result.
    if (wait.signal.aborted) {
      this.parts.channel.drain();
      await this.parts.channel.flushed?.();
    }
    this.assertOpened();
    const finished = (): boolean => (command ? command.exitCode !== undefined : this.done);
    const waiting = !finished() && this.parts.mayWaitForInput && watch.isWaitingNow() && this.parts.mayWaitForInput;
    this.parts.drainErrors();
    const isLost = this.parts.exitStatus?.isLost === true;
    const ending = isLost ? undefined : this.parts.exitStatus;
    const status = ending ? "exited" : finished() ? "done" : waiting ? "waiting_input" : "running";
    const last = status === "done" ? (command ?? shell?.last) : undefined;
    if (last) last.reported = true;
    const cwd = status === "done" || ending ? shell?.directory : undefined;
    const hint = joinMessages(
      this.parts.notice,
      typist.notice,
      ending?.note ?? ending?.error?.text,
      isLost ? LOST : undefined,
    );
    this.parts.notice = undefined;
    const drawsPrompt = shell?.phase === "ending" && !ending && matched === undefined;
    const to = command?.to ?? (drawsPrompt ? shell.preamble.undecidedFrom : undefined);
    const view = await (literal
      ? this.literalReads.build(literal, wait, waited)
      : this.views.build(query, { status, maxBytes: wait.maxBytes, from: command?.from, to }));
    const outcome: TerminalOutcome = {
      status,
      ...view,
      exit_code: ending?.exitCode ?? last?.exitCode,
      cwd: cwd && this.redactor.mask(cwd),
      matched,
      pattern_index,
      timed_out,
      hint: joinMessages(hint, view.hint),
    };
    return Object.fromEntries(
      Object.entries(outcome).filter(([, value]) => value !== undefined),
    ) as unknown as TerminalOutcome;
  }

  private async until(
    query: ReadQuery,
    wait: WaitOptions,
    over?: () => boolean,
    command?: DrivenCommand,
  ): Promise<Waited> {
    const { waiters: waits, poller: watch, shell } = this.parts;
    const isAsking = (): boolean => watch.waiting && this.parts.mayWaitForInput;
    if (wait.literal)
      return this.literalReads.wait(wait.literal, wait, () => isAsking() || (this.done && shell?.phase === "prompt"));
    const matched = await waits.until(wait, {
      over: () => this.parts.exitStatus !== undefined || (over ? over() : this.done && !this.awaitsUnreadReport),
      definite: () => isAsking() || (this.done && !this.awaitsUnreadReport),
      search: wait.waitFor?.sources.length ? this.searcher(query, wait.waitFor, command) : undefined,
    });
    return { matched };
  }

  private searcher(
    query: ReadQuery,
    patterns: WaitPatterns,
    command?: DrivenCommand,
  ): () => Promise<string | undefined> {
    const { output } = this.parts;
    const streams =
      query.stream || query.cursor !== undefined ? [this.views.streamOf(query)] : [output.stdout, output.stderr];
    const searches = streams.map((source) => ({
      source,
      search: new PatternSearch(patterns, source, this.views.startOf(query, source)),
    }));
    return async () => {
      if (command && command.from === undefined) return undefined;
      const answered = output.transcript.end > output.transcript.lastInput;
      if (this.views.showsScreen(query)) {
        return answered ? shortMatch(patterns, (await this.views.screen()).text) : undefined;
      }
      for (const { source, search } of searches) {
        const end = source === output.stdout ? (command?.to ?? output.settledEnd) : source.transcript.end;
        const found = search.upTo(end, !this.parts.exitStatus && !this.parts.idle);
        if (found !== undefined) return found;
      }
      return undefined;
    };
  }
}
