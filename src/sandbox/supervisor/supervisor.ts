import { once } from "node:events";
import { closeSync, constants, mkdtempSync, openSync, rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import type { Confinement } from "../confinement.js";
import { SUPERVISOR } from "./binary.js";
import { type ExitMark, encodeLaunchPlan, type ProgramSpec } from "./launch-plan.js";
import { ReportReader, type SupervisorReport, WORD_BYTES } from "./report-reader.js";

/** A program that has not run its first instruction, and will not until it is answered. */
export interface HeldExec {
  readonly pid: number;
  /** The first process under the same supervisor. */
  readonly root: number;
  readonly file: string;
  readonly cwd: string;
  readonly argv: readonly string[];
  /** A debugger traces the process, so this is only what it asked for: `file` is unresolved, and may yet be swapped. */
  readonly isTraced: boolean;
  answer(allow: boolean): void;
  /** Called in place of an answer, when the process was interrupted or has ended. */
  onGone?: () => void;
}

export interface ExecHandler {
  /** The first process is about to start, or a supervisor that outlived its daemon has come back. */
  noteRoot?(pid: number): void;
  decide(start: HeldExec): void;
  /** A process could not be looked at, and its exec was refused. */
  refusedUninspectable(pid: number): void;
}

/** With neither, the supervisor only keeps the process tree together. */
export interface Supervision {
  readonly gate?: ExecHandler;
  readonly confinement?: Confinement;
}

/** The exit code of what could not be started, as for env(1), and of a supervisor that has failed. */
export const NOT_STARTED = 125;

const SOCKET = "supervisor.sock";

function uint32(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(WORD_BYTES);
  bytes.writeUInt32LE(value);
  return bytes;
}

/** The daemon's end of one supervisor. Whoever makes it starts `program`, on a PTY or not. */
export class Supervisor {
  readonly program: ProgramSpec;
  /** The process of the supervised program, which leads the terminal's session. */
  root: number | undefined;
  /** Resolves once there is a root, or to false once there never will be. */
  readonly started: Promise<boolean>;
  readonly #unanswered = new Map<number, HeldExec>();
  readonly #server = createServer();
  #stopListening: (() => void) | undefined;
  #socket: Socket | undefined;
  #announce: (hasRoot: boolean) => void = () => undefined;

  private constructor(
    /** Where its socket is. One that outlives the daemon looks for the next there, for as long as the folder exists. */
    readonly folder: string,
    private readonly isLasting: boolean,
    private readonly gate: ExecHandler | undefined,
  ) {
    this.program = { argv: [SUPERVISOR, "supervise", SOCKET], cwd: folder, env: {} };
    this.started = new Promise((resolve) => {
      this.#announce = resolve;
    });
  }

  /** The socket lies under `parent`, which no sandbox may show, until its one caller has come. */
  static async prepare(
    program: ProgramSpec,
    parent: string,
    { gate, confinement }: Supervision,
    lasting?: ExitMark,
  ): Promise<Supervisor> {
    const plan = encodeLaunchPlan(program, gate !== undefined, confinement, lasting);
    return Supervisor.#listen(new Supervisor(mkdtempSync(join(parent, "link-")), lasting !== undefined, gate), plan);
  }

  /** For one that an earlier daemon started. It reports again each program that it holds. */
  static async resume(folder: string, gate: ExecHandler | undefined): Promise<Supervisor> {
    rmSync(join(folder, SOCKET), { force: true });
    return Supervisor.#listen(new Supervisor(folder, true, gate));
  }

  static async #listen(supervisor: Supervisor, plan?: Buffer): Promise<Supervisor> {
    const { folder } = supervisor;
    // By way of a descriptor, since a socket's address holds only 108 bytes.
    const descriptor = openSync(folder, constants.O_RDONLY | constants.O_DIRECTORY);
    const server = supervisor.#server;
    supervisor.#stopListening = () => {
      supervisor.#stopListening = undefined;
      server.close();
      closeSync(descriptor);
      if (!supervisor.isLasting) rmSync(folder, { recursive: true, force: true });
    };
    server.once("connection", (socket) => supervisor.#serve(socket, plan));
    await once(server.listen(`/proc/self/fd/${descriptor}/${SOCKET}`), "listening").catch((error) => {
      supervisor.close();
      throw error;
    });
    return supervisor;
  }

  /** Without its socket a supervisor starts nothing more, and ends what runs. */
  close(): void {
    this.release();
    if (this.isLasting) rmSync(this.folder, { recursive: true, force: true });
  }

  /** Leaves one that outlives the daemon to the next. */
  release(): void {
    this.#stopListening?.();
    this.#socket?.destroy();
    this.#announce(false);
    for (const id of this.#unanswered.keys()) this.#withdraw(id);
  }

  #serve(socket: Socket, plan: Buffer | undefined): void {
    this.#stopListening?.();
    this.#socket = socket;
    socket.on("error", () => undefined).once("close", () => this.release());
    const reader = new ReportReader((report) => this.#hear(report));
    socket.on("data", (chunk: Buffer) => {
      if (reader.read(chunk)) return;
      process.emitWarning(`The supervisor in ${this.folder} sent what is no report, so it may start nothing more.`);
      socket.destroy();
    });
    if (plan) socket.write(Buffer.concat([uint32(plan.length), plan]));
  }

  #hear(report: SupervisorReport): void {
    if (report.kind === "root") {
      this.root = report.pid;
      this.gate?.noteRoot?.(report.pid);
      this.#announce(true);
    } else if (report.kind === "gone") this.#withdraw(report.id);
    else if (report.kind === "unseen") this.gate?.refusedUninspectable(report.pid);
    else {
      const { kind, id, ...program } = report;
      const answer = (allow: boolean): void => {
        if (this.#unanswered.delete(id)) this.#socket?.write(uint32(id * 2 + Number(allow)));
      };
      const start: HeldExec = { ...program, root: this.root ?? 0, isTraced: kind === "requested", answer };
      this.#unanswered.set(id, start);
      this.gate?.decide(start);
    }
  }

  #withdraw(id: number): void {
    const start = this.#unanswered.get(id);
    this.#unanswered.delete(id);
    start?.onGone?.();
  }
}
