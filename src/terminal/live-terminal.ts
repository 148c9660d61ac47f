import { rm } from "node:fs/promises";
import { GateError } from "../common/errors.js";
import { visible } from "../common/visible.js";
import type { InputRequest, Reader, RunRequest } from "../policy/request.js";
import type { Allowed } from "../policy/verdict.js";
import { type Command, SLOW_MS } from "./driven-shell.js";
import type { Launch } from "./launch.js";
import { PatternSearch, shortMatch } from "./pattern-search.js";
import type { Runner } from "./runner.js";
import { isInteractiveShell } from "./shells.js";
import type { Elsewhere, Ending, Outcome, Patterns, ReadQuery, Terminal, TerminalOptions, Wait } from "./terminal.js";
import { hints, Views } from "./views.js";
import { Wiring } from "./wiring.js";

const NEW: ReadQuery = { view: "new" };
const AT_PROMPT: Reader = { kind: "shell", programs: [], shellBehind: false };
/** Stands for a driven shell that reads an answer, not a command. */
const READ_BUILTIN = [["read"]];
/** Time for the echo of text that submits nothing, when no program is reading it. */
const ECHO_MS = 100;

const VARIABLES_MS = 10_000;
const STARTING_MS = 30;
const MAX_QUOTED_CHARS = 200;

export class LiveTerminal implements Terminal {
  private readonly parts: Wiring;
  private readonly views: Views;
  private closed: Promise<Ending> | undefined;

  constructor(
    private readonly runner: Runner,
    private readonly launch: Launch,
    private readonly options: TerminalOptions,
    /** For the first result of a call. */
    private notice?: string,
  ) {
    this.parts = new Wiring((size, listener) => runner.connect(size, listener), launch, options);
    this.views = new Views(this.parts.output, options.redactor, options.separateStreams);
  }

  get pid(): number {
    return this.parts.channel.pid;
  }

  get cols(): number {
    return this.parts.size.cols;
  }

  get rows(): number {
    return this.parts.size.rows;
  }

  get startingVariables(): Terminal["startingVariables"] {
    return { ...this.launch.program.env, ...this.options.supervision?.confinement?.env };
  }

  get isShell(): boolean {
    return this.parts.shell !== undefined;
  }

  /** The kernel's word comes first, since a command can set `PWD` to anything. */
  get cwd(): string {
    const { channel, shell } = this.parts;
    return channel.directory(this.idle ? "root" : "foreground") ?? shell?.directory ?? this.launch.program.cwd;
  }

  get state(): Terminal["state"] {
    return this.parts.ending ? "exited" : this.idle ? "ready" : "running";
  }

  get command(): string | undefined {
    return this.parts.ending ? undefined : (this.launch.command ?? this.parts.shell?.command?.text);
  }

  get promptCount(): number {
    return this.parts.promptCount;
  }

  get applicationCursor(): boolean {
    return this.parts.output.screen.applicationCursor;
  }

  get ended(): Promise<Ending> {
    return this.parts.ended;
  }

  private get idle(): boolean {
    return (this.parts.shell?.idle ?? false) && !this.parts.typist.pending;
  }

  /** The shell has yet to say whether it threw away typed input. */
  private get accounting(): boolean {
    return this.parts.shell?.phase === "ending" && this.parts.typist.typedToLast;
  }

  private get done(): boolean {
    return this.idle && !this.parts.shell?.dirty;
  }

  /** A program, or the shell in the middle of a line, would be the one that waits. */
  private get mayWaitForInput(): boolean {
    const { shell, typist, ending } = this.parts;
    return !ending && !typist.pending && (!shell || shell.phase === "running" || (this.idle && shell.dirty));
  }

  reader(): Reader {
    const { channel, shell, ending } = this.parts;
    if (ending) return { kind: "unknown", programs: [], shellBehind: false };
    if (this.idle) return AT_PROMPT;
    const foreground = channel.foreground();
    const { activity, behind } = foreground;
    const others = shell?.othersIn(foreground) ?? foreground.programs;
    const kind = activity === "reading" && this.mayWaitForInput ? "program" : "unknown";
    return {
      kind,
      programs: kind === "program" && others.length === 0 ? READ_BUILTIN : others,
      shellBehind:
        activity === "unseen" || behind.some(({ argv, image }) => isInteractiveShell(argv) && !shell?.is(argv, image)),
    };
  }

  async readsPassword(): Promise<boolean> {
    const modes = this.idle ? undefined : await this.parts.channel.lineModes();
    return modes?.canonical === true && !modes.echo && !this.idle;
  }

