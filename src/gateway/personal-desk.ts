import type { Answer } from "../approval/approval.js";
import type { Grant } from "../approval/grants.js";
import type { ApprovalView } from "../approval/view.js";
import { assertMay, may, type Person, type RightName } from "../identity/roles.js";
import type { Desk, WaitingRequest } from "./desk.js";
import type { Frozen } from "./freezer.js";
import type { HumanTerminals } from "./human-terminals.js";
import type { Human } from "./viewer.js";

export interface PersonalView extends ApprovalView {
  /** Why this person's approval would not count. */
  readonly cannot_approve?: string;
}

/** The desk as one person has it. What they may not see is not there, and what they may not do is refused. */
export class PersonalDesk {
  readonly terminals: HumanTerminals;
  readonly #human: Human;

  constructor(
    private readonly desk: Desk,
    readonly person: Person,
    via: Human["via"],
  ) {
    this.#human = { by: person.name, via };
    this.terminals = desk.terminals.as(person);
  }

  pendingIds(): string[] {
    return this.#waiting().map(({ approval }) => approval.id);
  }

  async view(id: string): Promise<PersonalView> {
    const waiting = this.#find(id, "see");
    const cannot_approve = this.desk.objectionTo(this.person, waiting)?.message;
    return { ...(await this.desk.view(id)), cannot_approve };
  }

  views(): Promise<PersonalView[]> {
    return Promise.all(this.pendingIds().map((id) => this.view(id)));
  }

  /** Whether a request still waits afterwards, for the rest of its quorum, shows in `pendingIds`. */
  answer(id: string, answer: Omit<Answer, keyof Human>): Grant | undefined {
    const waiting = this.#find(id, answer.decision === "deny" ? "stop" : "see");
    const objection = answer.decision === "approve" && this.desk.objectionTo(this.person, waiting);
    if (objection) throw objection;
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

  get frozen(): Frozen | undefined {
    return this.desk.freezer.frozen;
  }

  freeze(note?: string): Promise<Frozen> {
    assertMay(this.person, "administer");
    return this.desk.freezer.freeze(this.#human, note);
  }

  /** Returns what it ended. */
  thaw(): Promise<Frozen | undefined> {
    assertMay(this.person, "administer");
    return this.desk.freezer.thaw(this.#human);
  }

  #waiting(): WaitingRequest[] {
    return this.desk.waiting().filter(({ approval }) => may(this.person, "see", approval.action.principal));
  }

  #find(id: string, right: RightName): WaitingRequest {
    const waiting = this.desk.request(id, (principal) => may(this.person, "see", principal));
    assertMay(this.person, right, waiting.approval.action.principal);
    return waiting;
  }
}
