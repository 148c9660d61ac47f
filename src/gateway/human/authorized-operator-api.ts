import type { AnswerSource, ApprovalAnswer } from "../../approval/approval-request.js";
import type { ApprovalView } from "../../approval/display/approval-view.js";
import type { Grant } from "../../approval/grants.js";
import { GateError } from "../../common/errors.js";
import { printable } from "../../common/text/printable.js";
import { assertMay, may, type Person, type RightName } from "../../identity/roles.js";
import type { FreezeState } from "../freezer.js";
import { type OperatorApi, viewOf, type WaitingRequest } from "./operator-api.js";
import { OperatorTerminals } from "./operator-terminals.js";

export interface OperatorApprovalView extends ApprovalView {
  /** Why this person's approval would not count. */
  readonly cannot_approve?: string;
}

/** `OperatorApi` for one person: it hides what they may not see, and refuses what they may not do. */
export class AuthorizedOperatorApi {
  readonly terminals: OperatorTerminals;
  readonly #human: AnswerSource;

  constructor(
    private readonly api: OperatorApi,
    readonly person: Person,
    via: AnswerSource["via"],
  ) {
    this.#human = { by: person.name, via };
    this.terminals = new OperatorTerminals(api.terminals, api.wrapped, api.pipeline, person);
  }

  pendingIds(): string[] {
    return this.#waiting().map(({ approval }) => approval.id);
  }

  async view(id: string): Promise<OperatorApprovalView> {
    const waiting = this.#find(id, "see");
    const cannot_approve = this.api.objectionTo(this.person, waiting)?.message;
    return { ...(await viewOf(waiting)), cannot_approve };
  }

  /** Resolves once the request's loss differs from that of `serial`, or to undefined once the wait or the request ends. */
  async nextView(id: string, serial: number, signal: AbortSignal): Promise<OperatorApprovalView | undefined> {
    const waiting = this.#find(id, "see");
    const { approval, asker } = waiting;
    const ended = new AbortController();
    void approval.settled(signal).then(() => ended.abort());
    const count = await asker.runAsUser(() => approval.loss.nextChange(serial, ended.signal)).catch(() => undefined);
    if (!count || ended.signal.aborted) return undefined;
    const view = await viewOf(waiting, count);
    return { ...view, cannot_approve: this.api.objectionTo(this.person, waiting)?.message };
  }

  hasOpenDialog(id: string): boolean {
    return this.#waiting().some(({ approval }) => approval.id === id && approval.hasOpenDialog);
  }

  /** Notes that this person has been shown `view`, so that they can answer later without giving its `loss_serial`. */
  noteListed({ id, loss_serial }: ApprovalView): void {
    const { approval } = this.#waiting().find((waiting) => waiting.approval.id === id) ?? {};
    if (loss_serial !== undefined) approval?.loss.noteListed(this.#human.by, loss_serial);
  }

  async views(): Promise<OperatorApprovalView[]> {
    const views = await Promise.all(this.pendingIds().map((id) => this.view(id)));
    for (const view of views) this.noteListed(view);
    return views;
  }

  /**
   * `seen` is the `loss_serial` of what the person was shown. Whether the request still waits afterwards, for the rest of
   * its quorum, shows in `pendingIds`.
   */
  async answer(
    id: string,
    answer: Omit<ApprovalAnswer, keyof AnswerSource>,
    seen?: number,
  ): Promise<Grant | undefined> {
    if (answer.decision === "deny") this.#find(id, "stop", true);
    else if (this.#approvable(id).approval.loss.isNeeded) {
      await this.#acceptLoss(this.#approvable(id), seen);
      // The policy may have changed during the count.
      this.#approvable(id);
    }
    return this.api.answer(id, { ...answer, ...this.#human });
  }

  supplySecret(id: string, value: string): Promise<void> {
    this.#find(id, "supply");
    return this.api.supplySecret(id, value, this.#human);
  }

  standingGrants(): Grant[] {
    return this.api.standingGrants().filter(({ principal }) => may(this.person, "see", principal));
  }

  revoke(id: string): Grant {
    const grant = this.api.grant(id, ({ principal }) => may(this.person, "see", principal));
    assertMay(this.person, "stop", grant.principal);
    return this.api.revoke(id, this.#human.by);
  }

  get frozen(): FreezeState | undefined {
    return this.api.freezer.frozen;
  }

  freeze(note?: string): Promise<FreezeState> {
    assertMay(this.person, "administer");
    return this.api.freezer.freeze(this.#human, note);
  }

  /** Returns the freeze that it ended. */
  thaw(): Promise<FreezeState | undefined> {
    assertMay(this.person, "administer");
    return this.api.freezer.thaw(this.#human);
  }

  /** Throws if more work is at stake than this person was shown. The request then stays pending. */
  async #acceptLoss({ approval, asker }: WaitingRequest, serial: number | undefined): Promise<void> {
    const growth = await asker.runAsUser(() => approval.loss.accept(this.#human.by, serial));
    if (growth === undefined || approval.state !== "pending") return;
    throw new GateError("stale", {
      what: `Request ${approval.id} is not approved, since more work is at stake than you were shown.`,
      why: printable(growth),
      next: "If that may go too, approve it again.",
    });
  }

  #waiting(): WaitingRequest[] {
    return this.api.waiting().filter(({ approval }) => may(this.person, "see", approval.action.principal));
  }

  #approvable(id: string): WaitingRequest {
    const waiting = this.#find(id, "see");
    const objection = this.api.objectionTo(this.person, waiting);
    if (objection) throw objection;
    return waiting;
  }

  #find(id: string, right: RightName, orApproved = false): WaitingRequest {
    const waiting = this.api.request(id, (principal) => may(this.person, "see", principal), orApproved);
    assertMay(this.person, right, waiting.approval.action.principal);
    return waiting;
  }
}
