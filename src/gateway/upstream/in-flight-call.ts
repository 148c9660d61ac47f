import type { ApprovalRequest } from "../../approval/approval-request.js";
import { joinSentences } from "../../common/text/format.js";
import type { UpstreamReply } from "../../upstream/types.js";
import { GatedCommand } from "../exec/gated-command.js";
import type { CallWait, ClientPeer, DecisionBasis } from "../pipeline/plan.js";
import { heldResult, RELAYED, type Result } from "../result.js";
import type { ChangeFields } from "../undo/active-command.js";

export const nowNs = (): bigint => BigInt(Date.now()) * 1_000_000n;

/** A call that a server is working on. It outlasts the agent's own call if a program that it starts is held. */
export class InFlightCall {
  readonly stop = new AbortController();
  readonly command: GatedCommand;
  /** The client that is waiting for it, if any. */
  peer: ClientPeer | undefined;
  /** Describes the first program that the exec gate killed during the call, or the first failed connection. */
  notice: string | undefined;
  /** Set once its programs had to wait for `limits.execs_per_minute`. */
  slowdown: string | undefined;
  changed: ChangeFields = {};
  readonly holds = new Set<ApprovalRequest>();
  readonly #result: Promise<Result>;
  #onHold: (() => void) | undefined;

  constructor(
    basis: DecisionBasis,
    private readonly mask: (text: string) => string,
    send: (call: InFlightCall) => Promise<UpstreamReply>,
  ) {
    this.command = new GatedCommand(basis.tool, basis, nowNs()).approve(basis);
    // A server's own error is its reply, not a failure of the gateway for a toolset to reword.
    this.#result = send(this).then(
      (reply): Result => ({
        status: "done",
        ...this.changed,
        warning: joinSentences(this.notice, this.slowdown, this.changed.warning),
        [RELAYED]: reply,
      }),
    );
  }

  hold(approval: ApprovalRequest): void {
    this.holds.add(approval);
    this.#onHold?.();
  }

  /** Waits until the call ends, or needs a human. */
  async waitForResult({ signal, peer }: CallWait): Promise<Result> {
    const cancel = (): void => this.stop.abort("The client cancelled it.");
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);
    this.peer = peer;
    const held = new Promise<Result>((resolve) => {
      this.#onHold = () => {
        const approval = [...this.holds].find(({ state }) => state === "pending");
        if (approval) resolve(heldResult(approval, this.mask));
      };
      this.#onHold();
    });
    try {
      return await Promise.race([this.#result, held]);
    } finally {
      signal?.removeEventListener("abort", cancel);
      this.peer = undefined;
    }
  }
}
