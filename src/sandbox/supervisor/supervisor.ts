import { once } from "node:events";
import { closeSync, constants, mkdtempSync, openSync, rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import type { Confinement } from "../confinement.js";
import { SUPERVISOR } from "./binary.js";
import { type ExitMark, encodeLaunchPlan, type Launch, type ProgramSpec } from "./launch-plan.js";
import { ReportReader, type SupervisorReport, WORD_BYTES } from "./report-reader.js";

/** A program that is stopped at exec, before its first instruction, until it is answered. */
export interface HeldExec {
  readonly pid: number;
  /** The first process under the same supervisor. */
  readonly root: number;
  readonly file: string;
  readonly cwd: string;
  readonly argv: readonly string[];
  /** A debugger traces it, so this is only what it passed to exec: `file` is unresolved, and can be swapped. */
  readonly isTraced: boolean;
  answer(allow: boolean): void;
  /** Called if the process is interrupted or exits before it is answered. */
  onGone?: () => void;
}

/** A sandbox's brokers and its way to the egress proxy, for as long as this daemon serves its supervisor. */
export interface NetworkSession {
  /** Adds what the sandbox needs in order to use them. */
  launch(program: ProgramSpec, confinement: Confinement): Launch;
  /** Resolves once the proxy listens in the supervisor's folder. */
  startProxy(): Promise<void>;
  close(): void;
}

export interface ExecHandler {
  /** For a sandbox: called with the supervisor's folder, before it starts or reconnects. */
  startNetwork?(folder: string): Promise<NetworkSession>;
  /** Called when the first process is about to start, or when a persistent supervisor reconnects. */
  noteRoot?(pid: number): void;
  decide(exec: HeldExec): void;
  /** Called when a process could not be inspected, and its exec was refused. */
  refusedUninspectable(pid: number): void;
}

/** With neither member, the supervisor only acts as the subreaper of the process tree. */
export interface Supervision {
  readonly gate?: ExecHandler;
  readonly confinement?: Confinement;
  readonly job?: Launch["job"];
}

/** The exit code when the program could not be started, as for env(1), or when the supervisor has failed. */
export const NOT_STARTED = 125;

const SOCKET = "supervisor.sock";

/** native/job/refusal.c reads this message. A pipe takes that much in one piece. */
const PRINT = { word: 0xffffffff, maxBytes: 4096 };

function uint32(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(WORD_BYTES);
  bytes.writeUInt32LE(value);
  return bytes;
}

/** The daemon's end of the connection to one supervisor. The caller spawns `program`, with or without a PTY. */
export class Supervisor {
  readonly program: ProgramSpec;
  /** The pid of the supervised program, which is the terminal's session leader. */
  root: number | undefined;
  /** Resolves to true when `root` is known, or to false if it never will be. */
  readonly started: Promise<boolean>;
  readonly #unanswered = new Map<number, HeldExec>();
  readonly #server = createServer();
  #stopListening: (() => void) | undefined;
  #socket: Socket | undefined;
  #network: NetworkSession | undefined;
  #resolveStarted: (hasRoot: boolean) => void = () => undefined;

  private constructor(
    /** The socket's directory. A persistent supervisor reconnects there for as long as the directory exists. */
    readonly folder: string,
    private readonly isPersistent: boolean,
    private readonly gate: ExecHandler | undefined,
  ) {
    this.program = { argv: [SUPERVISOR, "supervise", SOCKET], cwd: folder, env: {} };
    this.started = new Promise((resolve) => {
      this.#resolveStarted = resolve;
    });
  }

  /** Listens under `parent`, which must be hidden from every sandbox, until the supervisor connects. */
  static async prepare(
    program: ProgramSpec,
    parent: string,
    { gate, confinement, job }: Supervision,
    exitMark?: ExitMark,
  ): Promise<Supervisor> {
    const supervisor = new Supervisor(mkdtempSync(join(parent, "link-")), exitMark !== undefined, gate);
    return supervisor.#listen((network) => {
      const launch = network && confinement ? network.launch(program, confinement) : { program, confinement };
      return encodeLaunchPlan({ ...launch, job }, gate !== undefined, exitMark);
    });
  }

  /** Listens for a persistent supervisor that an earlier daemon started. It reports each held program again. */
  static async resume(folder: string, gate: ExecHandler | undefined): Promise<Supervisor> {
    rmSync(join(folder, SOCKET), { force: true });
    return new Supervisor(folder, true, gate).#listen(() => undefined);
  }

  async #listen(planFor: (network?: NetworkSession) => Buffer | undefined): Promise<Supervisor> {
    try {
      this.#network = await this.gate?.startNetwork?.(this.folder);
      const plan = planFor(this.#network);
      // Goes through /proc/self/fd, since a socket address is limited to 108 bytes.
      const descriptor = openSync(this.folder, constants.O_RDONLY | constants.O_DIRECTORY);
      this.#stopListening = () => {
        this.#stopListening = undefined;
        this.#server.close();
        closeSync(descriptor);
      };
      this.#server.once("connection", (socket) => this.#serve(socket, plan));
      await once(this.#server.listen(`/proc/self/fd/${descriptor}/${SOCKET}`), "listening");
      return this;
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Writes to the stderr of one of its processes, ahead of any later answer. Only for a supervisor with a `job`. */
  printAs(pid: number, text: string): void {
    const bytes = Buffer.from(text).subarray(0, PRINT.maxBytes);
    this.#socket?.write(Buffer.concat([...[PRINT.word, pid, bytes.length].map(uint32), bytes]));
  }

  /** A supervisor that has lost its socket starts nothing more, and terminates its processes. */
  close(): void {
    this.release();
    if (this.isPersistent) rmSync(this.folder, { recursive: true, force: true });
  }

  /** Disconnects, leaving a persistent supervisor running for the next daemon. */
  release(): void {
    this.#stopListening?.();
    this.#network?.close();
    this.#network = undefined;
    if (!this.isPersistent) rmSync(this.folder, { recursive: true, force: true });
    // A quick program's exit can overtake the report that it started, and a start that seems to have failed is retried.
    // Two immediates span a poll phase, which reads that report.
    if (this.root === undefined && this.#socket?.readable) setImmediate(() => setImmediate(() => this.#disconnect()));
    else this.#disconnect();
  }

  #disconnect(): void {
    this.#socket?.destroy();
    this.#resolveStarted(false);
    for (const id of this.#unanswered.keys()) this.#withdraw(id);
  }

  #serve(socket: Socket, plan: Buffer | undefined): void {
    this.#stopListening?.();
    this.#socket = socket;
    socket.on("error", () => undefined).once("close", () => this.release());
    const reader = new ReportReader((report) => this.#onReport(report));
    socket.on("data", (chunk: Buffer) => {
      if (reader.read(chunk)) return;
      process.emitWarning(`The supervisor in ${this.folder} sent an invalid report, so it may start nothing more.`);
      socket.destroy();
    });
    if (plan) socket.write(Buffer.concat([uint32(plan.length), plan]));
  }

  #onReport(report: SupervisorReport): void {
    if (report.kind === "root") {
      this.root = report.pid;
      this.gate?.noteRoot?.(report.pid);
      this.#resolveStarted(true);
    } else if (report.kind === "gone") this.#withdraw(report.id);
    else if (report.kind === "unseen") this.gate?.refusedUninspectable(report.pid);
    else if (report.kind === "network") {
      const starting = this.#network?.startProxy().then(() => true) ?? Promise.resolve(false);
      void starting.catch(() => false).then((isReady) => this.#answer(report.id, isReady));
    } else {
      const { kind, id, ...program } = report;
      const answer = (allow: boolean): void => {
        if (this.#unanswered.delete(id)) this.#answer(id, allow);
      };
      const exec: HeldExec = { ...program, root: this.root ?? 0, isTraced: kind === "requested", answer };
      this.#unanswered.set(id, exec);
      this.gate?.decide(exec);
    }
  }

  #answer(id: number, isYes: boolean): void {
    this.#socket?.write(uint32(id * 2 + Number(isYes)));
  }

  #withdraw(id: number): void {
    const exec = this.#unanswered.get(id);
    this.#unanswered.delete(id);
    exec?.onGone?.();
  }
}
