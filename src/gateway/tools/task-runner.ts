import type { OpenRequest } from "../../policy/request.js";
import type { Match } from "../../policy/verdict.js";
import { cannotConfine } from "../enforcement.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { Call, Plan } from "../pipeline/plan.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import type { Result } from "../result.js";
import { type WaitArguments, waitOf } from "../wait-arguments.js";
import { type OpenArguments, openRequest } from "./open-arguments.js";
import { confinementWarningOf, startUpHoldResult } from "./open-result.js";
import { planRun } from "./plan-run.js";

export interface TaskArguments extends WaitArguments {
  readonly command: string;
  readonly unconfined?: boolean;
  readonly shell: Pick<OpenArguments, "project" | "session" | "cwd" | "cols" | "rows" | "backend"> & { name: string };
}

/** Runs a command in a named shell, which stays. */
export class TaskRunner {
  /** The names that calls under way have taken. */
  readonly #taken = new Set<string>();
  readonly #awaiting = new WeakMap<ManagedTerminal, { readonly command: string; readonly approvalId: string }>();

  constructor(
    private readonly terminals: TerminalRegistry,
    private readonly pipeline: Pipeline,
  ) {}

  /** A shell of that name is used again if it is free and in that directory. Otherwise the name gets a number. */
  async run(call: Call, args: TaskArguments): Promise<Result> {
    const { principal } = call.client;
    const { cwd } = openRequest(call, args.shell);
    for (let count = 1; ; count++) {
      const name = count === 1 ? args.shell.name : `${args.shell.name}-${count}`;
      const key = JSON.stringify([principal, name]);
      const managed = this.terminals.live().find((other) => other.principal === principal && other.name === name);
      if (this.#taken.has(key) || (managed && !this.#isFree(managed, args, cwd))) continue;
      this.#taken.add(key);
      const running = managed
        ? this.#runIn(call, managed, args)
        : this.#start(call, { ...args, shell: { ...args.shell, name } });
      return running.finally(() => this.#taken.delete(key));
    }
  }

  #isFree(managed: ManagedTerminal, { command, shell }: TaskArguments, cwd: string): boolean {
    const awaiting = this.#awaiting.get(managed);
    const isPromised = awaiting && awaiting.command !== command && this.pipeline.isOpen(awaiting.approvalId);
    const { state, human } = managed.terminal;
    return (
      !isPromised &&
      managed.spec.project === shell.project &&
      state === "ready" &&
      !human.isMidLine &&
      managed.terminal.cwd === cwd
    );
  }

  /** Where a rule asks about the shell itself, none is there to type to until a human has approved. */
  #start(call: Call, args: TaskArguments): Promise<Result> {
    const { client } = call;
    const { terminals } = this;
    return this.pipeline.submit(client, (): Plan<OpenRequest> => {
      if (!client.enforcement.canOpen) throw cannotConfine(client.enforcement);
      terminals.assertRoom(client, args.shell.name);
      const request = openRequest(call, args.shell);
      return {
        cwd: request.cwd,
        requests: [request],
        details: { ...args.shell, opens: request.shell, to_run: args.command },
        wait: waitOf(call, {}, 0),
        act: async (verdict, { signal }, { basis, recordOutcome }) => {
          const managed = await terminals.open(client, verdict, { args: args.shell, basis });
          recordOutcome({ status: "done", terminal: managed.id });
          return this.#runFirst({ ...call, signal }, managed, args, basis.approved);
        },
      };
    });
  }

  async #runFirst(
    call: Call,
    managed: ManagedTerminal,
    args: TaskArguments,
    approved: readonly Match[],
  ): Promise<Result> {
    const early = startUpHoldResult(call.client, managed);
    if (early) return { ...early, hint: undefined, before_command: true };
    try {
      call.signal.throwIfAborted();
      return {
        warning: confinementWarningOf(call.client, managed),
        ...(await this.#runIn(call, managed, args, approved)),
      };
    } finally {
      const isUnused = managed.terminal.lastCommand === undefined && !this.#awaiting.has(managed);
      if (isUnused) await this.terminals.close(managed, "closed");
    }
  }

  /** Of what was `approved` for the shell, a rule on the call as a whole is not asked about again. */
  async #runIn(
    call: Call,
    managed: ManagedTerminal,
    args: TaskArguments,
    approved: readonly Match[] = [],
  ): Promise<Result> {
    const planner = planRun(call, args, managed, this.terminals);
    const onCall = call.client.policy.rules.onCall(call.tool).map(({ definition }) => definition.id);
    const isAnswered = ({ id }: Match): boolean => onCall.includes(id) && approved.some((match) => match.id === id);
    const result = await this.pipeline.submit(call.client, () => ({ ...planner(), isAlreadyApproved: isAnswered }));
    if (result.approval_id) this.#awaiting.set(managed, { command: args.command, approvalId: result.approval_id });
    return result;
  }
}
