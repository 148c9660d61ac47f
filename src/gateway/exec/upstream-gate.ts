import type { ApprovalRequest } from "../../approval/approval-request.js";
import type { Placement } from "../../approval/placement.js";
import { processStatus } from "../../common/process/procfs.js";
import { joinSentences } from "../../common/text/format.js";
import type { Match } from "../../policy/verdict.js";
import type { ExecHandler, HeldExec } from "../../sandbox/supervisor/supervisor.js";
import type { UpstreamServer } from "../../upstream/upstream-server.js";
import { serverWriter } from "../autorun/server-writer.js";
import type { Client } from "../client.js";
import type { Confiner } from "../elevation/confiner.js";
import type { Egress } from "../network/egress.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { DecisionBasis } from "../pipeline/plan.js";
import type { WorkspaceChanges } from "../undo/workspace-changes.js";
import { type InFlightCall, nowNs } from "../upstream/in-flight-call.js";
import type { ServerLaunch } from "../upstream/server-launch.js";
import { ExecGate } from "./exec-gate.js";
import type { ExecOwner, ExecRefusal, HoldContext, SandboxedProcess } from "./exec-owner.js";
import { GatedCommand } from "./gated-command.js";
import type { ProcessOrigin, SupervisedPid } from "./lineage.js";

interface GatedUpstream {
  readonly client: Client;
  readonly calls: ReadonlySet<InFlightCall>;
  readonly placement: Placement;
  readonly server: UpstreamServer;
  readonly changes: WorkspaceChanges | undefined;
}

/**
 * A stdio server's side of the exec gate, so that a shell behind a tool is no way around the rules. With several calls
 * in flight it cannot be known which one started a program, so it is attributed to the latest.
 */
export class UpstreamGate implements ExecOwner {
  readonly handler: ExecHandler;
  readonly judgedAs: ExecOwner["judgedAs"];
  /** The last thing that was refused outside any call, which may be why the server did not start. */
  idleNotice: string | undefined;
  readonly #gate: ExecGate;
  /** Owns the programs that start while no call is in flight. */
  readonly #idle: GatedCommand;

  constructor(
    private readonly upstream: GatedUpstream,
    { pipeline, confiner, egress }: { pipeline: Pipeline; confiner: Confiner; egress: Egress },
    private readonly launch: ServerLaunch,
    start: Pick<DecisionBasis, "call" | "tool">,
    /** False for good once this process has started, also while its replacement starts. */
    private readonly isStarting: () => boolean,
  ) {
    const { isolation, profile } = launch;
    this.#idle = new GatedCommand(start.tool, start, nowNs());
    this.#gate = new ExecGate(this, pipeline, confiner, egress);
    // Without mounts, the server's scratch has a path among ptygate's own files, which no program may name.
    this.judgedAs = isolation && ((text) => text.replaceAll(isolation.scratch, "/tmp"));
    const handler = this.#gate.handlerFor(profile);
    const decide = (exec: HeldExec): void => {
      handler.decide(exec);
      const call = this.#callOf(this.activeCommand);
      if (call) call.slowdown ??= this.#gate.throttle.takeWarning();
    };
    const noteRoot = (root: number): void => {
      handler.noteRoot?.(root);
      const { client, changes } = upstream;
      if ((profile.confinement?.zones.accessAt(client.workspace) ?? "write") !== "write") return;
      changes?.writers.add(serverWriter(root, start, upstream, () => this.#gate.git.sandboxes));
    };
    this.handler = { ...handler, decide, noteRoot };
  }

  /** Throws if a protected path cannot be protected again. */
  beginCall({ command }: InFlightCall): void {
    // A job may outlive its call. As in a terminal, files that are older than that call are not its own.
    this.#idle.sinceNs = command.sinceNs;
    this.#gate.git.repair();
  }

  get client(): Client {
    return this.upstream.client;
  }

  get activeCommand(): GatedCommand {
    return [...this.upstream.calls].at(-1)?.command ?? this.#idle;
  }

  /** A server's processes are not tracked, so none inherits a verdict or a grant. */
  originOf({ pid }: SupervisedPid): ProcessOrigin {
    return { command: this.activeCommand, process: { startTicks: 0 }, parentPid: processStatus(pid)?.parent ?? 0 };
  }

  /** A human chose the server, and with it whatever it needs to start, unless the agent could have planted that. */
  isExempt({ id }: Match): boolean {
    const { isolation, warning } = this.launch;
    return id === "judge.not-allowed" || (this.isStarting() && isolation !== undefined && !warning);
  }

  /** Programs that are held at the same time may come from different calls, so each gets its own request. */
  prepareHold({ origin }: SandboxedProcess): HoldContext {
    const call = this.#callOf(origin.command);
    const resultAfterAnswer: HoldContext["resultAfterAnswer"] = call && ((_caller, wait) => call.waitForResult(wait));
    return { placement: this.upstream.placement, parents: [], resultAfterAnswer, mayShare: false };
  }

  onHold(approval: ApprovalRequest, command: GatedCommand): void {
    void this.upstream.server.awaitingHuman(approval.settled());
    this.#callOf(command)?.hold(approval);
  }

  catchUp(): Promise<void> | undefined {
    return this.upstream.changes?.catchUp();
  }

  onRefusal({ program, access, why, command, match }: ExecRefusal): void {
    const rule = match && `Rule ${match.id}: ${match.reason}`;
    const what = access ? `did not let the server ${access}` : `blocked \`${program}\`, which the server started`;
    this.#explain(command, joinSentences(`ptygate ${what}.`, why, rule, access && match?.hint));
  }

  onNotice(sentence: string): void {
    this.#explain(this.activeCommand, sentence);
  }

  #explain(command: GatedCommand, text: string | undefined): void {
    const call = this.#callOf(command);
    if (call) call.notice ??= text;
    else this.idleNotice = text;
  }

  #callOf(command: GatedCommand): InFlightCall | undefined {
    return [...this.upstream.calls].find((call) => call.command === command);
  }
}
