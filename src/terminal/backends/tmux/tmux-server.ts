import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { quote } from "shell-quote";
import { messageOf } from "../../../common/errors.js";
import { exists, impersonatedAccount } from "../../../common/impersonation.js";
import { MAX_SOCKET_ADDRESS_BYTES, SYSTEM_PATH } from "../../../common/locations.js";
import { childStdio } from "../../../common/process/children.js";
import { findProgram } from "../find-program.js";
import { decodePaneOption } from "./pane-snapshot.js";
import { TmuxControl } from "./tmux-control.js";
import { INITIAL_WINDOW, type TmuxPane, tmuxFailed } from "./tmux-pane.js";

const SOCKET = "tmux.sock";
/** A symlink to the tmux binary, so that a later daemon uses the same version as the server. */
const PROGRAM = "tmux";
/** A server that is exiting, because its last session has just ended, disconnects a new client. */
const ATTEMPTS = 3;
const ANSWER_MS = 10_000;
const MAX_LISTING_BYTES = 64 * 1024 * 1024;
/** A screen of that size is kept in memory, and the server's user can give a pane any. */
const MAX_SIZE = { cols: 1000, rows: 500 };

const clampSize = (text: string | undefined, max: number): number => Math.min(Math.max(Number(text) || 0, 2), max);

/** A hung server keeps the client's pipe open, also once the client is gone. */
async function outputOf(child: ChildProcess): Promise<string> {
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), ANSWER_MS);
  const chunks: Buffer[] = [];
  let bytes = 0;
  child.stdout?.on("data", (chunk: Buffer) => {
    bytes += chunk.length;
    if (bytes > MAX_LISTING_BYTES) stop.abort();
    else chunks.push(chunk);
  });
  try {
    await once(child, "close", { signal: stop.signal });
    return Buffer.concat(chunks).toString();
  } finally {
    clearTimeout(timer);
    child.kill("SIGKILL");
    for (const stream of child.stdio) stream?.destroy();
  }
}

/** The one client that carries all the panes of a session. */
export interface SessionConnection {
  readonly control: TmuxControl;
  setPaused(by: object, isPaused: boolean): void;
  /** Removes the pane. The last one to leave disconnects the client. */
  leave(pane: TmuxPane): Promise<void>;
}

export interface ListedPane {
  readonly session: string;
  readonly id: string;
  readonly size: { readonly cols: number; readonly rows: number };
  readonly record: unknown;
  readonly holder: unknown;
}

interface Client {
  readonly child: ChildProcess;
  readonly control: TmuxControl;
  readonly pausedBy: Set<object>;
  readonly closed: Promise<unknown>;
  users: number;
}

/** The private tmux server, whose socket is in a directory that no sandbox exposes. It reads no configuration file. */
export class TmuxServer {
  /** The pid of the server that last had a pane. */
  pid: number | undefined;
  private readonly clients = new Map<string, Client>();
  private queue: Promise<unknown> = Promise.resolve();

  constructor(private readonly folder: string) {}

  get mayRun(): boolean {
    return exists(join(this.folder, SOCKET));
  }

  /** Throws if tmux is in none of `folders`. */
  locate(folders: readonly string[]): void {
    const file = findProgram("tmux", folders);
    if (this.clients.size > 0 && exists(join(this.folder, PROGRAM))) return;
    rmSync(join(this.folder, PROGRAM), { force: true });
    symlinkSync(file, join(this.folder, PROGRAM));
  }

  attachCommand(session: string): string {
    const socket = join(this.folder, SOCKET);
    const attach = (address: string): string => `tmux -S ${quote([address])} attach -t ${session}`;
    return Buffer.byteLength(socket) <= MAX_SOCKET_ADDRESS_BYTES
      ? attach(socket)
      : `(cd ${quote([this.folder])} && ${attach(SOCKET)})`;
  }

  async panes(): Promise<ListedPane[]> {
    const format = "#{pid} #{pane_id} #{pane_width} #{pane_height} #{@ptygate} #{@ptygate-holder} #{session_name}";
    const listing = await outputOf(this.start(["list-panes", "-a", "-F", format]));
    return listing.split("\n").flatMap((line) => {
      const [pid, id = "", cols, rows, record, holder, ...name] = line.split(" ");
      if (!record) return [];
      this.pid = Number(pid);
      const size = { cols: clampSize(cols, MAX_SIZE.cols), rows: clampSize(rows, MAX_SIZE.rows) };
      return [
        { session: name.join(" "), id, size, record: decodePaneOption(record), holder: decodePaneOption(holder) },
      ];
    });
  }

