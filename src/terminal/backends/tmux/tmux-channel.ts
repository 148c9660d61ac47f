import { closeSync } from "node:fs";
import { join } from "node:path";
import { quote } from "shell-quote";
import { drainDescriptor } from "../../../common/fs/descriptor-reads.js";
import { writeRegularFile } from "../../../common/fs/regular-files.js";
import { processesOfSession, processStatus, sendSignal } from "../../../common/process/procfs.js";
import type { TerminalSize } from "../../../common/terminal-size.js";
import { deferred, waitAtMost } from "../../../common/timers.js";
import type { ProgramSpec } from "../../../sandbox/supervisor/launch-plan.js";
import { Supervisor } from "../../../sandbox/supervisor/supervisor.js";
import type { Backend, Channel, ChannelListener, ExitDetails, LineModes, Pane } from "../../channel.js";
import { runnerLines } from "../exit-mark.js";
import { openSlave } from "../pty/descriptors.js";
import { LocalChannel } from "../pty/local-channel.js";
import { ProcessTree } from "../pty/process-tree.js";
import { asTmuxError, PANE_KILLED, TmuxPane } from "./tmux-pane.js";
import type { SessionConnection, TmuxServer } from "./tmux-server.js";

interface PaneSpec {
  readonly server: TmuxServer;
  readonly session: string;
  readonly name: string;
  /** The terminal's own directory. */
  readonly folder: string;
  readonly exitNonce: string;
  readonly tag: string;
  /** The pane to join, or else what to store with a new one. */
  readonly existing?: string;
  record?(supervisor: Supervisor | undefined): object;
}

/** Longer than a supervisor takes to end its tree. */
const EXIT_WAIT_MS = 5000;
const EXIT_POLL_MS = 100;
const IN_FOLDER = 'cd "$1" && shift && exec /usr/bin/env -i "$@"';

/** Variables are passed in a file, because anyone can read a process's arguments. */
function unsupervisedArgv({ argv, cwd, env }: ProgramSpec, { folder, exitNonce, tag }: PaneSpec): string[] {
  const variables = Object.entries(env).filter(([name]) => /^[A-Za-z_]\w*$/.test(name));
  const lines = [
    '/bin/rm -f "$0"',
    `export ${tag} ${variables.map(([name, value]) => `${name}=${quote([value])}`).join(" ")}`,
    `set -- ${quote([...argv])}`,
    ...runnerLines(exitNonce, true),
  ];
  writeRegularFile(join(folder, "pane"), `${lines.join("\n")}\n`);
  return [cwd, "/bin/sh", join(folder, "pane")];
}

/** A terminal in a pane of the private tmux server. */
class TmuxChannel extends LocalChannel implements Channel {
  readonly pane: Pane;
  protected readonly supervisor: Supervisor | undefined;
  private readonly tree: ProcessTree;
  private readonly opened: Promise<void>;
  private readonly exited: Promise<void>;
  private connection: SessionConnection | undefined;
  private stream: TmuxPane | undefined;
  private root: number | undefined;
  private isLost = false;
  private isReleased = false;

  constructor(
    program: ProgramSpec | Supervisor,
    size: TerminalSize,
    listener: ChannelListener,
    private readonly spec: PaneSpec,
  ) {
    super();
    const { server, session } = spec;
    this.supervisor = program instanceof Supervisor ? program : undefined;
    this.tree = new ProcessTree(spec.tag);
    const channel = this;
    this.pane = {
      session,
      attachCommand: server.attachCommand(session),
      get id() {
        return channel.stream?.id;
      },
      store: (name, value) => (this.stream?.id ? this.stream.store(name, value) : void this.storeLater(name, value)),
      needsReplyFromUs: (reply) => this.stream?.needsReplyFromUs(reply) ?? false,
      release: () => this.release(),
    };
    const { promise, resolve: finish } = deferred();
    this.exited = promise;
    const report = (exitCode: number, details?: ExitDetails): void => {
      this.isLost = details?.isLost === true;
      if (this.isLost) this.supervisor?.release();
      else this.supervisor?.close();
      if (this.stream?.pid) this.tree.rootExited(this.supervisor?.root ?? this.stream.pid);
      this.connection?.setPaused(this, false);
      listener.exit(exitCode, details);
      finish(this.stream && this.connection?.leave(this.stream));
    };
    // The client exits the same way whether it is detached or its session is killed.
    const exit = (exitCode: number, details?: ExitDetails): void => {
      if (!details?.isLost || this.isReleased) report(exitCode, details);
      else void this.paneExists().then((exists) => report(exitCode, exists ? details : PANE_KILLED));
    };
    this.opened = server
      .inSession(session, (connection) => this.start(connection, program, size, { ...listener, exit }))
      .catch((cause) => {
        const error = asTmuxError(cause);
        if (this.stream) this.stream.end(1, { error });
        else exit(1, { error });
      });
  }

