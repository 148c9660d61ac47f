import { basename, join } from "node:path";
import { quote } from "shell-quote";
import { exists } from "../common/acting.js";
import { GateError, messageOf } from "../common/errors.js";
import { writePlain } from "../common/plain-files.js";
import { ifVisible, variablesOf } from "../common/processes.js";
import { realPathOf } from "../sandbox/disk.js";
import type { ExitMark, Program } from "../sandbox/plan.js";
import { NOT_STARTED, type Start, type Supervision, Supervisor } from "../sandbox/supervisor.js";
import { Zones } from "../sandbox/zones.js";
import { openPty } from "./backends/pty.js";
import type { Backend, Channel, ChannelListener, Size } from "./channel.js";
import { HISTORIES, SCRIPTS } from "./environment.js";
import { commandArgv, type Launch } from "./launch.js";
import { LendingChannel } from "./lending-channel.js";
import type { Elsewhere, InternalLine, TerminalOptions } from "./terminal.js";

/** The terminal's files are read-only inside, or a background job could swap a command after its verdict. */
function withOwnFiles({ gate, confinement }: Supervision, { folder, errorPipe }: Launch): Supervision {
  if (!confinement) return { gate };
  const zones = new Zones(confinement.zones);
  zones.show(SCRIPTS);
  zones.set(folder, { access: "read" });
  for (const path of [join(folder, HISTORIES), ...(errorPipe ? [errorPipe] : [])]) zones.open(path);
  return { gate, confinement: { ...confinement, zones } };
}

/** The terminal's own shell may be one that the agent can write, and more rights must not go to that. */
const systemShellLike = (shell: string): string =>
  ["/bin", "/usr/bin"].map((folder) => join(folder, basename(shell))).find(exists) ?? "/bin/sh";

/**
 * Starts a terminal's programs, under a supervisor where there is one.
 *
 * For a command that runs elsewhere, the shell is given a stand-in. The exec gate holds that for as long as the command
 * runs on a PTY of its own, and it then exits with the command's code. So to the shell it is a command like any other.
 */
export class Runner {
  private supervisor: Supervisor | undefined;
  private connected: { channel: LendingChannel; listener: ChannelListener } | undefined;
  private readonly standInFile: string;
  /** The one that waits for a guest. */
  private standIn: Start | undefined;
  private onStandIn: ((start: Start) => void) | undefined;

  private constructor(
    private readonly backend: Backend,
    private readonly launch: Launch,
    private readonly options: TerminalOptions,
  ) {
    this.standInFile = join(launch.folder, "stand-in");
  }

  /** With `lasting`, the supervisor outlives the daemon. */
  static async prepare(
    backend: Backend,
    launch: Launch,
    options: TerminalOptions,
    lasting?: ExitMark,
  ): Promise<Runner> {
    const runner = new Runner(backend, launch, options);
    if (!options.supervision) return runner;
    const { confinement } = withOwnFiles(options.supervision, launch);
    runner.supervisor = await Supervisor.prepare(
      launch.program,
      options.folder,
      { gate: runner.gate, confinement },
      lasting,
    );
    return runner;
  }

  /** For a terminal of an earlier daemon, whose supervisor waits at `link` if it has one. */
  static async resume(backend: Backend, launch: Launch, options: TerminalOptions, link?: string): Promise<Runner> {
    const runner = new Runner(backend, launch, options);
    // A command that ran elsewhere ended with that daemon, and its stand-in may still be held.
    writePlain(runner.standInFile, `echo "ptygate: the command ended with the daemon." >&2; exit ${NOT_STARTED}\n`);
    if (link) runner.supervisor = await Supervisor.resume(link, runner.gate);
    return runner;
  }

  private get gate(): Supervision["gate"] {
    const given = this.options.supervision?.gate;
    return (
      given && {
        noteRoot: (pid: number) => given.noteRoot?.(pid),
        decide: (start: Start) => this.takeStandIn(start) || given.decide(start),
        refusedUnseen: (pid: number) => given.refusedUnseen(pid),
      }
    );
  }

