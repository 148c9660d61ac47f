import type { ApprovalRequest } from "../../approval/approval-request.js";
import type { HeldAction } from "../../approval/held-action.js";
import type { Placement } from "../../approval/placement.js";
import type { ExecRequest } from "../../policy/request.js";
import type { Match } from "../../policy/verdict.js";
import type { HeldExec } from "../../sandbox/supervisor/supervisor.js";
import type { Client } from "../client.js";
import type { ExecutionProfile } from "../elevation/confiner.js";
import type { HoldOptions } from "./command-holds.js";
import type { GatedCommand } from "./gated-command.js";
import type { ProcessOrigin } from "./lineage.js";

/** One program on its way through the exec gate. */
export interface GatedProgram {
  readonly exec: HeldExec;
  readonly request: ExecRequest;
  readonly profile: ExecutionProfile;
  readonly origin: ProcessOrigin;
  /** The process was interrupted or has exited, so it needs no answer. */
  isGone: boolean;
  approval?: ApprovalRequest;
  /** The digest of the git review that was approved with it. */
  approvedGitDigest?: string;
}

/** A program that the gate killed, for the next result to report. */
export interface ExecRefusal {
  readonly program: string;
  readonly why: string;
  readonly command: GatedCommand;
  readonly match?: Match;
  readonly approval?: ApprovalRequest;
}

export interface HoldContext extends Pick<HoldOptions, "resultAfterAnswer" | "mayShare"> {
  readonly placement: Placement;
  /** The command lines of the program's ancestors, nearest first. */
  readonly parents: readonly string[];
}

/** What differs between a terminal and an upstream server, as owners of the programs that an exec gate judges. */
export interface ExecOwner {
  /** The client whose policy judges. */
  readonly client: Client;
  readonly terminal?: HeldAction["terminal"];
  /** Set while a freeze must keep programs from starting. */
  readonly thawed?: Promise<void>;
  readonly activeCommand: GatedCommand;
  originOf(exec: HeldExec, profile: ExecutionProfile): ProcessOrigin;
  /** Whether this `ask` is waived although no human has approved it. */
  isExempt(match: Match, origin: ProcessOrigin): boolean;
  /** Rewrites a path or argument for the judge. Records and humans get the original. */
  judgedAs?(text: string): string;
  /** Called before a human may be asked. It may correct the program's `origin`. */
  prepareHold(program: GatedProgram, rules: readonly Match[]): HoldContext;
  onHold(approval: ApprovalRequest, command: GatedCommand): void;
  /** Has undo save what was edited while a program was held, before that program runs. */
  catchUp(): Promise<void> | undefined;
  onRefusal(refusal: ExecRefusal): void;
}
