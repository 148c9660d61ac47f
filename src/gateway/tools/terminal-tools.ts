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
import { inTurn, isLost, layersNow, listingOf, type ManagedTerminal } from "../registry/managed-terminal.js";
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
const isConsole = ({ remote, terminal }: ManagedTerminal): boolean =>
  remote !== undefined && !terminal.isShell && terminal.command === undefined && !terminal.isConnecting;

/** Does `work` at once, unless a human is typing. One who has taken the keyboard is not waited for. */
function afterHumanTyping(
  call: Call,
  args: WaitArguments,
  { terminal, holder }: ManagedTerminal,
  action: "run" | "send",
  work: () => Promise<Result>,
): Promise<Result> {
  if (!terminal.isHumanTyping || holder.state.takenBy !== undefined) return work();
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
    work: (held: ManagedTerminal) => Promise<Result>,
  ): Promise<Result> {
    const held = this.find(call, terminal);
    if (!isLost(held)) return work(held).then((result) => this.#ownShells.noteReportedCwd(call, held, result));
    return this.#rejoin(call, held).then((instead) => instead ?? work(this.find(call, held.id)));
  }

  /** Resolves to a result where the login needs an answer first. */
  async #rejoin(call: Call, held: ManagedTerminal): Promise<Result | undefined> {
    this.terminals.use(call.client, held);
    if (!held.reopen) return void (await this.terminals.recover(held.owner));
    const joining =
      this.#rejoining.get(held) ?? this.open(call, held.reopen).finally(() => this.#rejoining.delete(held));
    this.#rejoining.set(held, joining);
    const result = await joining;
    const now = this.find(call, held.id);
    return now === held || now.terminal.isConnecting ? result : undefined;
  }

  async run(call: Call, args: RunArguments): Promise<Result> {
    const { client, tool } = call;
    const runIn = (held: ManagedTerminal): Promise<Result> =>
      isConsole(held)
        ? this.#typeAtConsole(call, args, held)
        : afterHumanTyping(call, args, held, "run", () =>
            this.#ownShells.submit(call, held, planRun(call, args, held, this.terminals)),
          );
    if (args.terminal !== undefined) return this.withTerminal(call, args.terminal, runIn);
    const ready = this.#ownShells.usableOf(client);
    if (ready) return runIn(ready);
    if (!client.enforcement.canOpen)
      return this.#judgeOnly(call, { kind: "run", tool, command: args.command }, client.workspace);
    const opened = await this.#ownShells.open(call);
    if ("refusal" in opened) return opened.refusal;
    call.signal.throwIfAborted();
    const result = startUpHoldResult(client, opened.held) ?? (await runIn(opened.held));
    const { held, warning } = opened;
    return {
      ...result,
      enforcement: result.enforcement ?? held.enforcement,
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
    return this.withTerminal(call, args.terminal, (held) => this.#send(call, args, held));
  }

  #send(call: Call, args: TypedCommandArguments, held: ManagedTerminal): Promise<Result> {
    return afterHumanTyping(call, args, held, "send", () => this.#type(call, args, held));
  }

  #type(call: Call, args: TypedCommandArguments, held: ManagedTerminal): Promise<Result> {
    const { terminal } = held;
    const submitted = inTurn(held, async () => {
      const password = terminal.state === "running" && (await terminal.readsPassword());
      // Boxed, so that the next call's turn comes once this one has typed, not once it has finished waiting.
      return {
        result: this.#ownShells.submit(call, held, planTypedCommand(call, args, { held, password }, this.terminals)),
      };
    });
    return submitted.then(({ result }) => result);
  }

  #typeAtConsole(call: Call, { unconfined, ...args }: RunArguments, held: ManagedTerminal): Promise<Result> {
    if (unconfined) throw remoteUnconfinedError();
    return this.#send(call, { ...args, text: args.command, enter: true }, held);
  }

  read(call: Call, args: ReadArguments): Promise<Result> {
    const { view = "new", cursor, lines, stream } = args;
    return this.#onTerminal(call, args, (held, wait) =>
      terminalResultOf(held, wait, "reads", (until) => held.terminal.read({ view, cursor, lines, stream }, until)),
    );
  }

  /** Says what it is doing, and reads nothing. */
  inspect(call: Call, args: { terminal?: string; wait_ms?: number }): Promise<Result> {
    return this.#onTerminal(call, args, async (held, wait) => {
      const { terminal } = held;
      const result = await terminalResultOf(held, wait, "reads", (until) =>
        terminal.read({ view: "tail", lines: 1 }, until),
      );
      const activity = await activityOf(terminal, result.prompt);
      const line = activity === "running" || activity === "unknown" ? undefined : (result.prompt ?? result.output);
      return { ...result, output: undefined, dropped_bytes: undefined, hint: undefined, activity, prompt: line };
    });
  }

  resize(call: Call, args: { terminal?: string; cols?: number; rows?: number }): Promise<Result> {
    return this.#onTerminal(call, args, (held) => {
      const { terminal, recording, events } = this.terminals.useForInput(call.client, held);
      const { cols = terminal.cols, rows = terminal.rows } = args;
      terminal.resize(cols, rows);
      recording?.resize(cols, rows);
      events.emit("change");
      return { status: "done", cols, rows };
    });
  }

  signal(call: Call, args: { terminal?: string; signal: NodeJS.Signals } & WaitArguments): Promise<Result> {
    return this.#onTerminal(call, args, (held, wait) =>
      terminalResultOf(this.terminals.useForInput(call.client, held), wait, "acts", (until) =>
        held.terminal.signal(args.signal, until),
      ),
    );
  }

  sendBreak(call: Call, args: { terminal?: string; action: "break"; wait_ms?: number }): Promise<Result> {
    return this.#onTerminal(call, args, (held, wait) =>
      terminalResultOf(this.terminals.useForInput(call.client, held), wait, "acts", (until) =>
        held.terminal.sendBreak(until),
      ),
    );
  }

  list(call: Call, args: ListArguments): Promise<Result> {
    if (args.host !== undefined) return this.pipeline.submit(call.client, planRemoteList(call, args, this.terminals));
    const { principal, mask } = call.client;
    const list = (): Result => {
      const own = [...this.terminals.ownedBy(principal), ...this.terminals.offeredTo(principal)].filter(
        ({ project }) => project === (args.project ?? project),
      );
      return { status: "done", terminals: own.map((held) => listingOf(held, mask)) };
    };
    return this.pipeline.submit(call.client, planTool(call, args, undefined, list));
  }

  /** `runTool` is the tool that would run the command, since rules may match on it. */
  check(call: Call, args: CheckArguments, runTool: string): Promise<Result> {
    const { client } = call;
    const held = args.terminal === undefined ? undefined : this.find(call, args.terminal);
    const named = held && { cwd: held.terminal.cwd, zones: held.setting.confinement?.zones, hint: undefined };
    const { cwd, zones, hint } = named ?? this.#ownShells.nextLocationOf(client);
    const request = {
      kind: "run",
      tool: runTool,
      command: args.command,
      ...(held?.remote && { remote: held.remote }),
    } as const;
    const typed = { kind: "input", typed: `${args.command}\r`, submitted: args.command, edited: false } as const;
    const judged = held && isConsole(held) ? { ...request, ...typed, reader: held.terminal.reader() } : request;
    const { decision, rules } = this.pipeline.judge(client, judged, cwd, { zones });
    const isUnanswerable = decision === "ask" && client.policy.settings.approval.unattended;
    const result: Result = {
      status: "done",
      decision: isUnanswerable ? "deny" : decision,
      rules: [...new Map(rules.map((match) => [match.id, publicRule(match)])).values()],
      cwd,
      hint,
      level: client.policy.level,
      enforcement: held ? layersNow(held) : client.enforcement.canOpen ? client.enforcement.enforcement : ["text"],
    };
    return this.pipeline.submit(
      client,
      planTool(call, args, held, () => result),
    );
  }

  #onTerminal(
    call: Call,
    { terminal, ...args }: WaitArguments & { readonly terminal?: string },
    act: (held: ManagedTerminal, wait: WaitOptions) => Result | Promise<Result>,
  ): Promise<Result> {
    return this.withTerminal(call, terminal, (held) => {
      this.terminals.use(call.client, held);
      const planner = planTool(call, args, held, async (wait) => {
        // A call that was held runs later, when the terminal may be another's.
        this.terminals.use(call.client, held);
        return { ...(await act(held, wait)), terminal: held.id };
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
