import { advice, type Message, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import { isTokenSubject, localPrincipal, localUser, subjectOf } from "../../identity/principal.js";
import type { OpenRequest, ToolRequest } from "../../policy/request.js";
import type { WaitOptions } from "../../terminal/terminal-types.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { Call, Planner } from "../pipeline/plan.js";
import { planTool } from "../pipeline/tool-plan.js";
import { HUMAN } from "../registry/keyboard-owner.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import { transferRemoteSession } from "../registry/remote-sessions.js";
import { terminalLocationOf } from "../registry/terminal-listing.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import type { Result } from "../result.js";
import { type WaitArguments, waitOf } from "../wait-arguments.js";
import { readResultOf } from "./terminal-result.js";

const unchangedError = (why: string, next: Message): GateError =>
  new GateError("invalid", { what: "Nothing changed.", why, next });

const stateOf = (managed: ManagedTerminal): Omit<Result, "status"> => ({
  terminal: managed.id,
  name: managed.name,
  ...terminalLocationOf(managed),
  ...managed.keyboard.listing(),
});

/** The `terminal_control` actions that change who has a terminal: detach, attach, handoff and takeover. */
export class HandoffTools {
  constructor(
    private readonly terminals: TerminalRegistry,
    private readonly pipeline: Pipeline,
  ) {}

  detach(call: Call, managed: ManagedTerminal): Promise<Result> {
    return this.#submit(call, managed, { action: "detach" }, () => {
      this.terminals.changeOwnership(managed, { isDetached: true }, { state: "detached" });
      return {
        status: "done",
        ...stateOf(managed),
        hint: "It keeps running after you leave. Action attach takes it back.",
      };
    });
  }

  attach(
    call: Call,
    managed: ManagedTerminal,
    { peek, wait_ms = 0, max_bytes }: WaitArguments & { peek?: boolean },
  ): Promise<Result> {
    return this.#submit(call, managed, { action: "attach", wait_ms, max_bytes }, async (wait) => {
      this.terminals.changeOwnership(managed, { isDetached: false }, { state: "attached" });
      const missed = peek ? undefined : await readResultOf(managed, wait);
      return { status: "done", ...missed, ...stateOf(managed) };
    });
  }

  /** `to` is `human`, or the name that another agent of this user has. */
  handoff(call: Call, managed: ManagedTerminal, to: string): Promise<Result> {
    const user = call.client.account ? subjectOf(managed.principal) : localUser();
    const offeredTo = to === HUMAN || to.startsWith(`${user}:`) ? to : localPrincipal(to, user);
    return this.#submit(call, managed, { action: "handoff", to }, () => {
      managed.keyboard.assertNotTaken();
      if (managed.terminal.state === "exited") throw unchangedError("The terminal has ended.", "Open another.");
      if (to !== HUMAN && isTokenSubject(user))
        throw unchangedError("Other tokens' agents are kept apart.", "Hand it to `human`.");
      if (offeredTo === managed.principal)
        throw unchangedError("That agent is you.", advice`To leave it for a later chat, use ${NAME.detach}.`);
      this.terminals.changeOwnership(managed, { offeredTo }, { state: "offered", to: call.client.mask(offeredTo) });
      const hint =
        to === HUMAN
          ? `Tell the user to run \`ptygate attach ${managed.id}\`. Your input is refused until they hand it back.`
          : advice`The agent with that --name claims it with ${NAME.takeover} on terminal ${managed.id}.`;
      return { status: "done", ...stateOf(managed), hint };
    });
  }

  /** Claims a terminal that is offered to the caller, or takes back the caller's own offer. */
  takeover(call: Call, managed: ManagedTerminal): Promise<Result> {
    const { client, tool } = call;
    const { terminals } = this;
    const assertClaimable = (): void => {
      managed.keyboard.assertNotTaken();
      if (managed.principal !== client.principal && managed.keyboard.state.offeredTo !== client.principal)
        throw unchangedError("It is no longer offered to you.", advice`See ${NAME.list}.`);
    };
    const claim = (): void => {
      assertClaimable();
      const event = { state: "taken_over", by: managed.principal } as const;
      terminals.changeOwnership(managed, { offeredTo: undefined, isDetached: false }, event, client);
    };
    const planner: Planner<ToolRequest | OpenRequest> = () => {
      const isOwn = managed.principal === client.principal;
      assertClaimable();
      terminals.assertStrictEnough(client, managed);
      if (!isOwn) terminals.assertRoom(client, managed.name);
      // Taking over a remote terminal is judged like opening one to that host or device.
      const remote = isOwn ? undefined : managed.spec.remote;
      return {
        managed,
        cwd: remote ? "" : client.workspace,
        requests: [remote ? { kind: "open", tool, remote, shell: "", cwd: "", env: {} } : { kind: "tool", tool }],
        details: { action: "takeover" },
        wait: waitOf(call, {}, 0),
        isAlreadyApproved: remote && ((match) => terminals.approvedRemotes.covers(client, remote, match)),
        async act(_verdict, _wait, { basis }): Promise<Result> {
          if (remote) terminals.approvedRemotes.remember(client, remote, basis);
          await transferRemoteSession(managed, client.principal, claim);
          terminals.use(client, managed);
          return { status: "done", ...stateOf(managed), cwd: client.mask(managed.terminal.cwd) || undefined };
        },
      };
    };
    return this.pipeline.submit(client, planner);
  }

  #submit(
    call: Call,
    managed: ManagedTerminal,
    args: { action: string; to?: string } & WaitArguments,
    act: (wait: WaitOptions) => Result | Promise<Result>,
  ): Promise<Result> {
    const planner = planTool(call, args, managed, act);
    return this.pipeline.submit(call.client, () => {
      this.terminals.use(call.client, managed);
      return planner();
    });
  }
}
