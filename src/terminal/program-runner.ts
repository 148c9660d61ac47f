import { basename, join } from "node:path";
import { quote } from "shell-quote";
import { GateError, messageOf } from "../common/errors.js";
import { writeRegularFile } from "../common/fs/regular-files.js";
import { exists } from "../common/impersonation.js";
import { processEnviron, tryOrUndefined } from "../common/process/procfs.js";
import { realPathOf } from "../sandbox/disk.js";
import type { ExitMark, ProgramSpec } from "../sandbox/supervisor/launch-plan.js";
import { type HeldExec, NOT_STARTED, type Supervision, Supervisor } from "../sandbox/supervisor/supervisor.js";
import { PathZones } from "../sandbox/zones.js";
import { openPty } from "./backends/pty/pty-channel.js";
import type { Backend, Channel, ChannelListener, TerminalSize } from "./channel.js";
import { ElevationChannel } from "./elevation-channel.js";
import { HISTORIES, SCRIPTS } from "./open/environment.js";
import { commandArgv, type Launch } from "./open/launch.js";
import type { ElevatedRun, InternalLine, TerminalOptions } from "./terminal-types.js";

/** The terminal's files are read-only inside, or a background job could swap a command after its verdict. */
function withOwnFiles({ gate, confinement }: Supervision, { folder, errorPipe }: Launch): Supervision {
  if (!confinement) return { gate };
  const zones = new PathZones(confinement.zones);
  zones.allowRead(SCRIPTS);
  zones.set(folder, { access: "read" });
  for (const path of [join(folder, HISTORIES), ...(errorPipe ? [errorPipe] : [])]) zones.allowWrite(path);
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
export class ProgramRunner {
  private supervisor: Supervisor | undefined;
  private connected: { channel: ElevationChannel; listener: ChannelListener } | undefined;
  private readonly placeholderFile: string;
  /** The one that waits for a guest. */
  private placeholder: HeldExec | undefined;
  private onPlaceholder: ((start: HeldExec) => void) | undefined;

  private constructor(
    private readonly backend: Backend,
    private readonly launch: Launch,
    private readonly options: TerminalOptions,
  ) {
    this.placeholderFile = join(launch.folder, "stand-in");
  }

  /** With `lasting`, the supervisor outlives the daemon. */
  static async prepare(
    backend: Backend,
    launch: Launch,
    options: TerminalOptions,
    lasting?: ExitMark,
  ): Promise<ProgramRunner> {
    const runner = new ProgramRunner(backend, launch, options);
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
  static async resume(
    backend: Backend,
    launch: Launch,
    options: TerminalOptions,
    link?: string,
  ): Promise<ProgramRunner> {
    const runner = new ProgramRunner(backend, launch, options);
    // A command that ran elsewhere ended with that daemon, and its stand-in may still be held.
    writeRegularFile(
      runner.placeholderFile,
      `echo "ptygate: the command ended with the daemon." >&2; exit ${NOT_STARTED}\n`,
    );
    if (link) runner.supervisor = await Supervisor.resume(link, runner.gate);
    return runner;
  }

  private get gate(): Supervision["gate"] {
    const given = this.options.supervision?.gate;
    return (
      given && {
        noteRoot: (pid: number) => given.noteRoot?.(pid),
        decide: (start: HeldExec) => this.takePlaceholder(start) || given.decide(start),
        refusedUninspectable: (pid: number) => given.refusedUninspectable(pid),
      }
    );
  }

  /** False if the first program was never reached. */
  get started(): Promise<boolean> {
    return this.supervisor?.started ?? Promise.resolve(true);
  }

  connect(size: TerminalSize, listener: ChannelListener): Channel {
    const channel = new ElevationChannel(this.backend(this.supervisor ?? this.launch.program, size, listener), size);
    this.connected = { channel, listener };
    return channel;
  }

  abandon(): void {
    this.supervisor?.close();
  }

  /** `variables` answers once the shell has run `standIn`. */
  askForVariables(about: Omit<InternalLine, "line" | "purpose">): { standIn: string; variables(): ProgramSpec["env"] } {
    let found: ProgramSpec["env"] | undefined;
    const standIn = this.expectPlaceholder({ purpose: "read_variables", ...about }, (start) => {
      found = processEnviron(start.pid);
      this.release(start, 0);
    });
    const variables = (): ProgramSpec["env"] => {
      this.cancelPlaceholder();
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
  runElevated(command: string, cwd: string, { cause, supervision, env, argv }: ElevatedRun): string {
    const { folder, program, errorPipe } = this.launch;
    const zones = this.options.supervision?.confinement?.zones;
    const guest = {
      argv: argv ?? commandArgv(systemShellLike(program.argv[0]), command, join(folder, "elsewhere"), errorPipe),
      cwd: supervision.confinement || !zones ? cwd : zones.hostPath(cwd),
      env,
    };
    return this.expectPlaceholder({ purpose: "placeholder", ...cause }, (start) => {
      this.runOnOwnPty(guest, withOwnFiles(supervision, this.launch), start).then(
        (exitCode) => this.release(start, exitCode),
        (error) => {
          this.connected?.listener.data(Buffer.from(`ptygate: ${messageOf(error)}\r\n`));
          this.release(start, NOT_STARTED);
        },
      );
    });
  }

  /** The shell's command is over. A stand-in that it left for later, or in the background, gets no further. */
  cancelPlaceholder(): void {
    this.onPlaceholder = undefined;
    this.placeholder?.onGone?.();
  }

  private async runOnOwnPty(program: ProgramSpec, supervision: Supervision, standIn: HeldExec): Promise<number> {
    let isWanted = true;
    this.placeholder = standIn;
    standIn.onGone = () => {
      isWanted = false;
      const channel = this.connected?.channel;
      void channel?.elevated?.close();
      if (channel) channel.elevated = undefined;
    };
    const supervisor = await Supervisor.prepare(program, this.options.folder, supervision);
    try {
      if (!this.connected || !isWanted) return NOT_STARTED;
      const { channel, listener } = this.connected;
      return await new Promise<number>((exit) => {
        channel.elevated = openPty(supervisor, channel.size, { data: listener.data, unread: listener.unread, exit });
      }).finally(() => {
        channel.elevated = undefined;
      });
    } finally {
      this.placeholder = undefined;
      supervisor.close();
    }
  }

  private expectPlaceholder(about: Omit<InternalLine, "line">, onStandIn: (start: HeldExec) => void): string {
    const line = `\\command /bin/sh ${quote([this.placeholderFile])}`;
    this.options.onInternalLine?.({ ...about, line });
    this.onPlaceholder = onStandIn;
    return line;
  }

  private takePlaceholder(start: HeldExec): boolean {
    const { onPlaceholder: onStandIn } = this;
    if (!onStandIn || start.argv[1] !== this.placeholderFile) return false;
    this.onPlaceholder = undefined;
    onStandIn(start);
    return true;
  }

  /** Whatever calls itself the stand-in has not been judged, so only the real one is let go. */
  private release(start: HeldExec, exitCode: number): void {
    const isReal = !start.isTraced && start.argv.length === 2 && start.file === realPathOf("/bin/sh");
    const isWritten =
      tryOrUndefined(() => writeRegularFile(this.placeholderFile, `exit ${exitCode}\n`) ?? true) ?? false;
    start.answer(isReal && isWritten);
  }
}
