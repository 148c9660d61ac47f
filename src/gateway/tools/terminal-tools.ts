import { basename } from "node:path";
import { joinSentences } from "../../common/text/format.js";
import type { PolicyRequest } from "../../policy/request.js";
import type { Match } from "../../policy/verdict.js";
import type { ReadQuery, WaitOptions } from "../../terminal/terminal-types.js";
import { DefaultTerminals } from "../default-terminal/default-terminals.js";
import { cannotConfine } from "../enforcement.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { Call } from "../pipeline/plan.js";
import { planTool } from "../pipeline/tool-plan.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import { listingOf } from "../registry/terminal-listing.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import { INSPECTION, type Inspection, type Result } from "../result.js";
import { DEFAULT_WAIT_MS, type WaitArguments, waitOf } from "../wait-arguments.js";
import { askInAdvance } from "./advance-approval.js";
import { type OpenArguments, openRequest, type SshArguments } from "./open-arguments.js";
import { startUpHoldResult } from "./open-result.js";
import { planOpen } from "./plan-open.js";
import { planRemoteList } from "./plan-remote-list.js";
import { planRun, type RunArguments, remoteUnconfinedError } from "./plan-run.js";
import { readResultOf, terminalResultOf } from "./terminal-result.js";
import { planTypedCommand, type TypedCommandArguments } from "./typed-command.js";

export interface ReadArguments extends WaitArguments, Partial<ReadQuery> {
  readonly terminal?: string;
}

export interface ListArguments extends SshArguments {
  readonly project?: string;
}

export interface CheckArguments {
  readonly command: string;
  readonly terminal?: string;
}

/** A serial device or a network appliance's CLI has no shell to run a command in, so the command is typed. */
const isShellLessRemote = ({ spec, terminal }: ManagedTerminal): boolean =>
  spec.remote !== undefined && !terminal.isShell && terminal.command === undefined && !terminal.isConnecting;

/** Delays `work` while a human is typing. If they have taken the keyboard, `work` runs at once and is refused. */
function afterHumanTyping(
  call: Call,
  args: WaitArguments,
  { terminal, keyboard }: ManagedTerminal,
  action: "run" | "send",
  work: () => Promise<Result>,
): Promise<Result> {
  if (!terminal.isHumanTyping || keyboard.state.takenBy !== undefined) return work();
  return terminal.awaitHuman(waitOf(call, args, DEFAULT_WAIT_MS[action]), action === "send").then(work);
}

/** Undo must have what the command could destroy before it starts. The call may be cancelled meanwhile. */
const catchUp = ({ client, signal }: Call, { changes }: ManagedTerminal): Promise<void> | undefined =>
  changes?.catchUp(client)?.then(() => signal.throwIfAborted());

const publicRule = ({ id, decision, reason, hint, source }: Match): object => ({ id, decision, reason, hint, source });

/** The core terminal tools. Each makes a plan and submits it to the pipeline. */
export class TerminalTools {
  readonly #defaults: DefaultTerminals;
  readonly #rejoining = new WeakMap<ManagedTerminal, Promise<Result>>();

  constructor(
    private readonly terminals: TerminalRegistry,
    private readonly pipeline: Pipeline,
    stateDirectory: string,
  ) {
    this.#defaults = new DefaultTerminals(terminals, pipeline, stateDirectory);
  }

  /** The named terminal or the client's default terminal, even if it has ended. */
  find({ client }: Call, terminal: string | undefined): ManagedTerminal {
    return terminal === undefined ? this.#defaults.find(client) : this.terminals.find(client, terminal);
  }

