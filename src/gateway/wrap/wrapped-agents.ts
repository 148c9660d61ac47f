import { EventEmitter } from "node:events";
import type { ApprovalQueue } from "../../approval/queue.js";
import { GateError } from "../../common/errors.js";
import { joinSentences } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import { quotaKeyOf } from "../../identity/principal.js";
import type { ToolRequest } from "../../policy/request.js";
import { shellTextOf } from "../../shell/shell-text.js";
import type { Client } from "../client.js";
import type { Call, Planner } from "../pipeline/plan.js";
import type { UserRuntimes } from "../registry/user-runtimes.js";
import type { GateParts } from "./agent-gate.js";
import { launchOf, notStarted } from "./agent-launch.js";
import type { WrapEvent, WrapRequest, WrapStart } from "./protocol.js";
import { WrappedAgent } from "./wrapped-agent.js";

export interface StartedAgent {
  readonly agent: WrappedAgent;
  readonly start: WrapStart;
}

/** The agents that run under `ptygate wrap`. */
export class WrappedAgents extends EventEmitter<{ change: [] }> {
  isClosed = false;
  /** Each with the requests that it was last told of. One that has ended stays while a request of its own is open. */
  readonly #agents = new Map<WrappedAgent, string>();

  constructor(
    private readonly parts: GateParts,
    private readonly queue: ApprovalQueue,
    private readonly runtimes: UserRuntimes,
  ) {
    super();
    this.setMaxListeners(0);
    queue.on("change", () => this.#onChange());
  }

  get size(): number {
    return this.#agents.size;
  }

  live(): WrappedAgent[] {
    return [...this.#agents.keys()].filter(({ hasEnded }) => !hasEnded);
  }

  /** Resolves once the agent has ended, and none of its requests is open. */
  async released(agent: WrappedAgent): Promise<void> {
    while (this.#agents.has(agent)) await EventEmitter.once(this, "change");
  }

  /** Judges and records the start, and has the sandbox ready for the caller's supervisor. */
  async start(
    { client, tool, signal }: Call,
    request: WrapRequest,
    send: (event: WrapEvent) => void,
  ): Promise<StartedAgent> {
    const { pipeline, confiner } = this.parts;
    this.#assertRoom(client);
    let started: StartedAgent | undefined;
    const planner: Planner<ToolRequest> = () => ({
      cwd: request.cwd,
      requests: [{ kind: "tool", tool }],
      details: { command: shellTextOf(request.argv) },
      wait: { waitMs: 0, signal },
      act: async (_verdict, _wait, context) => {
        const runFolder = this.runtimes.of(client.account).folder;
        const launch = await launchOf(request, client, { confiner, runFolder });
        const parts = { ...this.parts, onChange: () => this.#onChange(true) };
        const agent = new WrappedAgent(client, request, launch, parts, context, send);
        this.#agents.set(agent, "");
        try {
          assertVisible(agent);
          started = { agent, start: await agent.prepare(runFolder) };
        } catch (error) {
          await agent.end("it could not start");
          throw error;
        }
        return { status: "running" };
      },
    });
    const { plan, verdict } = await pipeline.evaluate(client, planner);
    // Nothing could come back for an approval, and the rule must not be evaded.
    if (verdict.decision === "allow") await pipeline.submit(client, planner);
    else pipeline.deny(client, plan, verdict);
    if (started) return started;
    const [rule] = verdict.rules;
    const why = joinSentences("The policy does not let `wrap` run.", rule && `Rule ${rule.id}: ${rule.reason}`);
    throw new GateError("forbidden", { what: "Nothing was started.", why, next: undefined });
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.all(this.live().map((agent) => agent.end("the daemon stopped")));
  }

  #assertRoom({ principal, account, policy }: Client): void {
    const quota = quotaKeyOf(principal, !!account);
    const { length } = this.live().filter(({ client }) => quotaKeyOf(client.principal, !!account) === quota);
    if (length < policy.settings.limits.terminals) return;
    throw notStarted(`${length} agents run already, the most that limits.terminals allows.`, "End one of them.");
  }

  #onChange(hasChanged = false): void {
    const { holds } = this.parts.pipeline;
    const open = this.#agents.size > 0 ? this.queue.open() : [];
    const { size } = this.#agents;
    for (const [agent, told] of this.#agents) {
      const own = open.filter((approval) => holds.get(approval)?.client === agent.client);
      const ids = own.filter(({ state }) => state === "pending").map(({ id }) => id);
      this.#agents.set(agent, ids.join());
      if (ids.join() !== told) agent.send({ kind: "requests", ids });
      if (agent.hasEnded && own.length === 0) this.#agents.delete(agent);
    }
    if (hasChanged || size !== this.#agents.size) this.emit("change");
  }
}

function assertVisible({ launch: { program, profile } }: WrappedAgent): void {
  if (profile.confinement.zones.isVisible(program.cwd)) return;
  throw notStarted(`The sandbox does not show ${printable(program.cwd)}.`, "Start it in the workspace.");
}
