import type { ApprovalAnswer, Human } from "../../approval/approval.js";
import type { ApprovalView } from "../../approval/display/approval-view.js";
import type { Grant } from "../../approval/grants.js";
import { assertMay, may, type Person, type RightName } from "../../identity/roles.js";
import type { FreezeState } from "../freezer.js";
import type { OperatorApi, WaitingRequest } from "./operator-api.js";
import type { OperatorTerminals } from "./operator-terminals.js";

export interface OperatorApprovalView extends ApprovalView {
  /** Why this person's approval would not count. */
  readonly cannot_approve?: string;
}

/** The desk as one person has it. What they may not see is not there, and what they may not do is refused. */
export class AuthorizedOperatorApi {
  readonly terminals: OperatorTerminals;
  readonly #human: Human;

  constructor(
    private readonly desk: OperatorApi,
    readonly person: Person,
    via: Human["via"],
  ) {
    this.#human = { by: person.name, via };
    this.terminals = desk.terminals.authorize(person);
  }

  pendingIds(): string[] {
    return this.#waiting().map(({ approval }) => approval.id);
  }

  async view(id: string): Promise<OperatorApprovalView> {
    const waiting = this.#find(id, "see");
    const cannot_approve = this.desk.objectionTo(this.person, waiting)?.message;
    return { ...(await this.desk.view(id)), cannot_approve };
  }

  /** As `Desk.nextView`. */
  async nextView(id: string, serial: number, signal: AbortSignal): Promise<OperatorApprovalView | undefined> {
    const waiting = this.#find(id, "see");
    const view = await this.desk.nextView(id, serial, signal);
    return view && { ...view, cannot_approve: this.desk.objectionTo(this.person, waiting)?.message };
  }

  hasOpenDialog(id: string): boolean {
    return this.#waiting().some(({ approval }) => approval.id === id && approval.hasOpenDialog);
  }

  /** This person has `view` before them, and may answer later without saying which they saw. */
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
  async answer(id: string, answer: Omit<ApprovalAnswer, keyof Human>, seen?: number): Promise<Grant | undefined> {
    if (answer.decision === "deny") this.#find(id, "stop", true);
    else if (this.#approvable(id).approval.loss.isNeeded) {
      await this.desk.acceptLoss(this.#approvable(id), this.#human.by, seen);
      // The policy may have changed during the count.
      this.#approvable(id);
    }
    return this.desk.answer(id, { ...answer, ...this.#human });
  }

  supplySecret(id: string, value: string): Promise<void> {
    this.#find(id, "supply");
    return this.desk.supplySecret(id, value, this.#human);
  }

  standingGrants(): Grant[] {
    return this.desk.standingGrants().filter(({ principal }) => may(this.person, "see", principal));
  }

  revoke(id: string): Grant {
    const grant = this.desk.grant(id, ({ principal }) => may(this.person, "see", principal));
    assertMay(this.person, "stop", grant.principal);
    return this.desk.revoke(id, this.#human.by);
  }

  get frozen(): FreezeState | undefined {
    return this.desk.freezer.frozen;
  }

  freeze(note?: string): Promise<FreezeState> {
    assertMay(this.person, "administer");
    return this.desk.freezer.freeze(this.#human, note);
  }

  /** Returns what it ended. */
  thaw(): Promise<FreezeState | undefined> {
    assertMay(this.person, "administer");
    return this.desk.freezer.thaw(this.#human);
  }

  #waiting(): WaitingRequest[] {
    return this.desk.waiting().filter(({ approval }) => may(this.person, "see", approval.action.principal));
  }

  #approvable(id: string): WaitingRequest {
    const waiting = this.#find(id, "see");
    const objection = this.desk.objectionTo(this.person, waiting);
    if (objection) throw objection;
    return waiting;
  }

  #find(id: string, right: RightName, orApproved = false): WaitingRequest {
    const waiting = this.desk.request(id, (principal) => may(this.person, "see", principal), orApproved);
    assertMay(this.person, right, waiting.approval.action.principal);
    return waiting;
  }
}
