import type { ApprovalRequest } from "../../approval/approval-request.js";
import type { HeldAction } from "../../approval/held-action.js";
import type { Placement } from "../../approval/placement.js";
import type { PackageSource } from "../../policy/facts.js";
import type { AccessRequest, ExecRequest } from "../../policy/request.js";
import type { Match } from "../../policy/verdict.js";
import type { HeldExec } from "../../sandbox/supervisor/supervisor.js";
import type { Client } from "../client.js";
import type { ExecutionProfile } from "../elevation/confiner.js";
import type { HoldOptions } from "./command-holds.js";
import type { GatedCommand } from "./gated-command.js";
import type { ProcessOrigin, SupervisedPid } from "./lineage.js";

/** A process that is held, at an exec or at the network gate. */
export interface SandboxedProcess {
  readonly exec: SupervisedPid;
  readonly profile: ExecutionProfile;
  readonly origin: ProcessOrigin;
}

/** One program on its way through the exec gate. */
export interface GatedProgram extends SandboxedProcess {
  readonly exec: HeldExec;
  readonly request: ExecRequest;
  /** The process was interrupted or has exited, so it needs no answer. */
  isGone: boolean;
  approval?: ApprovalRequest;
  /** The digest of the git review that was approved with it. */
  approvedGitDigest?: string;
}

/** A connection, or a use of a credential, on its way through the access gate. */
export interface GatedAccess extends SandboxedProcess {
  readonly request: AccessRequest;
  readonly cwd: string;
  packageSources?: readonly PackageSource[];
}

/** A program that the gate killed, or what it refused a running one, for the next result to report. */
export interface ExecRefusal {
  readonly pid: number;
  readonly program: string;
  /** Such as "connect to example.com:443". */
  readonly access?: string;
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

/** What differs between a terminal, an upstream server and a wrapped agent, as owners of the programs that an exec gate judges. */
export interface ExecOwner {
  /** The client whose policy judges. */
  readonly client: Client;
  readonly terminal?: HeldAction["terminal"];
  /** Set while a freeze must keep programs from starting. */
  readonly thawed?: Promise<void>;
  readonly activeCommand: GatedCommand;
  originOf(exec: SupervisedPid, profile: ExecutionProfile): ProcessOrigin;
  /** Whether this `ask` is waived although no human has approved it. */
  isExempt(match: Match, origin: ProcessOrigin): boolean;
  /** Whether a process runs a wrapped client, and not one of its commands. */
  isAgentItself?(origin: ProcessOrigin): boolean;
  /** Rewrites a path or argument for the judge. Records and humans get the original. */
  judgedAs?(text: string): string;
  /** The arguments to judge, where a program is not what its name says. */
  judgedArgv?(request: GatedProgram["request"]): readonly string[] | undefined;
  /** Called before a human may be asked. It may correct the program's `origin`. */
  prepareHold(held: SandboxedProcess, rules: readonly Match[]): HoldContext;
  onHold(approval: ApprovalRequest, command: GatedCommand): void;
  /** Has undo save what was edited while a program was held, before that program runs. */
  catchUp(): Promise<void> | undefined;
  /** Called when a program is allowed. It starts once the result has settled. */
  beforeStart?(program: GatedProgram): Promise<void> | undefined;
  /** Called while the process still waits. */
  onRefusal(refusal: ExecRefusal): void;
  /** Explains a failure to the agent, in its next result. */
  onNotice(sentence: string): void;
}