  /** What is stored with each pane. Throws unless the server has answered, or is surely gone. */
  async records(): Promise<unknown[]> {
    if (!this.mayRun) return [];
    const child = this.start(["list-panes", "-a", "-F", "#{@ptygate}"]);
    const [listing, stderr] = await Promise.all([outputOf(child), child.stderr ? text(child.stderr) : ""]);
    if (child.exitCode !== 0 && !stderr.startsWith("no server running")) throw tmuxFailed(stderr.trim());
    return listing.split("\n").map((line) => decodePaneOption(line));
  }

  /** Creates the session if there is none. Nothing else changes the server until `work` is done. */
  inSession(session: string, work: (connection: SessionConnection) => Promise<void>): Promise<void> {
    return this.serialized(async () => {
      const known = this.clients.get(session);
      const isAlive = known && !(await known.control.ask(["has-session"])).isError;
      const client = isAlive ? known : await this.attach(session);
      client.users++;
      await work({
        control: client.control,
        setPaused(by, isPaused) {
          client.pausedBy[isPaused ? "add" : "delete"](by);
          client.child.stdout?.[client.pausedBy.size > 0 ? "pause" : "resume"]();
        },
        leave: (pane) => this.serialized(() => this.leave(session, client, pane)),
      });
    });
  }

  private async leave(session: string, client: Client, pane: TmuxPane): Promise<void> {
    await pane.remove();
    if (--client.users > 0) return;
    if (this.clients.get(session) === client) this.clients.delete(session);
    client.child.stdin?.end();
    await client.closed;
  }

  private serialized(work: () => Promise<void>): Promise<void> {
    const done = this.queue.then(work);
    this.queue = done.catch(() => undefined);
    return done;
  }

  private async attach(session: string, attempt = 1): Promise<Client> {
    const child = this.start(["-C", "new-session", "-A", "-s", session, ...INITIAL_WINDOW]);
    const control = new TmuxControl((lines) => child.stdin?.write(lines));
    const noteError = (message: string): void => {
      control.lastError = message.trim();
    };
    child.stdin?.on("error", () => undefined);
    child.stdout?.on("data", (chunk: Buffer) => control.receive(chunk));
    child.stderr?.setEncoding("utf8").on("data", noteError);
    // The server also has the client's pipes open, so wait for `exit` and not for `close`.
    const closed = once(child, "exit")
      .catch((error) => noteError(messageOf(error)))
      .then(() => new Promise(setImmediate))
      .then(() => {
        control.end();
        for (const stream of child.stdio) stream?.destroy();
      });
    const timer = setTimeout(() => child.kill("SIGKILL"), ANSWER_MS);
    const isAttached = await control.attached.finally(() => clearTimeout(timer));
    if (!isAttached) {
      await closed;
      if (attempt < ATTEMPTS && !child.killed) return this.attach(session, attempt + 1);
      throw tmuxFailed(control.lastError);
    }
    this.pid = Number((await control.ask(["display-message", "-p", "#{pid}"])).lines[0]) || this.pid;
    const client = { child, control, closed, pausedBy: new Set<object>(), users: 0 };
    this.clients.set(session, client);
    return client;
  }

  private start(args: readonly string[]): ChildProcess {
    const socket = join(this.folder, SOCKET);
    const address = Buffer.byteLength(socket) <= MAX_SOCKET_ADDRESS_BYTES ? socket : SOCKET;
    return spawn(join(this.folder, PROGRAM), ["-u", "-f", "/dev/null", "-S", address, ...args], {
      cwd: this.folder,
      // The server inherits this environment, which must contain no MCP client's variables.
      env: { PATH: SYSTEM_PATH, HOME: impersonatedAccount()?.home ?? process.env.HOME, SHELL: "/bin/sh" },
      stdio: childStdio("pipe", "pipe", "pipe"),
      detached: true,
    });
  }
}
