import type { ApprovalRequest } from "../../approval/approval-request.js";
import type { Grant } from "../../approval/grants.js";
import type { HeldAction } from "../../approval/held-action.js";
import type { ApprovedLoss } from "../../approval/loss/approved-loss.js";
import type { EnforcementStage, Placement } from "../../approval/placement.js";
import type { PolicyRequest, Remote } from "../../policy/request.js";
import type { Allowed, Match } from "../../policy/verdict.js";
import type { PathZones } from "../../sandbox/zones.js";
import type { WaitOptions } from "../../terminal/terminal-types.js";
import type { CreateMessageRequest, ElicitRequest, Progress } from "../../upstream/types.js";
import type { Client } from "../client.js";
import type { ExecutionProfile } from "../elevation/confiner.js";
import type { Result } from "../result.js";

/** How an upstream server reaches the client during a call. */
export interface ClientPeer {
  progress(progress: Progress): void;
  ask(question: CreateMessageRequest | ElicitRequest, signal: AbortSignal): Promise<object>;
}

export type CallWait = WaitOptions & { readonly peer?: ClientPeer };

/** One tool call, whatever the transport and toolset. */
export interface Call {
  readonly client: Client;
  /** Its name in the caller's toolset, which is what rules and limits on tools match. */
  readonly tool: string;
  readonly signal: AbortSignal;
  readonly peer?: ClientPeer;
}

export type OutcomeFields = Pick<Result, "status" | "terminal" | "exit_code"> & { readonly message?: string };

/** A held program continues or ends with the human's answer. This gives the caller the result that follows. */
export type ResultAfterAnswer = (caller: Client, wait: CallWait) => Promise<Result>;

/** The decision that authorizes an action. */
export interface DecisionBasis {
  /** The id of its audit record. */
  readonly call: string;
  readonly tool: string;
  /** The `ask` matches that a human has approved, just now or by a standing grant. */
  readonly approved: readonly Match[];
  readonly isGrant: boolean;
  readonly loss?: ApprovedLoss;
}

export interface ActContext {
  readonly basis: DecisionBasis;
  /** A plan that only reads records no outcome. Any other calls this once it has one. */
  recordOutcome(outcome: OutcomeFields): void;
}

/** The part of a `ManagedTerminal` that the pipeline uses. */
export interface PlanTerminal {
  readonly id: string;
  readonly name: string;
  readonly spec: { readonly remote?: Remote };
  readonly currentProfile: ExecutionProfile;
  readonly currentStages: readonly EnforcementStage[];
  readonly recording?: { marker(text: string): void };
}

/** What a call would do in the present state of its terminal. */
export interface Plan<R extends PolicyRequest> {
  readonly managed?: PlanTerminal;
  /** For a call to an upstream server: what confines that server, in place of a terminal's sandbox. */
  readonly upstream?: { stages: readonly EnforcementStage[]; zones?: PathZones; guarded?: string };
  readonly cwd: string;
  /** More than one where it cannot be known how typed text will be read. All must pass, and the first acts. */
  readonly requests: readonly [R, ...R[]];
  /** The call's other arguments, for the human and the record. */
  readonly details?: Readonly<Record<string, unknown>>;
  /** The call goes to an upstream server, which declares it read-only. */
  readonly onlyReads?: boolean;
  /** What is typed answers a password prompt. */
  readonly password?: boolean;
  /** Whether a human has approved this `ask` before, so that it is not asked again. */
  isAlreadyApproved?(match: Match): boolean;
  /** The agent's explanation, for the human who may be asked. */
  readonly justification?: string;
  /** Supplies an earlier approval instead of asking, or throws. It gets no action if no rule asks any more. */
  preApproval?(action: HeldAction | undefined): { readonly approval?: ApprovalRequest; readonly grant?: Grant };
  readonly wait: CallWait;
  /** Runs before a human is asked about `rules`. If it returns a promise, the plan is made and judged again after that. */
  prepare?(rules: readonly Match[]): Promise<void> | undefined;
  /** Where it will run once `rules` are approved, if not in its terminal as it is. `act` must run it there. */
  placementFor?(rules: readonly Match[]): Placement;
  act(verdict: Allowed<R>, wait: CallWait, context: ActContext): Promise<Result>;
}

/**
 * Throws if the call cannot be carried out. It runs again when an approval comes back, and nothing may be awaited
 * between it and `act`, so that what was judged is still true.
 */
export type Planner<R extends PolicyRequest> = () => Plan<R>;
