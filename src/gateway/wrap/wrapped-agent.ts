import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../common/errors.js";
import { newId } from "../../common/ids.js";
import { isStillRunning, type ProcessStatus, processStatus } from "../../common/process/procfs.js";
import { ellipsize, joinSentences } from "../../common/text/format.js";
import { statsOf } from "../../sandbox/disk.js";
import { type ExecHandler, type HeldExec, Supervisor } from "../../sandbox/supervisor/supervisor.js";
import { shellTextOf } from "../../shell/shell-text.js";
import { ProcessTree } from "../../terminal/backends/pty/process-tree.js";
import type { Client } from "../client.js";
import { stagesOf } from "../enforcement.js";
import { supervisorChainOf } from "../exec/lineage.js";
import type { OperatorListing } from "../human/viewer.js";
import type { ActContext } from "../pipeline/plan.js";
import { hasUndo } from "../undo/change-trackers.js";
import { AgentGate, type GatedAgent, type GateParts } from "./agent-gate.js";
import type { AgentLaunch } from "./agent-launch.js";
import type { WrapEvent, WrapRequest, WrapStart } from "./protocol.js";

const MAX_COMMAND_CHARS = 2000;
const MAX_NOTICES = 100;
const MAX_EXIT_MS = 5000;
const EXIT_POLL_MS = 10;

const UNDO_OFF =
  "Undo is off, so the agent's changes are not recorded, and a new git hook or the like is not held back.";

/** One run of `ptygate wrap`. Its caller starts the supervisor, and the daemon judges all that runs under it. */
export class WrappedAgent implements GatedAgent {
  readonly id: string = newId("term");
  readonly name: string;
  readonly command: string;
  /** Set once the agent is about to start. */
  supervisorProcess: ProcessStatus | undefined;
  hasEnded = false;
  readonly #gate: AgentGate;
  readonly #createdAt = new Date().toISOString();
  readonly #told = new Set<string>();
  readonly #tree = new ProcessTree(`PTYGATE_TERMINAL=${this.id}`);
  #supervisor: Supervisor | undefined;
  #ending: Promise<void> | undefined;

  constructor(
    readonly client: Client,
    private readonly request: WrapRequest,
    readonly launch: AgentLaunch,
    private readonly parts: GateParts & { onChange(): void },
    private readonly context: ActContext,
    readonly send: (event: WrapEvent) => void,
  ) {
    this.name = basename(request.argv[0] ?? "");
    this.command = shellTextOf(request.argv);
    this.#gate = new AgentGate(this, parts, context.basis);
  }

  get root(): number | undefined {
    return this.#supervisor?.root;
  }

  async prepare(runFolder: string): Promise<WrapStart> {
    const { id, client, request } = this;
    const { program, profile, notices } = this.launch;
    const { confinement } = profile;
    const { handler, changes } = this.#gate;
    // Only while its first program is held is the agent sure to be there to look at.
    const decide = (exec: HeldExec): void =>
      this.supervisorProcess || this.#admit(exec.root) ? handler.decide(exec) : exec.answer(false);
    const gate: ExecHandler = { ...handler, noteRoot: undefined, decide };
    const env = { ...program.env, PWD: program.cwd, PTYGATE_TERMINAL: id };
    const job = request.isForeground ? "foreground" : "background";
    // What others have changed is saved first, so that it is not taken for the agent's work.
    const saving = changes.catchUp();
    this.#supervisor = await Supervisor.prepare({ ...program, env }, runFolder, { gate, confinement, job });
    await saving;
    if (this.#ending) this.#supervisor.close();
    for (const notice of [...confinement.gaps, ...notices, hasUndo(client) ? changes.problem : UNDO_OFF])
      if (notice) this.tellHuman(notice);
    return { id, supervisor: this.#supervisor.program, isTerminalPrivate: confinement.sandbox.kind === "bubblewrap" };
  }

  tellProcess(pid: number, text: string): void {
    this.#supervisor?.printAs(pid, text);
  }

  tellHuman(text: string): void {
    if (this.#told.has(text) || this.#told.size >= MAX_NOTICES) return;
    this.#told.add(text);
    this.send({ kind: "notice", text: this.client.mask(text) });
  }

  /** Its supervisor then ends all its processes. Resolves once their changes are recorded. */
  end(cause: string, exitCode?: number): Promise<void> {
    this.#ending ??= this.client.runAsUser(() => this.#end(cause, exitCode));
    return this.#ending;
  }

  listing(): OperatorListing {
    const { id, name, client, launch, root } = this;
    return {
      terminal: id,
      name,
      kind: "local",
      backend: "wrap",
      state: "running",
      command: ellipsize(client.mask(this.command), MAX_COMMAND_CHARS),
      cwd: client.mask(launch.program.cwd),
      pid: root,
      cols: 0,
      rows: 0,
      enforcement: stagesOf(launch.profile),
      holder: "agent",
      detached: false,
      watchers: 0,
      created_at: this.#createdAt,
      last_used_at: this.#createdAt,
      principal: client.principal,
      workspace: client.workspace,
    };
  }

  /** The caller runs the supervisor, so the process that it reports may be another user's, or in another namespace. */
  #admit(root: number): boolean {
    const { id, client, launch } = this;
    const supervisor = processStatus(supervisorChainOf(root).at(-1) ?? 0);
    const uid = client.account?.uid ?? process.geteuid?.();
    if (!supervisor || [root, supervisor.pid].some((pid) => statsOf(`/proc/${pid}`)?.uid !== uid)) {
      this.tellHuman("The daemon cannot see the agent's processes. Run both as one user, in one container.");
      void this.end("its processes could not be seen");
      return false;
    }
    this.supervisorProcess = supervisor;
    // The daemon is not told when the root exits, so its pid must not stand for it.
    this.#tree.rootStarted(root);
    this.#tree.rootExited(processStatus(root)?.session ?? root);
    this.#gate.handler.noteRoot?.(root);
    const { sandbox, gaps } = launch.profile.confinement;
    const shortfall = joinSentences(client.enforcement.shortfall, ...gaps);
    const fields = { terminal: id, principal: client.principal, pid: root, sandbox: sandbox.kind, shortfall };
    this.parts.pipeline.tryAppend({ type: "terminal", state: "opened", ...fields });
    this.parts.onChange();
    return true;
  }

  async #end(cause: string, exit_code: number | undefined): Promise<void> {
    const { id, client, supervisorProcess } = this;
    const { pipeline } = this.parts;
    this.#supervisor?.close();
    pipeline.holds.forgetTerminal(id);
    if (supervisorProcess) await exitOf(supervisorProcess);
    // Without an exit code, the supervisor may have been killed before it could end them.
    if (supervisorProcess && exit_code === undefined) await this.#tree.end();
    await this.#gate.changes.end();
    this.hasEnded = true;
    this.context.recordOutcome({ status: "exited", terminal: id, exit_code });
    if (supervisorProcess)
      pipeline.tryAppend({
        type: "terminal",
        state: "ended",
        terminal: id,
        principal: client.principal,
        exit_code,
        cause,
      });
    try {
      this.launch.finish();
    } catch (error) {
      this.tellHuman(messageOf(error));
    }
    this.parts.onChange();
  }
}

/** Until then its programs can still write. A supervisor gives up on them sooner than this does. */
async function exitOf(supervisor: ProcessStatus): Promise<void> {
  const deadline = performance.now() + MAX_EXIT_MS;
  while (isStillRunning(supervisor) && performance.now() < deadline) await sleep(EXIT_POLL_MS);
}
