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

/** Runs a command in a named shell, which stays open afterwards. */
export class TaskRunner {
  /** The names that calls in progress have reserved. */
  readonly #reservedNames = new Set<string>();
  readonly #heldCommands = new WeakMap<ManagedTerminal, { readonly command: string; readonly approvalId: string }>();

  constructor(
    private readonly terminals: TerminalRegistry,
    private readonly pipeline: Pipeline,
  ) {}

  /** A shell of that name is reused if it is free and in that directory. Otherwise the name gets a number. */
  async run(call: Call, args: TaskArguments): Promise<Result> {
    const { principal } = call.client;
    const { cwd } = openRequest(call, args.shell);
    for (let count = 1; ; count++) {
      const name = count === 1 ? args.shell.name : `${args.shell.name}-${count}`;
      const key = JSON.stringify([principal, name]);
      const managed = this.terminals.live().find((other) => other.principal === principal && other.name === name);
      if (this.#reservedNames.has(key) || (managed && !this.#isFree(managed, args, cwd))) continue;
      this.#reservedNames.add(key);
      const running = managed
        ? this.#runIn(call, managed, args, [])
        : this.#start(call, { ...args, shell: { ...args.shell, name } });
      return running.finally(() => this.#reservedNames.delete(key));
    }
  }

  #isFree(managed: ManagedTerminal, { command, shell }: TaskArguments, cwd: string): boolean {
    const heldCommand = this.#heldCommands.get(managed);
    const isReserved =
      heldCommand && heldCommand.command !== command && this.pipeline.holds.isOpen(heldCommand.approvalId);
    const { spec, terminal } = managed;
    const isIdle = terminal.state === "ready" && !terminal.human.isMidLine;
    return !isReserved && spec.project === shell.project && isIdle && terminal.cwd === cwd;
  }

  /** Opens the shell first. If a rule asks about that, the command waits for the approval too. */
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
          const held = startUpHoldResult(client, managed);
          if (held) return { ...held, hint: undefined, before_command: true };
          try {
            signal.throwIfAborted();
            const warning = confinementWarningOf(client, managed);
            return { warning, ...(await this.#runIn({ ...call, signal }, managed, args, basis.approved)) };
          } finally {
            const isUnused = managed.terminal.lastCommand === undefined && !this.#heldCommands.has(managed);
            if (isUnused) await terminals.close(managed, "closed");
          }
        },
      };
    });
  }

  /** A rule on the call as a whole that was `approved` for the shell does not ask again. */
  async #runIn(call: Call, managed: ManagedTerminal, args: TaskArguments, approved: readonly Match[]): Promise<Result> {
    await managed.changes?.catchUp(call.client);
    call.signal.throwIfAborted();
    const planner = planRun(call, args, managed, this.terminals);
    const onCall = call.client.policy.rules.onCall(call.tool).map(({ definition }) => definition.id);
    const isAlreadyApproved = ({ id }: Match): boolean =>
      onCall.includes(id) && approved.some((match) => match.id === id);
    const result = await this.pipeline.submit(call.client, () => ({ ...planner(), isAlreadyApproved }));
    if (result.approval_id) this.#heldCommands.set(managed, { command: args.command, approvalId: result.approval_id });
    return result;
  }
}