  private async start(
    connection: SessionConnection,
    program: ProgramSpec | Supervisor,
    size: TerminalSize,
    listener: ChannelListener,
  ): Promise<void> {
    const { existing, exitNonce, session, name, record } = this.spec;
    this.connection = connection;
    const stream = new TmuxPane(connection.control, exitNonce, listener);
    this.stream = stream;
    if (existing === undefined) {
      const start =
        program instanceof Supervisor
          ? [program.program.cwd, ...program.program.argv]
          : unsupervisedArgv(program, this.spec);
      const argv = ["/bin/sh", "-c", IN_FOLDER, "sh", ...start];
      await stream.create({ session, name, argv, size, record: record?.(this.supervisor) ?? {} });
    } else if (!(await stream.join(existing))) stream.end(undefined, PANE_KILLED);
    if (!stream.hasEnded) this.tree.rootStarted(stream.pid);
  }

  private async paneExists(): Promise<boolean> {
    const panes = await this.spec.server.panes().catch(() => []);
    return panes.some(({ id }) => id === this.stream?.id);
  }

  private async storeLater(name: string, value: object): Promise<void> {
    await this.opened;
    this.stream?.store(name, value);
  }

  /** The pane's own process is a wrapper that waits for the terminal's first process. */
  get pid(): number {
    const first = this.stream?.pid ?? 0;
    if (this.supervisor) return this.supervisor.root ?? first;
    if (this.isOpen && !processStatus(this.root ?? 0)) {
      this.root = processesOfSession(first).find(({ parent }) => parent === first)?.pid ?? this.root;
    }
    return this.root ?? first;
  }

  protected get device(): string {
    return this.stream?.device ?? "";
  }

  protected get isOpen(): boolean {
    return this.stream?.id !== undefined && !this.stream.hasEnded;
  }

  get unsentBytes(): number {
    return this.stream?.unsentBytes ?? 0;
  }

  write(text: string): void {
    if (this.stream) this.stream.write(text);
    else void this.opened.then(() => this.stream?.write(text));
  }

  discardInput(unread: boolean): void {
    this.stream?.discardInput();
    if (unread) this.stream?.pauseFor(this.emptyInput());
  }

  /** tmux fills the kernel's queue again from its own, until that is empty too. */
  private async emptyInput(): Promise<void> {
    const descriptor = this.isOpen ? openSlave(this.device) : undefined;
    if (descriptor === undefined) return;
    for (let idle = 0; idle < 3 && this.isOpen; idle++) {
      await this.flushed();
      drainDescriptor(descriptor, () => {
        idle = -1;
      });
    }
    closeSync(descriptor);
  }

  drain(): void {}

  async flushed(): Promise<void> {
    await this.opened;
    await this.stream?.flushed();
  }

  override async lineModes(): Promise<LineModes | undefined> {
    const modes = await super.lineModes();
    await this.flushed();
    return modes;
  }

  setPaused(paused: boolean): void {
    if (this.isOpen) this.connection?.setPaused(this, paused);
  }

  resize(cols: number, rows: number): void {
    this.stream?.resize({ cols, rows });
  }

  private async release(): Promise<void> {
    await this.opened;
    this.isReleased = true;
    this.stream?.end(0, { isLost: true });
    await this.exited;
  }

  async close(): Promise<void> {
    await this.opened;
    const { stream } = this;
    if (this.isLost) return this.exited;
    if (stream && this.isOpen) {
      // The pane's own process is left to print the exit code.
      if (this.supervisor) sendSignal(stream.pid, "SIGTERM");
      for (const until = performance.now() + EXIT_WAIT_MS; this.isOpen && performance.now() < until; ) {
        // Repeated, because a new pane may not have started its program yet.
        if (!this.supervisor) await this.tree.end(stream.pid);
        await waitAtMost(EXIT_POLL_MS, this.exited);
      }
    }
    stream?.end();
    await this.exited;
    await this.tree.end();
  }
}

export const tmuxBackend =
  (spec: PaneSpec): Backend =>
  (program, size, listener) =>
    new TmuxChannel(program, size, listener, spec);