  assertReady(): void {
    const what = `Nothing was sent to terminal "${visible(this.options.name)}".`;
    this.assertAlive();
    const { shell } = this.parts;
    if (!shell) {
      throw new GateError("invalid", {
        what,
        why: `It runs ${this.quoted(this.command ?? "")} in place of a shell.`,
        next: "Type to it with terminal_send, or run the command in another terminal.",
      });
    }
    if (this.idle || (shell.phase === "clearing" && !shell.command && !this.parts.typist.pending)) return;
    const running = this.command ?? this.parts.channel.foreground().programs[0]?.join(" ");
    throw new GateError("busy", {
      what,
      why:
        shell.directory === undefined
          ? `The shell's start-up files have not finished. Its last line is ${this.quoted(this.views.prompt())}.`
          : `It is still running ${running ? this.quoted(running) : "a command"}.`,
      next: "Wait with terminal_read, answer or press ctrl+c with terminal_send, or start another with terminal_open.",
    });
  }

  private assertAlive(): void {
    const { ending } = this.parts;
    if (!ending && !this.closed) return;
    throw new GateError("invalid", {
      what: `Nothing was sent to terminal "${visible(this.options.name)}".`,
      why: ending ? `It has ended, with code ${ending.exitCode}.` : "It is closing.",
      next: "Start another with terminal_open.",
    });
  }

  private quoted(text: string): string {
    const masked = this.options.redactor.mask(text);
    return `"${visible(masked.slice(0, MAX_QUOTED_CHARS))}${masked.length > MAX_QUOTED_CHARS ? "…" : ""}"`;
  }

  /** Resolves when the shell is at its prompt, has ended, asks a question or takes too long. */
  async started(wait: Wait): Promise<Outcome & { usurper?: string }> {
    const { notice, parts } = this;
    const outcome = await this.settle({ view: "since_input" }, wait, () => parts.shell?.phase === "prompt");
    this.notice = notice;
    if (outcome.status !== "waiting_input") return outcome;
    return { ...outcome, usurper: parts.shell?.usurperIn(parts.channel.foreground()) };
  }

  async exportedVariables(): Promise<Terminal["startingVariables"]> {
    this.assertReady();
    const { standIn, variables } = this.runner.askForVariables();
    const command: Command = { text: "# ptygate reads the exported variables", standIn };
    this.parts.shell?.run(command);
    await this.briefly(VARIABLES_MS, () => command.exitCode !== undefined && this.idle);
    return variables();
  }

  async run(
    { request }: Allowed<RunRequest>,
    wait: Wait,
    onEnd?: (ending: Ending) => void,
    elsewhere?: Elsewhere,
  ): Promise<Outcome> {
    this.assertReady();
    if (request.command.includes("\0")) {
      throw new GateError("invalid", {
        what: "The command was not run.",
        why: "It has a NUL character, which no shell can hold.",
        next: "Write it as printf '\\0'.",
      });
    }
    const { shell, typist, output } = this.parts;
    const standIn = elsewhere && this.runner.runElsewhere(request.command, this.cwd, elsewhere);
    const ended = (ending: Ending): void => {
      this.runner.expectNothing();
      onEnd?.(ending);
    };
    const command: Command = { text: request.command, standIn, onEnd: ended };
    this.noteInput();
    output.transcript.unread = output.transcript.end;
    output.stderr.transcript.unread = output.stderr.transcript.end;
    typist.typedToLast = false;
    shell?.run(command);
    const outcome = await this.settle(NEW, wait, () => command.exitCode !== undefined && !this.accounting, command);
    if (!command.blocked) return outcome;
    throw new GateError("unavailable", {
      what: "The command was not run.",
      why: "The shell holds a half-typed line, and ignores Ctrl+C.",
      next: "Finish that line with terminal_send, or close this terminal.",
    });
  }

  async type({ request: { typed, reader } }: Allowed<InputRequest>, wait: Wait): Promise<Outcome> {
    this.assertAlive();
    if (typed === "\x03") return this.interrupt(wait);
    const { typist, channel } = this.parts;
    const forShell = reader.kind === "shell";
    typist.check(typed, forShell);
    if (forShell !== this.idle) {
      throw new GateError("stale", {
        what: "Nothing was typed.",
        why: forShell ? "The shell has left its prompt." : "The program that the text was meant for has ended.",
        next: "See what happened with terminal_read, then send what fits.",
      });
    }
    if (typed.startsWith("\x03")) typist.drop();
    const unheard = !forShell && !/[\x00-\x1f]/.test(typed) && channel.foreground().activity !== "reading";
    this.noteInput();
    typist.type(typed, forShell);
    // Even a call that does not wait sees its text on its way, so that the next call can follow it.
    await this.briefly(SLOW_MS, () => !typist.aboutToType);
    const brief = unheard && !wait.waitFor && wait.quietMs === undefined;
    return this.settle(NEW, brief ? { ...wait, waitMs: Math.min(wait.waitMs, ECHO_MS) } : wait);
  }