  /** Runs `work` on the terminal, after reconnecting to it if it was lost. */
  withTerminal(
    call: Call,
    terminal: string | undefined,
    work: (managed: ManagedTerminal) => Promise<Result>,
  ): Promise<Result> {
    const managed = this.find(call, terminal);
    if (!managed.isLost) return work(managed).then((result) => this.#defaults.noteReportedCwd(call, managed, result));
    return this.#rejoin(call, managed).then((early) => early ?? work(this.find(call, managed.id)));
  }

  /** Resolves to a result only if reconnecting failed or the login needs an answer first. */
  async #rejoin(call: Call, managed: ManagedTerminal): Promise<Result | undefined> {
    this.terminals.use(call.client, managed);
    if (!managed.spec.reopen) return void (await this.terminals.recovery.run(managed.owner.account));
    const rejoining =
      this.#rejoining.get(managed) ??
      this.open(call, managed.spec.reopen).finally(() => this.#rejoining.delete(managed));
    this.#rejoining.set(managed, rejoining);
    const result = await rejoining;
    const current = this.find(call, managed.id);
    return current === managed || current.terminal.isConnecting ? result : undefined;
  }

  async run(call: Call, args: RunArguments): Promise<Result> {
    const { client, tool } = call;
    const runIn = (managed: ManagedTerminal): Promise<Result> => this.#run(call, args, managed);
    if (args.terminal !== undefined) return this.withTerminal(call, args.terminal, runIn);
    const ready = this.#defaults.usableOf(client);
    if (ready) return runIn(ready);
    if (!client.enforcement.canOpen)
      return this.#judgeOnly(call, { kind: "run", tool, command: args.command }, client.workspace);
    const opened = await this.#defaults.open(call);
    if ("refusal" in opened) return opened.refusal;
    call.signal.throwIfAborted();
    const { managed, warning } = opened;
    const result = startUpHoldResult(client, managed) ?? (await runIn(managed));
    const { enforcement = managed.spec.stages } = result;
    return { ...result, enforcement, warning: joinSentences(warning, result.warning) };
  }

  #run(call: Call, args: RunArguments, managed: ManagedTerminal): Promise<Result> {
    if (!isShellLessRemote(managed)) {
      const submit = (): Promise<Result> =>
        this.#defaults.submit(call, managed, planRun(call, args, managed, this.terminals));
      return afterHumanTyping(call, args, managed, "run", () => catchUp(call, managed)?.then(submit) ?? submit());
    }
    const { unconfined, ...rest } = args;
    if (unconfined) throw remoteUnconfinedError();
    return this.#send(call, { ...rest, text: args.command, enter: true }, managed);
  }

  async open(call: Call, args: OpenArguments): Promise<Result> {
    if (call.client.enforcement.canOpen) {
      const planner = planOpen(call, args, this.terminals);
      if (args.command !== undefined && args.host === undefined) {
        await this.terminals.trackers.of(call.client)?.catchUp();
        call.signal.throwIfAborted();
      }
      const result = await this.pipeline.submit(
        call.client,
        args.advance ? await args.advance.redeem(this.pipeline, call.client, planner) : planner,
      );
      const opened = this.terminals.all().find(({ id }) => id === result.terminal);
      if (opened) this.#defaults.namesOf(call.client).remember(opened);
      return result;
    }
    const request = openRequest(call, args);
    return this.#judgeOnly(call, request, request.cwd);
  }

  askToOpen(call: Call, args: OpenArguments, openTool: string): Promise<Result> {
    const planner = planOpen({ ...call, tool: openTool }, args, this.terminals);
    return askInAdvance(this.pipeline, call, planner, args.justification);
  }

  send(call: Call, args: TypedCommandArguments): Promise<Result> {
    return this.withTerminal(call, args.terminal, (managed) => this.#send(call, args, managed));
  }

  #send(call: Call, args: TypedCommandArguments, managed: ManagedTerminal): Promise<Result> {
    const { terminal, input } = managed;
    const submit = async (): Promise<{ result: Promise<Result> }> => {
      await catchUp(call, managed);
      const password = terminal.state === "running" && (await terminal.readsPassword());
      const planner = planTypedCommand(call, args, { managed, password }, this.terminals);
      // The promise is wrapped so that the next call's turn comes once this one has typed, not once its wait ends.
      return { result: this.#defaults.submit(call, managed, planner) };
    };
    return afterHumanTyping(call, args, managed, "send", () => input.inTurn(submit).then(({ result }) => result));
  }

  read(call: Call, args: ReadArguments): Promise<Result> {
    const { view = "new", cursor, lines, stream } = args;
    return this.#onTerminal(call, args, (managed, wait) =>
      readResultOf(managed, wait, { view, cursor, lines, stream }),
    );
  }

