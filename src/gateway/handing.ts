import { GateError } from "../common/errors.js";
import { isRemote, localPrincipal, localUser, subjectOf } from "../identity/principal.js";
import type { OpenRequest, ToolRequest } from "../policy/request.js";
import type { Wait } from "../terminal/terminal.js";
import { movingFarSession } from "./far-sessions.js";
import { type HeldTerminal, whereaboutsOf } from "./held-terminal.js";
import { HUMAN } from "./holder.js";
import type { Pipeline } from "./pipeline.js";
import type { Call, Planner } from "./plan.js";
import type { Result } from "./result.js";
import { resultOf } from "./terminal-result.js";
import type { Terminals } from "./terminals.js";
import { planTool } from "./tool-plan.js";
import { type WaitArguments, waitOf } from "./waits.js";

const refused = (why: string, next: string): GateError =>
  new GateError("invalid", { what: "Nothing changed.", why, next });

const stateOf = (held: HeldTerminal): Omit<Result, "status"> => ({
  terminal: held.id,
  name: held.name,
  ...whereaboutsOf(held),
  ...held.holder.listing(),
});

/** What an agent does about who holds a terminal. */
export class Handing {
  constructor(
    private readonly terminals: Terminals,
    private readonly pipeline: Pipeline,
  ) {}

  detach(call: Call, held: HeldTerminal): Promise<Result> {
    return this.#submit(call, held, { action: "detach" }, () => {
      this.terminals.changeHolder(held, { isDetached: true }, { state: "detached" });
      return { status: "done", ...stateOf(held), hint: "It goes on after you leave. Action attach takes it back." };
    });
  }

  attach(
    call: Call,
    held: HeldTerminal,
    { peek, wait_ms = 0, max_bytes }: WaitArguments & { peek?: boolean },
  ): Promise<Result> {
    return this.#submit(call, held, { action: "attach", wait_ms, max_bytes }, async (wait) => {
      this.terminals.changeHolder(held, { isDetached: false }, { state: "attached" });
      const missed = peek
        ? undefined
        : await resultOf(held, wait, "reads", (until) => held.terminal.read({ view: "new" }, until));
      return { status: "done", ...missed, ...stateOf(held) };
    });
  }

  /** `to` is `human`, or the name that another agent of this user has. */
  handoff(call: Call, held: HeldTerminal, to: string): Promise<Result> {
    const user = call.client.account ? subjectOf(held.principal) : localUser();
    const offeredTo = to === HUMAN || to.startsWith(`${user}:`) ? to : localPrincipal(to, user);
    return this.#submit(call, held, { action: "handoff", to }, () => {
      held.holder.assertNotHumans(held.name);
      if (held.terminal.state === "exited") throw refused("The terminal has ended.", "Open another.");
      if (to !== HUMAN && isRemote(user)) throw refused("Other tokens' agents are kept apart.", "Hand it to `human`.");
      if (offeredTo === held.principal)
        throw refused("That agent is you.", "To leave it for a later chat, use action detach.");
      this.terminals.changeHolder(held, { offeredTo }, { state: "offered", to: call.client.mask(offeredTo) });
      const hint =
        to === HUMAN
          ? `Tell the user to run \`ptygate attach ${held.id}\`. Your input is refused until they hand it back.`
          : `The agent with that --name claims it with action takeover on terminal ${held.id}.`;
      return { status: "done", ...stateOf(held), hint };
    });
  }

  /** Claims one that is offered to the caller, or takes back the caller's own offer. */
  takeover(call: Call, held: HeldTerminal): Promise<Result> {
    const { client, tool } = call;
    const { terminals } = this;
    const assertClaimable = (): void => {
      held.holder.assertNotHumans(held.name);
      if (held.principal !== client.principal && held.holder.state.offeredTo !== client.principal)
        throw refused("It is no longer offered to you.", "See terminal_list.");
    };
    const claim = (): void => {
      assertClaimable();
      const event = { state: "taken_over", by: held.principal } as const;
      terminals.changeHolder(held, { offeredTo: undefined, isDetached: false }, event, client);
    };
    const planner: Planner<ToolRequest | OpenRequest> = () => {
      const isOwn = held.principal === client.principal;
      assertClaimable();
      terminals.assertStrictEnough(client, held);
      if (!isOwn) terminals.assertRoom(client, held.name);
      // To take over a host or a device is to open it.
      const remote = isOwn ? undefined : held.remote;
      return {
        held,
        cwd: remote ? "" : client.workspace,
        requests: [remote ? { kind: "open", tool, remote, shell: "", cwd: "", env: {} } : { kind: "tool", tool }],
        details: { action: "takeover" },
        wait: waitOf(call, {}, 0),
        isAnswered: remote && ((match) => terminals.knownRemotes.covers(client, remote, match)),
        async act(_verdict, _wait, { basis }): Promise<Result> {
          if (remote) terminals.knownRemotes.note(client, remote, basis);
          await movingFarSession(held, client.principal, claim);
          terminals.use(client, held);
          return { status: "done", ...stateOf(held), cwd: client.mask(held.terminal.cwd) || undefined };
        },
      };
    };
    return this.pipeline.submit(client, planner);
  }

  #submit(
    call: Call,
    held: HeldTerminal,
    args: { action: string; to?: string } & WaitArguments,
    act: (wait: Wait) => Result | Promise<Result>,
  ): Promise<Result> {
    const planner = planTool(call, args, held, act);
    return this.pipeline.submit(call.client, () => {
      this.terminals.use(call.client, held);
      return planner();
    });
  }
}
