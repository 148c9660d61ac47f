import { basename, join } from "node:path";
import { quote } from "shell-quote";
import { GateError, messageOf, tryOrUndefined } from "../common/errors.js";
import { writeRegularFile } from "../common/fs/regular-files.js";
import { exists } from "../common/impersonation.js";
import { processEnviron } from "../common/process/procfs.js";
import type { TerminalSize } from "../common/terminal-size.js";
import { realPathOf } from "../sandbox/disk.js";
import type { ProgramSpec } from "../sandbox/supervisor/launch-plan.js";
import { type HeldExec, NOT_STARTED, type Supervision, Supervisor } from "../sandbox/supervisor/supervisor.js";
import { PathZones } from "../sandbox/zones.js";
import { openPty } from "./backends/pty/pty-channel.js";
import type { Backend, Channel, ChannelListener } from "./channel.js";
import { ElevationChannel } from "./elevation-channel.js";
import { HISTORIES, SCRIPTS } from "./open/environment.js";
import { commandArgv, type Launch, type Setup } from "./open/launch.js";
import type { ElevatedRun, InternalLine, TerminalOptions } from "./terminal-types.js";

/** The terminal's files are read-only in the sandbox, or a background job could swap a command after its verdict. */
function withOwnFiles({ gate, confinement }: Supervision, { folder, errorPipe }: Launch): Supervision {
  if (!confinement) return { gate };
  const zones = new PathZones(confinement.zones);
  zones.allowRead(SCRIPTS);
  zones.set(folder, { access: "read" });
  for (const path of [join(folder, HISTORIES), ...(errorPipe ? [errorPipe] : [])]) zones.allowWrite(path);
  return { gate, confinement: { ...confinement, zones } };
}

/** The terminal's own shell may be one that the agent can write, and that one must not run elevated. */
const systemShellLike = (shell: string): string =>
  ["/bin", "/usr/bin"].map((folder) => join(folder, basename(shell))).find(exists) ?? "/bin/sh";

/**
 * Starts a terminal's programs, under a supervisor where there is one.
 *
 * For an elevated command, the shell runs a placeholder process. The exec gate holds that while the command runs on a
 * PTY of its own, and it then exits with the command's code. So to the shell it is a command like any other.
 */
export class ProgramRunner {
  private supervisor: Supervisor | undefined;
  private connected: { channel: ElevationChannel; listener: ChannelListener } | undefined;
  private readonly placeholderFile: string;
  /** The placeholder that is held while an elevated command runs. */
  private placeholder: HeldExec | undefined;
  private onPlaceholder: ((start: HeldExec) => void) | undefined;

  private constructor(
    private readonly backend: Backend,
    private readonly launch: Launch,
    private readonly options: TerminalOptions,
  ) {
    // The name is fixed: it is in audit records, and a placeholder that an earlier release started may still be held.
    this.placeholderFile = join(launch.folder, "stand-in");
  }

  static async prepare({ backend, launch, exitMark }: Setup, options: TerminalOptions): Promise<ProgramRunner> {
    const runner = new ProgramRunner(backend, launch, options);
    if (!options.supervision) return runner;
    const { confinement } = withOwnFiles(options.supervision, launch);
    const supervision = { gate: runner.gate, confinement };
    runner.supervisor = await Supervisor.prepare(launch.program, options.folder, supervision, exitMark);
    return runner;
  }

  /** For a terminal of an earlier daemon, whose supervisor, if it has one, waits in `supervisorFolder`. */
  static async resume(
    backend: Backend,
    launch: Launch,
    options: TerminalOptions,
    supervisorFolder?: string,
  ): Promise<ProgramRunner> {
    const runner = new ProgramRunner(backend, launch, options);
    // An elevated command ended with that daemon, and its placeholder may still be held.
    writeRegularFile(
      runner.placeholderFile,
      `echo "ptygate: the command ended with the daemon." >&2; exit ${NOT_STARTED}\n`,
    );
    if (supervisorFolder) runner.supervisor = await Supervisor.resume(supervisorFolder, runner.gate);
    return runner;
  }

