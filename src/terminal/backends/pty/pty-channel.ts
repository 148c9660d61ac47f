import { closeSync, writeSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, resolve } from "node:path";
import { ReadStream } from "node:tty";
import { GateError, messageOf, systemCodeOf, tryOrUndefined } from "../../../common/errors.js";
import { drainDescriptor, sharedBufferOptions } from "../../../common/fs/descriptor-reads.js";
import { hideFromChildren } from "../../../common/process/children.js";
import type { TerminalSize } from "../../../common/terminal-size.js";
import { deferred, waitAtMost } from "../../../common/timers.js";
import type { ProgramSpec } from "../../../sandbox/supervisor/launch-plan.js";
import { NOT_STARTED, Supervisor } from "../../../sandbox/supervisor/supervisor.js";
import type { Backend, Channel, ChannelListener } from "../../channel.js";
import { openSlave } from "./descriptors.js";
import { LocalChannel } from "./local-channel.js";
import { ProcessTree } from "./process-tree.js";

interface Binding {
  fork(
    ...args: [file: string, args: string[], env: string[], cwd: string, cols: number, rows: number, ...rest: unknown[]]
  ): { fd: number; pid: number; pty: string };
  resize(fd: number, cols: number, rows: number, pixelWidth: number, pixelHeight: number): void;
}

let loaded: { binding: Binding; helper: string } | undefined;

/**
 * node-pty's binding without its wrapper, which loses output at exit and spins on a full input queue.
 * That is why package.json pins the exact version.
 */
function nodePty(): { binding: Binding; helper: string } {
  if (loaded) return loaded;
  const require = createRequire(import.meta.url);
  const loader = require.resolve("node-pty/lib/utils.js");
  const { dir, module } = require(loader).loadNativeModule("pty");
  loaded = { binding: module, helper: resolve(dirname(loader), dir, "spawn-helper") };
  return loaded;
}

const SAME_USER = -1;
const MAX_RETRY_MS = 250;
const SUPERVISOR_END_MS = 5000;
/** The kernel drops or reorders an echo that it has no room for, so the echo of each part is read before the next. */
const MAX_WRITE_BYTES = 2048;

class PtyChannel extends LocalChannel implements Channel {
  private readonly child: number;
  protected readonly supervisor: Supervisor | undefined;
  private hasExited = false;
  /** A supervisor that exits normally has ended its tree, which saves a scan of every process on the machine. */
  private isTreeEnded = false;
  private readonly master: number;
  protected readonly device: string;
  /** Kept open so that the terminal ends with its first process, and not when programs happen to close it. */
  private readonly slave: number | undefined;
  private readonly socket: ReadStream;
  private readonly tree = new ProcessTree();
  private readonly exited: Promise<void>;
  private unsent: Buffer = Buffer.alloc(0);
  private retry: NodeJS.Timeout | undefined;

  constructor(
    program: ProgramSpec | Supervisor,
    { cols, rows }: TerminalSize,
    private readonly listener: ChannelListener,
  ) {
    super();
    this.supervisor = program instanceof Supervisor ? program : undefined;
    const { argv, cwd, env } = program instanceof Supervisor ? program.program : program;
    const [file, ...args] = argv;
    const { binding, helper } = nodePty();
    const variables = [...Object.entries(env).map((pair) => pair.join("=")), this.tree.tag];
    const exit = deferred<number>();
    const report = (code: number, signal: number): void => {
      this.isTreeEnded = this.supervisor !== undefined && !signal && code !== NOT_STARTED;
      exit.resolve(signal ? 128 + signal : code);
    };
    const child = binding.fork(file, args, variables, cwd, cols, rows, SAME_USER, SAME_USER, true, helper, report);
    this.child = child.pid;
    this.master = child.fd;
    this.device = child.pty;
    const release = hideFromChildren(child.fd);
    this.tree.rootStarted(child.pid);
    this.slave = openSlave(child.pty);
    this.socket = new ReadStream(child.fd, sharedBufferOptions(listener.data));
    // A read error means that the slave side has closed, which `exit` reports.
    this.socket.on("error", release).on("end", release).resume();
    this.exited = exit.promise.then((exitCode) => {
      this.hasExited = true;
      this.supervisor?.close();
      if (!this.isTreeEnded) this.tree.rootExited(this.pid);
      this.drain();
      listener.unread?.(this.leftUnread());
      this.discardInput(false);
      if (!this.socket.destroyed) release();
      this.socket.destroy();
      if (this.slave !== undefined) closeSync(this.slave);
      listener.exit(exitCode);
    });
  }