  /** Reports who reads the terminal, and at which prompt, without consuming output. */
  inspect(call: Call, args: { terminal?: string; wait_ms?: number }): Promise<Result> {
    return this.#onTerminal(call, args, async (managed, wait) => {
      const result = await readResultOf(managed, wait, { view: "tail", lines: 1 });
      const { terminal } = managed;
      await catchUp(call, managed);
      const password = terminal.state === "running" ? await terminal.human.passwordPrompt() : undefined;
      const inspection: Inspection = {
        state: terminal.state,
        lastLine: result.output ?? "",
        password: password && { isVerified: password.isVerified, line: password.line },
        programs: terminal.state === "running" ? terminal.reader().programs.map(([file = ""]) => basename(file)) : [],
      };
      return { ...result, output: undefined, dropped_bytes: undefined, hint: undefined, [INSPECTION]: inspection };
    });
  }

  resize(call: Call, args: { terminal?: string; cols?: number; rows?: number }): Promise<Result> {
    return this.#onTerminal(call, args, (managed) => {
      const { terminal, recording, events } = this.terminals.useForInput(call.client, managed);
      const { cols = terminal.cols, rows = terminal.rows } = args;
      terminal.resize(cols, rows);
      recording?.resize(cols, rows);
      events.emit("change");
      return { status: "done", cols, rows };
    });
  }

  signal(call: Call, args: { terminal?: string; signal: NodeJS.Signals } & WaitArguments): Promise<Result> {
    return this.#onTerminal(call, args, (managed, wait) =>
      terminalResultOf(this.terminals.useForInput(call.client, managed), wait, (until) =>
        managed.terminal.signal(args.signal, until),
      ),
    );
  }

  sendBreak(call: Call, args: { terminal?: string; action: "break"; wait_ms?: number }): Promise<Result> {
    return this.#onTerminal(call, args, (managed, wait) =>
      terminalResultOf(this.terminals.useForInput(call.client, managed), wait, (until) =>
        managed.terminal.sendBreak(until),
      ),
    );
  }

  list(call: Call, args: ListArguments): Promise<Result> {
    if (args.host !== undefined) return this.pipeline.submit(call.client, planRemoteList(call, args, this.terminals));
    const { principal, mask } = call.client;
    const list = (): Result => {
      const own = [...this.terminals.ownedBy(principal), ...this.terminals.offeredTo(principal)].filter(
        ({ spec: { project } }) => project === (args.project ?? project),
      );
      return { status: "done", terminals: own.map((managed) => listingOf(managed, mask)) };
    };
    return this.pipeline.submit(call.client, planTool(call, args, undefined, list));
  }

  /** `runTool` is the tool that would run the command, since rules may match on it. */
  check(call: Call, args: CheckArguments, runTool: string): Promise<Result> {
    const { client } = call;
    const managed = args.terminal === undefined ? undefined : this.find(call, args.terminal);
    const { cwd, zones, hint } = this.#defaults.nextLocationOf(client, managed);
    const { remote } = managed?.spec ?? {};
    const request = { kind: "run", tool: runTool, command: args.command, ...(remote && { remote }) } as const;
    const typed = { kind: "input", typed: `${args.command}\r`, submitted: args.command, edited: false } as const;
    const judged =
      managed && isShellLessRemote(managed) ? { ...request, ...typed, reader: managed.terminal.reader() } : request;
    const { decision, rules } = this.pipeline.judge.request(client, judged, cwd, { zones });
    const isUnanswerable = decision === "ask" && client.policy.settings.approval.unattended;
    const result: Result = {
      status: "done",
      decision: isUnanswerable ? "deny" : decision,
      rules: [...new Map(rules.map((match) => [match.id, publicRule(match)])).values()],
      cwd,
      hint,
      level: client.policy.level,
      enforcement: managed?.currentStages ?? (client.enforcement.canOpen ? client.enforcement.stages : ["text"]),
    };
    const planner = planTool(call, args, managed, () => result);
    return this.pipeline.submit(client, planner);
  }

  #onTerminal(
    call: Call,
    { terminal, ...args }: WaitArguments & { readonly terminal?: string },
    act: (managed: ManagedTerminal, wait: WaitOptions) => Result | Promise<Result>,
  ): Promise<Result> {
    return this.withTerminal(call, terminal, (managed) => {
      this.terminals.use(call.client, managed);
      const planner = planTool(call, args, managed, async (wait) => {
        // A call that was held runs later, when the terminal may have another owner.
        this.terminals.use(call.client, managed);
        return { ...(await act(managed, wait)), terminal: managed.id };
      });
      return this.pipeline.submit(call.client, planner);
    });
  }

  /** For a host where no terminal can open: reports a denial as usual, and asks no human about what cannot run. */
  #judgeOnly({ client }: Call, request: PolicyRequest, cwd: string): Result {
    const verdict = this.pipeline.judge.request(client, request, cwd);
    if (verdict.decision === "deny") return this.pipeline.deny(client, { cwd }, { ...verdict, request });
    throw cannotConfine(client.enforcement);
  }
}
