import { GateError } from "../../common/errors.js";
import { isTokenSubject, localPrincipal, localUser, subjectOf } from "../../identity/principal.js";
import type { OpenRequest, ToolRequest } from "../../policy/request.js";
import type { WaitOptions } from "../../terminal/terminal-types.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { Call, Planner } from "../pipeline/plan.js";
import { planTool } from "../pipeline/tool-plan.js";
import { HUMAN } from "../registry/keyboard-owner.js";
import { type ManagedTerminal, terminalLocationOf } from "../registry/managed-terminal.js";
import { transferRemoteSession } from "../registry/remote-sessions.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import type { Result } from "../result.js";
import { type WaitArguments, waitOf } from "../wait-arguments.js";
import { terminalResultOf } from "./terminal-result.js";

const refused = (why: string, next: string): GateError =>
  new GateError("invalid", { what: "Nothing changed.", why, next });

const stateOf = (held: ManagedTerminal): Omit<Result, "status"> => ({
  terminal: held.id,
  name: held.name,
  ...terminalLocationOf(held),
  ...held.holder.listing(),
});

/** What an agent does about who holds a terminal. */
export class HandoffTools {
  constructor(
    private readonly terminals: TerminalRegistry,
    private readonly pipeline: Pipeline,
  ) {}

  detach(call: Call, held: ManagedTerminal): Promise<Result> {
    return this.#submit(call, held, { action: "detach" }, () => {
      this.terminals.changeOwnership(held, { isDetached: true }, { state: "detached" });
      return { status: "done", ...stateOf(held), hint: "It goes on after you leave. Action attach takes it back." };
    });
  }

  attach(
    call: Call,
    held: ManagedTerminal,
    { peek, wait_ms = 0, max_bytes }: WaitArguments & { peek?: boolean },
  ): Promise<Result> {
    return this.#submit(call, held, { action: "attach", wait_ms, max_bytes }, async (wait) => {
      this.terminals.changeOwnership(held, { isDetached: false }, { state: "attached" });
      const missed = peek
        ? undefined
        : await terminalResultOf(held, wait, "reads", (until) => held.terminal.read({ view: "new" }, until));
      return { status: "done", ...missed, ...stateOf(held) };
    });
  }

  /** `to` is `human`, or the name that another agent of this user has. */
  handoff(call: Call, held: ManagedTerminal, to: string): Promise<Result> {
    const user = call.client.account ? subjectOf(held.principal) : localUser();
    const offeredTo = to === HUMAN || to.startsWith(`${user}:`) ? to : localPrincipal(to, user);
    return this.#submit(call, held, { action: "handoff", to }, () => {
      held.holder.assertNotTaken(held.name);
      if (held.terminal.state === "exited") throw refused("The terminal has ended.", "Open another.");
      if (to !== HUMAN && isTokenSubject(user))
        throw refused("Other tokens' agents are kept apart.", "Hand it to `human`.");
      if (offeredTo === held.principal)
        throw refused("That agent is you.", "To leave it for a later chat, use action detach.");
      this.terminals.changeOwnership(held, { offeredTo }, { state: "offered", to: call.client.mask(offeredTo) });
      const hint =
        to === HUMAN
          ? `Tell the user to run \`ptygate attach ${held.id}\`. Your input is refused until they hand it back.`
          : `The agent with that --name claims it with action takeover on terminal ${held.id}.`;
      return { status: "done", ...stateOf(held), hint };
    });
  }

  /** Claims one that is offered to the caller, or takes back the caller's own offer. */
  takeover(call: Call, held: ManagedTerminal): Promise<Result> {
    const { client, tool } = call;
    const { terminals } = this;
    const assertClaimable = (): void => {
      held.holder.assertNotTaken(held.name);
      if (held.principal !== client.principal && held.holder.state.offeredTo !== client.principal)
        throw refused("It is no longer offered to you.", "See terminal_list.");
    };
    const claim = (): void => {
      assertClaimable();
      const event = { state: "taken_over", by: held.principal } as const;
      terminals.changeOwnership(held, { offeredTo: undefined, isDetached: false }, event, client);
    };
    const planner: Planner<ToolRequest | OpenRequest> = () => {
      const isOwn = held.principal === client.principal;
      assertClaimable();
      terminals.assertStrictEnough(client, held);
      if (!isOwn) terminals.assertRoom(client, held.name);
      // To take over a host or a device is to open it.
      const remote = isOwn ? undefined : held.remote;
      return {
        managed: held,
        cwd: remote ? "" : client.workspace,
        requests: [remote ? { kind: "open", tool, remote, shell: "", cwd: "", env: {} } : { kind: "tool", tool }],
        details: { action: "takeover" },
        wait: waitOf(call, {}, 0),
        isAlreadyApproved: remote && ((match) => terminals.approvedRemotes.covers(client, remote, match)),
        async act(_verdict, _wait, { basis }): Promise<Result> {
          if (remote) terminals.approvedRemotes.remember(client, remote, basis);
          await transferRemoteSession(held, client.principal, claim);
          terminals.use(client, held);
          return { status: "done", ...stateOf(held), cwd: client.mask(held.terminal.cwd) || undefined };
        },
      };
    };
    return this.pipeline.submit(client, planner);
  }

  #submit(
    call: Call,
    held: ManagedTerminal,
    args: { action: string; to?: string } & WaitArguments,
    act: (wait: WaitOptions) => Result | Promise<Result>,
  ): Promise<Result> {
    const planner = planTool(call, args, held, act);
    return this.pipeline.submit(call.client, () => {
      this.terminals.use(call.client, held);
      return planner();
    });
  }
}