  /** Under a supervisor, the first process is the one that it started. */
  get pid(): number {
    return this.supervisor?.root ?? this.child;
  }

  protected get isOpen(): boolean {
    return !this.socket.destroyed;
  }

  get unsentBytes(): number {
    return this.unsent.length;
  }

  write(text: string): void {
    const bytes = Buffer.from(text);
    this.unsent = this.unsent.length > 0 ? Buffer.concat([this.unsent, bytes]) : bytes;
    if (!this.retry) this.send(1);
  }

  /** Node cannot wait for a PTY to become writable, so a full one is retried with exponential backoff. */
  private send(retryMs: number): void {
    this.retry = undefined;
    let written = this.unsent.length;
    try {
      if (!this.socket.destroyed) written = writeSync(this.master, this.unsent.subarray(0, MAX_WRITE_BYTES));
    } catch (error) {
      if (systemCodeOf(error) === "EAGAIN") written = 0;
    }
    this.unsent = this.unsent.subarray(written);
    if (this.unsent.length === 0) return;
    const nextMs = written > 0 ? 1 : Math.min(retryMs * 2, MAX_RETRY_MS);
    this.retry = setTimeout(() => this.send(nextMs), nextMs);
  }

  private leftUnread(): string {
    const lines = this.takeUnread();
    // Ctrl+D makes an unfinished line readable.
    if (this.isOpen) tryOrUndefined(() => writeSync(this.master, "\x04"));
    return lines + this.takeUnread() + this.unsent.toString();
  }

  discardInput(unread: boolean): void {
    clearTimeout(this.retry);
    this.retry = undefined;
    if (this.unsent.length > 0) this.unsent = Buffer.alloc(0);
    if (unread && this.slave !== undefined && !this.socket.destroyed) drainDescriptor(this.slave, () => {});
  }

  drain(): void {
    if (!this.socket.destroyed) drainDescriptor(this.master, this.listener.data);
  }

  setPaused(paused: boolean): void {
    if (paused) this.socket.pause();
    else this.socket.resume();
  }

  resize(cols: number, rows: number): void {
    if (!this.socket.destroyed) nodePty().binding.resize(this.master, cols, rows, 0, 0);
  }

  async close(): Promise<void> {
    if (this.supervisor && !this.hasExited) {
      // The supervisor ends its own tree. If a program in that tree has stopped it, `tree.end` kills it with the rest.
      tryOrUndefined(() => process.kill(this.child, "SIGTERM"));
      await waitAtMost(SUPERVISOR_END_MS, this.exited);
    }
    if (!this.isTreeEnded) await this.tree.end();
    await this.exited;
  }
}

export const openPty: Backend = (program, size, listener) => {
  try {
    return new PtyChannel(program, size, listener);
  } catch (error) {
    throw new GateError("unavailable", {
      what: "No terminal could be started.",
      why: `${messageOf(error).replace(/\.$/, "")}.`,
      next: "Close terminals that are not needed, check that /dev/ptmx and /dev/pts exist, or install ptygate again so that node-pty fits this machine.",
    });
  }
};

/** Starts a real program on a PTY, and throws the reason if it cannot. */
export async function canOpenPty(): Promise<void> {
  const exitCode = await new Promise<number>((exit) => {
    openPty({ argv: ["/bin/sh", "-c", "test -t 0"], cwd: "/", env: {} }, { cols: 80, rows: 24 }, { data() {}, exit });
  });
  if (exitCode === 0) return;
  throw new GateError("unavailable", {
    what: "No terminal could be started.",
    why: `/bin/sh ended with code ${exitCode} on a new PTY.`,
    next: "Install ptygate again so that node-pty fits this machine.",
  });
}
