import { cannotConfine } from "./enforcement.js";
import type { HeldTerminal } from "./held-terminal.js";
import { type OpenArguments, openRequest } from "./open-arguments.js";
import { heldAtStartUp, warningOf } from "./opened.js";
import type { Pipeline } from "./pipeline.js";
import type { Call } from "./plan.js";
import type { Result } from "./result.js";
import { planRun } from "./running.js";
import type { Terminals } from "./terminals.js";
import type { WaitArguments } from "./waits.js";

export interface TaskArguments extends WaitArguments {
  readonly command: string;
  readonly shell: Pick<OpenArguments, "project" | "session" | "cwd" | "cols" | "rows" | "backend"> & { name: string };
}

/** Runs a command in a named shell, which stays. It is one call, and so one question at most. */
export class Tasks {
  /** The names that calls under way have taken. */
  readonly #taken = new Set<string>();
  readonly #awaiting = new WeakMap<HeldTerminal, { readonly command: string; readonly approvalId: string }>();

  constructor(
    private readonly terminals: Terminals,
    private readonly pipeline: Pipeline,
  ) {}

  /** A shell of that name is used again if it is free and in that directory. Otherwise the name gets a number. */
  async run(call: Call, args: TaskArguments): Promise<Result> {
    const { principal } = call.client;
    const { cwd } = openRequest(call, args.shell);
    for (let count = 1; ; count++) {
      const name = count === 1 ? args.shell.name : `${args.shell.name}-${count}`;
      const key = JSON.stringify([principal, name]);
      const held = this.terminals.live().find((other) => other.principal === principal && other.name === name);
      if (this.#taken.has(key) || (held && !this.#isFree(held, args, cwd))) continue;
      this.#taken.add(key);
      const running = held
        ? this.#runIn(call, held, args)
        : this.#start(call, { ...args, shell: { ...args.shell, name } });
      return running.finally(() => this.#taken.delete(key));
    }
  }

  #isFree(held: HeldTerminal, { command, shell }: TaskArguments, cwd: string): boolean {
    const awaiting = this.#awaiting.get(held);
    const isPromised = awaiting && awaiting.command !== command && this.pipeline.isOpen(awaiting.approvalId);
    return (
      !isPromised && held.project === shell.project && held.terminal.state === "ready" && held.terminal.cwd === cwd
    );
  }

  async #start(call: Call, args: TaskArguments): Promise<Result> {
    const { client, tool } = call;
    const { pipeline, terminals } = this;
    if (!client.layers.canOpen) throw cannotConfine(client.layers);
    terminals.assertRoom(client, args.shell.name);
    const request = openRequest(call, args.shell);
    const place = { cwd: request.cwd, details: { ...args.shell, opens: request.shell } };
    // An idle shell does nothing, so only a denial stops it. Its command is judged next.
    const verdict = pipeline.judge(client, request, request.cwd, { approved: () => true });
    if (verdict.decision !== "allow") return pipeline.deny(client, place, { ...verdict, request });
    const basis = { call: pipeline.record(client, place, verdict), tool, approved: [], isGrant: false };
    const held = await terminals.open(client, verdict, { args: args.shell, basis });
    const early = heldAtStartUp(client, held);
    if (early) return { ...early, hint: undefined, before_command: true };
    try {
      call.signal.throwIfAborted();
      return { warning: warningOf(client, held), ...(await this.#runIn(call, held, args)) };
    } finally {
      const isUnused = held.terminal.lastCommand === undefined && !this.#awaiting.has(held);
      if (isUnused) await terminals.close(held, "closed");
    }
  }

  async #runIn(call: Call, held: HeldTerminal, args: TaskArguments): Promise<Result> {
    const result = await this.pipeline.submit(call.client, planRun(call, args, held, this.terminals));
    if (result.approval_id) this.#awaiting.set(held, { command: args.command, approvalId: result.approval_id });
    return result;
  }
}
