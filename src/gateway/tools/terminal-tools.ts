import { joinSentences } from "../../common/text/format.js";
import type { Request } from "../../policy/request.js";
import type { Match } from "../../policy/verdict.js";
import type { ReadQuery, WaitOptions } from "../../terminal/terminal-types.js";
import { activityOf } from "../../terminal/wait/activity.js";
import { DefaultTerminals } from "../default-terminal/default-terminals.js";
import { cannotConfine } from "../enforcement.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { Call } from "../pipeline/plan.js";
import { planTool } from "../pipeline/tool-plan.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import { listingOf } from "../registry/terminal-listing.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import type { Result } from "../result.js";
import { DEFAULT_WAIT_MS, type WaitArguments, waitOf } from "../wait-arguments.js";
import type { AdvanceApprovals } from "./advance-approvals.js";
import { type OpenArguments, openRequest } from "./open-arguments.js";
import { startUpHoldResult } from "./open-result.js";
import { planOpen } from "./plan-open.js";
import { planRemoteList, type RemoteListArguments } from "./plan-remote-list.js";
import { planRun, type RunArguments, remoteUnconfinedError } from "./plan-run.js";
import { terminalResultOf } from "./terminal-result.js";
import { planTypedCommand, type TypedCommandArguments } from "./typed-command.js";

export interface ReadArguments extends WaitArguments, Partial<ReadQuery> {
  readonly terminal?: string;
}

export interface ListArguments extends RemoteListArguments {
  readonly project?: string;
}

export interface CheckArguments {
  readonly command: string;
  readonly terminal?: string;
}

/** A device or a host's own command line has no shell to run a command in, so it is typed. */
const isConsole = ({ spec, terminal }: ManagedTerminal): boolean =>
  spec.remote !== undefined && !terminal.isShell && terminal.command === undefined && !terminal.isConnecting;

/** Does `work` at once, unless a human is typing. One who has taken the keyboard is not waited for. */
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

const publicRule = ({ id, decision, reason, hint, source }: Match): object => ({ id, decision, reason, hint, source });

/** Each tool's plan, put through the pipeline. */
export class TerminalTools {
  readonly #ownShells: DefaultTerminals;
  readonly #rejoining = new WeakMap<ManagedTerminal, Promise<Result>>();

  constructor(
    private readonly terminals: TerminalRegistry,
    private readonly pipeline: Pipeline,
    private readonly tokens: AdvanceApprovals,
    state: string,
  ) {
    this.#ownShells = new DefaultTerminals(terminals, pipeline, state);
  }

  /** The named terminal, or else the client's own shell, also after that has ended. */
  find({ client }: Call, terminal: string | undefined): ManagedTerminal {
    return terminal === undefined ? this.#ownShells.find(client) : this.terminals.find(client, terminal);
  }

  /** Does `work` on the terminal, after joining it again if the way to it was lost. */
  withTerminal(
    call: Call,
    terminal: string | undefined,
    work: (managed: ManagedTerminal) => Promise<Result>,
  ): Promise<Result> {
    const managed = this.find(call, terminal);
    if (!managed.isLost) return work(managed).then((result) => this.#ownShells.noteReportedCwd(call, managed, result));
    return this.#rejoin(call, managed).then((instead) => instead ?? work(this.find(call, managed.id)));
  }

  /** Resolves to a result where the login needs an answer first. */
  async #rejoin(call: Call, managed: ManagedTerminal): Promise<Result | undefined> {
    this.terminals.use(call.client, managed);
    if (!managed.spec.reopen) return void (await this.terminals.recover(managed.owner));
    const joining =
      this.#rejoining.get(managed) ??
      this.open(call, managed.spec.reopen).finally(() => this.#rejoining.delete(managed));
    this.#rejoining.set(managed, joining);
    const result = await joining;
    const now = this.find(call, managed.id);
    return now === managed || now.terminal.isConnecting ? result : undefined;
  }

  async run(call: Call, args: RunArguments): Promise<Result> {
    const { client, tool } = call;
    const runIn = (managed: ManagedTerminal): Promise<Result> =>
      isConsole(managed)
        ? this.#typeAtConsole(call, args, managed)
        : afterHumanTyping(call, args, managed, "run", () =>
            this.#ownShells.submit(call, managed, planRun(call, args, managed, this.terminals)),
          );
    if (args.terminal !== undefined) return this.withTerminal(call, args.terminal, runIn);
    const ready = this.#ownShells.usableOf(client);
    if (ready) return runIn(ready);
    if (!client.enforcement.canOpen)
      return this.#judgeOnly(call, { kind: "run", tool, command: args.command }, client.workspace);
    const opened = await this.#ownShells.open(call);
    if ("refusal" in opened) return opened.refusal;
    call.signal.throwIfAborted();
    const result = startUpHoldResult(client, opened.managed) ?? (await runIn(opened.managed));
    const { managed, warning } = opened;
    return {
      ...result,
      enforcement: result.enforcement ?? managed.spec.stages,
      warning: joinSentences(warning, result.warning),
    };
  }

  async open(call: Call, args: OpenArguments): Promise<Result> {
    if (call.client.enforcement.canOpen) {
      const planner = planOpen(call, args, this.terminals);
      const { token } = args;
      const result = await this.pipeline.submit(
        call.client,
        token === undefined ? planner : await this.tokens.redeeming(call, token, planner),
      );
      const opened = this.terminals.all().find(({ id }) => id === result.terminal);
      if (opened) this.#ownShells.namesOf(call.client).remember(opened);
      return result;
    }
    const request = openRequest(call, args);
    return this.#judgeOnly(call, request, request.cwd);
  }

  send(call: Call, args: TypedCommandArguments): Promise<Result> {
    return this.withTerminal(call, args.terminal, (managed) => this.#send(call, args, managed));
  }

  #send(call: Call, args: TypedCommandArguments, managed: ManagedTerminal): Promise<Result> {
    return afterHumanTyping(call, args, managed, "send", () => this.#type(call, args, managed));
  }

  #type(call: Call, args: TypedCommandArguments, managed: ManagedTerminal): Promise<Result> {
    const { terminal } = managed;
    const submitted = managed.input.inTurn(async () => {
      const password = terminal.state === "running" && (await terminal.readsPassword());
      // Boxed, so that the next call's turn comes once this one has typed, not once it has finished waiting.
      return {
        result: this.#ownShells.submit(
          call,
          managed,
          planTypedCommand(call, args, { managed, password }, this.terminals),
        ),
      };
    });
    return submitted.then(({ result }) => result);
  }