  /** False if the first program was never reached. */
  get started(): Promise<boolean> {
    return this.supervisor?.started ?? Promise.resolve(true);
  }

  connect(size: Size, listener: ChannelListener): Channel {
    const channel = new LendingChannel(this.backend(this.supervisor ?? this.launch.program, size, listener), size);
    this.connected = { channel, listener };
    return channel;
  }

  abandon(): void {
    this.supervisor?.close();
  }

  /** `variables` answers once the shell has run `standIn`. */
  askForVariables(about: Omit<InternalLine, "line" | "purpose">): { standIn: string; variables(): Program["env"] } {
    let found: Program["env"] | undefined;
    const standIn = this.expectStandIn({ purpose: "read_variables", ...about }, (start) => {
      found = variablesOf(start.pid);
      this.release(start, 0);
    });
    const variables = (): Program["env"] => {
      this.expectNothing();
      if (found) return found;
      throw new GateError("unavailable", {
        what: "Nothing ran.",
        why: "The shell did not show its exported variables, which a command outside its sandbox starts from.",
        next: "Try again in a new terminal.",
      });
    };
    return { standIn, variables };
  }

  /** Returns the stand-in. */
  runElsewhere(command: string, cwd: string, { cause, supervision, env, argv }: Elsewhere): string {
    const { folder, program, errorPipe } = this.launch;
    const zones = this.options.supervision?.confinement?.zones;
    const guest = {
      argv: argv ?? commandArgv(systemShellLike(program.argv[0]), command, join(folder, "elsewhere"), errorPipe),
      cwd: supervision.confinement || !zones ? cwd : zones.onHost(cwd),
      env,
    };
    return this.expectStandIn({ purpose: "placeholder", ...cause }, (start) => {
      this.runGuest(guest, withOwnFiles(supervision, this.launch), start).then(
        (exitCode) => this.release(start, exitCode),
        (error) => {
          this.connected?.listener.data(Buffer.from(`ptygate: ${messageOf(error)}\r\n`));
          this.release(start, NOT_STARTED);
        },
      );
    });
  }

  /** The shell's command is over. A stand-in that it left for later, or in the background, gets no further. */
  expectNothing(): void {
    this.onStandIn = undefined;
    this.standIn?.onGone?.();
  }

  private async runGuest(program: Program, supervision: Supervision, standIn: Start): Promise<number> {
    let isWanted = true;
    this.standIn = standIn;
    standIn.onGone = () => {
      isWanted = false;
      const channel = this.connected?.channel;
      void channel?.guest?.close();
      if (channel) channel.guest = undefined;
    };
    const supervisor = await Supervisor.prepare(program, this.options.folder, supervision);
    try {
      if (!this.connected || !isWanted) return NOT_STARTED;
      const { channel, listener } = this.connected;
      return await new Promise<number>((exit) => {
        channel.guest = openPty(supervisor, channel.size, { data: listener.data, unread: listener.unread, exit });
      }).finally(() => {
        channel.guest = undefined;
      });
    } finally {
      this.standIn = undefined;
      supervisor.close();
    }
  }

  private expectStandIn(about: Omit<InternalLine, "line">, onStandIn: (start: Start) => void): string {
    const line = `\\command /bin/sh ${quote([this.standInFile])}`;
    this.options.onInternalLine?.({ ...about, line });
    this.onStandIn = onStandIn;
    return line;
  }

  private takeStandIn(start: Start): boolean {
    const { onStandIn } = this;
    if (!onStandIn || start.argv[1] !== this.standInFile) return false;
    this.onStandIn = undefined;
    onStandIn(start);
    return true;
  }

  /** Whatever calls itself the stand-in has not been judged, so only the real one is let go. */
  private release(start: Start, exitCode: number): void {
    const isReal = !start.isTraced && start.argv.length === 2 && start.file === realPathOf("/bin/sh");
    const isWritten = ifVisible(() => writePlain(this.standInFile, `exit ${exitCode}\n`) ?? true) ?? false;
    start.answer(isReal && isWritten);
  }
}