  async read(query: ReadQuery, wait: Wait): Promise<Outcome> {
    this.views.check(query);
    const last = this.parts.shell?.last;
    // With no command's end to tell of, patterns and quiet are about what background jobs print.
    const background = this.done && (!last || last.reported) && (wait.waitFor || wait.quietMs !== undefined);
    return this.settle(query, wait, background ? () => false : undefined);
  }

  resize(cols: number, rows: number): void {
    const { output, channel, size, watch } = this.parts;
    output.screen.resize(cols, rows);
    Object.assign(size, { cols, rows });
    channel.resize(cols, rows);
    watch.noteWrite();
  }

  async interrupt(wait: Wait): Promise<Outcome> {
    const { shell, typist, output, channel } = this.parts;
    this.noteInput();
    typist.drop();
    channel.drain();
    shell?.withdraw();
    const command = shell?.command;
    if (shell && command) {
      // Shells mishandle a Ctrl+C that comes while they start a command.
      await this.briefly(SLOW_MS, () => shell.phase !== "triggered");
      await this.briefly(STARTING_MS - shell.ageMs, () => shell.command !== command);
    }
    if (this.parts.ending || (command && shell.command !== command)) return this.settle(NEW, wait);
    if (shell?.phase === "prompt") shell.clearLine();
    else if (shell?.phase !== "ending" || shell.ageMs > SLOW_MS) {
      output.expectEcho({ text: "\x03", modes: undefined, awaited: false });
      if (shell) shell.interrupt(channel.foreground().programs.some(isInteractiveShell));
      else this.parts.write("\x03");
    }
    return this.settle(NEW, wait);
  }

  private async briefly(waitMs: number, over: () => boolean): Promise<void> {
    const goal = { over: () => this.parts.ending !== undefined || over(), definite: () => false };
    await this.parts.waits.until({ waitMs, signal: new AbortController().signal }, goal);
  }

  async signal(name: NodeJS.Signals, wait: Wait): Promise<Outcome> {
    if (name === "SIGINT" && this.idle) return this.interrupt(wait);
    if (name === "SIGINT") this.parts.typist.drop();
    this.parts.watch.noteWrite();
    await this.parts.channel.signal(name);
    return this.settle(NEW, wait);
  }

  close(): Promise<Ending> {
    this.closed ??= this.parts.channel.close().then(async () => {
      await rm(this.launch.folder, { recursive: true, force: true });
      return this.ended;
    });
    return this.closed;
  }

  private noteInput(): void {
    this.parts.output.noteInput();
    this.parts.typist.notice = undefined;
  }

  /** Waits until `over`, or as `wait` says, and reports the state that the terminal is then in. */
  private async settle(query: ReadQuery, wait: Wait, over?: () => boolean, command?: Command): Promise<Outcome> {
    const { waits, watch, shell, typist } = this.parts;
    const matched = await waits.until(wait, {
      over: () => this.parts.ending !== undefined || (over ? over() : this.done && !this.accounting),
      definite: () => (watch.waiting && this.mayWaitForInput) || (this.done && !this.accounting),
      search: wait.waitFor?.sources.length ? this.searcher(query, wait.waitFor, command) : undefined,
    });
    // What was printed ahead of the event that ended the wait belongs to this result.
    if (wait.signal.aborted) this.parts.channel.drain();
    const finished = (): boolean => (command ? command.exitCode !== undefined : this.done);
    const waiting = !finished() && this.mayWaitForInput && watch.glance() && this.mayWaitForInput;
    this.parts.drainErrors();
    const { ending } = this.parts;
    const status = ending ? "exited" : finished() ? "done" : waiting ? "waiting_input" : "running";
    const last = status === "done" ? (command ?? shell?.last) : undefined;
    if (last) last.reported = true;
    const cwd = status === "done" || ending ? shell?.directory : undefined;
    const hint = hints(this.notice, typist.notice);
    this.notice = undefined;
    const drawsPrompt = shell?.phase === "ending" && !ending && matched === undefined;
    const view = await this.views.build(query, {
      status,
      maxBytes: wait.maxBytes,
      from: command?.from,
      to: command?.to ?? (drawsPrompt ? shell.preamble.undecidedFrom : undefined),
    });
    const outcome: Outcome = {
      status,
      ...view,
      exit_code: ending?.exitCode ?? last?.exitCode,
      cwd: cwd && this.options.redactor.mask(cwd),
      matched,
      hint: hints(hint, view.hint),
    };
    return Object.fromEntries(Object.entries(outcome).filter(([, value]) => value !== undefined)) as unknown as Outcome;
  }

  private searcher(query: ReadQuery, patterns: Patterns, command?: Command): () => Promise<string | undefined> {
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
        const found = search.upTo(end, this.state === "running");
        if (found !== undefined) return found;
      }
      return undefined;
    };
  }
}
