import { EventEmitter, once } from "node:events";
import { newId } from "../common/ids.js";
import { bindingDigest, type HeldAction } from "./held-action.js";
import { LossHistory } from "./loss/loss-history.js";
import type { UndoIndex } from "./loss/undo-index.js";

export const APPROVAL_SCOPES = ["once", "terminal", "project", "always"] as const;
export type ApprovalScope = (typeof APPROVAL_SCOPES)[number];

export interface ApprovalAnswer {
  readonly decision: "approve" | "deny";
  readonly by: string;
  readonly via: "cli" | "console" | "desktop" | "client";
  /** Without one, the request's default applies. */
  readonly scope?: ApprovalScope;
  readonly note?: string;
}

/** A person, and the interface that they act through. */
export type AnswerSource = Pick<ApprovalAnswer, "by" | "via">;

/** `pending` and `approved` are open. The others are final. */
export type ApprovalState = "pending" | "approved" | "used" | "denied" | "expired" | "withdrawn";

/** The server-side record of one request to a human. Only the queue changes its state. */
export class ApprovalRequest {
  readonly id: string = newId("req");
  readonly createdAt: number = Date.now();
  readonly binding: string;
  state: ApprovalState = "pending";
  expiresAt: number;
  answer: ApprovalAnswer | undefined;
  /** The approvals so far, each by a different person, while they are fewer than the quorum. */
  endorsements: readonly ApprovalAnswer[] = [];
  /** The standing grant that was created with the approval. */
  grantId: string | undefined;
  /** The client shows a dialog for it that ptygate cannot close. */
  hasOpenDialog = false;
  readonly loss: LossHistory;
  /** Written by the agent, and not verified. */
  justification: string | undefined;
  readonly #events = new EventEmitter().setMaxListeners(0);

  constructor(
    readonly action: HeldAction,
    readonly lifetimeMs: number,
    readonly quorum: number,
    undo?: UndoIndex,
  ) {
    this.binding = bindingDigest(action);
    this.expiresAt = this.createdAt + lifetimeMs;
    this.loss = new LossHistory(action.rules, undo);
  }

  moveTo(state: ApprovalState): void {
    this.state = state;
    this.#events.emit("settled");
  }

  /** Resolves when it is no longer pending, or when `signal` aborts. */
  async settled(signal?: AbortSignal): Promise<void> {
    if (this.state === "pending") await once(this.#events, "settled", { signal }).catch(() => undefined);
  }
}