  private get gate(): Supervision["gate"] {
    const inner = this.options.supervision?.gate;
    return (
      inner && {
        startNetwork: inner.startNetwork,
        noteRoot: (pid: number) => inner.noteRoot?.(pid),
        decide: (start: HeldExec) => this.takePlaceholder(start) || inner.decide(start),
        refusedUninspectable: (pid: number) => inner.refusedUninspectable(pid),
      }
    );
  }

  /** False if the supervisor or the sandbox failed before the first program started. */
  get started(): Promise<boolean> {
    return this.supervisor?.started ?? Promise.resolve(true);
  }

  connect(size: TerminalSize, listener: ChannelListener): Channel {
    if (!this.supervisor) return this.backend(this.launch.program, size, listener);
    const channel = new ElevationChannel(this.backend(this.supervisor, size, listener), size);
    this.connected = { channel, listener };
    return channel;
  }

  abandon(): void {
    this.supervisor?.close();
  }

  /** Call `variables` once the shell has run `placeholder`. */
  askForVariables(record: Omit<InternalLine, "line" | "purpose">): {
    placeholder: string;
    variables(): ProgramSpec["env"];
  } {
    let found: ProgramSpec["env"] | undefined;
    const placeholder = this.expectPlaceholder({ purpose: "read_variables", ...record }, (start) => {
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
    return { placeholder, variables };
  }

  /** Returns the placeholder's command line. */
  runElevated(command: string, cwd: string, { cause, supervision, env, argv }: ElevatedRun): string {
    const { folder, program, errorPipe } = this.launch;
    const zones = this.options.supervision?.confinement?.zones;
    const elevated = {
      argv: argv ?? commandArgv(systemShellLike(program.argv[0]), command, join(folder, "elevated"), errorPipe),
      cwd: supervision.confinement || !zones ? cwd : zones.hostPath(cwd),
      env,
    };
    return this.expectPlaceholder({ purpose: "placeholder", ...cause }, (start) => {
      this.runOnOwnPty(elevated, withOwnFiles(supervision, this.launch), start).then(
        (exitCode) => this.release(start, exitCode),
        (error) => {
          this.connected?.listener.data(Buffer.from(`ptygate: ${messageOf(error)}\r\n`));
          this.release(start, NOT_STARTED);
        },
      );
    });
  }

  /** The shell's command is over. A placeholder that it deferred, or put in the background, is cancelled. */
  cancelPlaceholder(): void {
    this.onPlaceholder = undefined;
    this.placeholder?.onGone?.();
  }

  private async runOnOwnPty(program: ProgramSpec, supervision: Supervision, placeholder: HeldExec): Promise<number> {
    let isWanted = true;
    this.placeholder = placeholder;
    placeholder.onGone = () => {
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

  private expectPlaceholder(record: Omit<InternalLine, "line">, onPlaceholder: (start: HeldExec) => void): string {
    const line = `\\command /bin/sh ${quote([this.placeholderFile])}`;
    this.options.onInternalLine?.({ ...record, line });
    this.onPlaceholder = onPlaceholder;
    return line;
  }

  private takePlaceholder(start: HeldExec): boolean {
    const { onPlaceholder } = this;
    if (!onPlaceholder || start.argv[1] !== this.placeholderFile) return false;
    this.onPlaceholder = undefined;
    onPlaceholder(start);
    return true;
  }

  /** A program with the placeholder's arguments has not been judged, so only the real placeholder is released. */
  private release(start: HeldExec, exitCode: number): void {
    const isReal = !start.isTraced && start.argv.length === 2 && start.file === realPathOf("/bin/sh");
    const isWritten =
      tryOrUndefined(() => writeRegularFile(this.placeholderFile, `exit ${exitCode}\n`) ?? true) ?? false;
    start.answer(isReal && isWritten);
  }
}