  #typeAtConsole(call: Call, { unconfined, ...args }: RunArguments, managed: ManagedTerminal): Promise<Result> {
    if (unconfined) throw remoteUnconfinedError();
    return this.#send(call, { ...args, text: args.command, enter: true }, managed);
  }

  read(call: Call, args: ReadArguments): Promise<Result> {
    const { view = "new", cursor, lines, stream } = args;
    return this.#onTerminal(call, args, (managed, wait) =>
      terminalResultOf(managed, wait, "reads", (until) =>
        managed.terminal.read({ view, cursor, lines, stream }, until),
      ),
    );
  }

  /** Says what it is doing, and reads nothing. */
  inspect(call: Call, args: { terminal?: string; wait_ms?: number }): Promise<Result> {
    return this.#onTerminal(call, args, async (managed, wait) => {
      const { terminal } = managed;
      const result = await terminalResultOf(managed, wait, "reads", (until) =>
        terminal.read({ view: "tail", lines: 1 }, until),
      );
      const activity = await activityOf(terminal, result.prompt);
      const line = activity === "running" || activity === "unknown" ? undefined : (result.prompt ?? result.output);
      return { ...result, output: undefined, dropped_bytes: undefined, hint: undefined, activity, prompt: line };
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
      terminalResultOf(this.terminals.useForInput(call.client, managed), wait, "acts", (until) =>
        managed.terminal.signal(args.signal, until),
      ),
    );
  }

  sendBreak(call: Call, args: { terminal?: string; action: "break"; wait_ms?: number }): Promise<Result> {
    return this.#onTerminal(call, args, (managed, wait) =>
      terminalResultOf(this.terminals.useForInput(call.client, managed), wait, "acts", (until) =>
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
    const named = managed && {
      cwd: managed.terminal.cwd,
      zones: managed.spec.profile.confinement?.zones,
      hint: undefined,
    };
    const { cwd, zones, hint } = named ?? this.#ownShells.nextLocationOf(client);
    const request = {
      kind: "run",
      tool: runTool,
      command: args.command,
      ...(managed?.spec.remote && { remote: managed.spec.remote }),
    } as const;
    const typed = { kind: "input", typed: `${args.command}\r`, submitted: args.command, edited: false } as const;
    const judged =
      managed && isConsole(managed) ? { ...request, ...typed, reader: managed.terminal.reader() } : request;
    const { decision, rules } = this.pipeline.judge(client, judged, cwd, { zones });
    const isUnanswerable = decision === "ask" && client.policy.settings.approval.unattended;
    const result: Result = {
      status: "done",
      decision: isUnanswerable ? "deny" : decision,
      rules: [...new Map(rules.map((match) => [match.id, publicRule(match)])).values()],
      cwd,
      hint,
      level: client.policy.level,
      enforcement: managed
        ? managed.currentStages
        : client.enforcement.canOpen
          ? client.enforcement.enforcement
          : ["text"],
    };
    return this.pipeline.submit(
      client,
      planTool(call, args, managed, () => result),
    );
  }

  #onTerminal(
    call: Call,
    { terminal, ...args }: WaitArguments & { readonly terminal?: string },
    act: (managed: ManagedTerminal, wait: WaitOptions) => Result | Promise<Result>,
  ): Promise<Result> {
    return this.withTerminal(call, terminal, (managed) => {
      this.terminals.use(call.client, managed);
      const planner = planTool(call, args, managed, async (wait) => {
        // A call that was held runs later, when the terminal may be another's.
        this.terminals.use(call.client, managed);
        return { ...(await act(managed, wait)), terminal: managed.id };
      });
      return this.pipeline.submit(call.client, planner);
    });
  }

  /** Where no terminal can open, a denial is still reported as one, and nobody is asked about what cannot run. */
  #judgeOnly({ client }: Call, request: Request, cwd: string): Result {
    const verdict = this.pipeline.judge(client, request, cwd);
    if (verdict.decision === "deny") return this.pipeline.deny(client, { cwd }, { ...verdict, request });
    throw cannotConfine(client.enforcement);
  }
}
