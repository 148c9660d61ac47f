import { type ChildProcess, spawn } from "node:child_process";
import { deserializeMessage, type JSONRPCMessage, serializeMessage } from "@modelcontextprotocol/client";
import { tryOrUndefined } from "../common/errors.js";
import { childStdio } from "../common/process/children.js";
import { printable } from "../common/text/printable.js";
import { Supervisor } from "../sandbox/supervisor/supervisor.js";
import { errorResponse, type UpstreamTransport } from "./transport.js";
import { ConnectionError, type StdioTarget, tooLarge } from "./types.js";

const NEWLINE = 10;
/** Many servers print a banner. More than this in a row, in lines or multiples of the size limit, is a flood. */
const MAX_GARBAGE = { lines: 1000, limits: 16 };
/** Far more is kept than shown, so that a secret is masked before anything cuts it. */
const STRAY_CHARS = { kept: 32_768, shown: 400 };
const EDGE_BYTES = 80;
const ID_AT_EDGE = [
  /^\{\s*(?:"jsonrpc":\s*"2.0",\s*)?"id":\s*(\d+),\s*(?:"jsonrpc":\s*"2.0",\s*)?"(?:result|error)"/,
  /"id":\s*(\d+)\s*(?:,\s*"jsonrpc":\s*"2.0"\s*)?\}\s*$/,
];
/** How long a server has to exit after its input ends, and after SIGTERM. */
const GRACE_MS = { input: 300, signal: 2000 };
/** A child of the server may keep its output open indefinitely. */
const DRAIN_MS = 200;

/** Runs a server's process. The SDK's transport would leak every terminal's descriptor to it, and has no supervisor. */
export class StdioTransport implements UpstreamTransport {
  onmessage?: UpstreamTransport["onmessage"];
  onclose?: () => void;
  closeReason: ConnectionError | undefined;
  #child: ChildProcess | undefined;
  #supervisor: Supervisor | undefined;
  #ended: Promise<void> = Promise.resolve();
  #isClosed = false;
  #parts: Buffer[] = [];
  #lineBytes = 0;
  /** Of a line that is too long, only the two ends are kept. */
  #edges: [head: string, tail: string] | undefined;
  #garbage = { lines: 0, bytes: 0 };
  #printed = "";

  constructor(
    private readonly target: StdioTarget,
    private readonly maxBytes: number,
  ) {}

  async start(): Promise<void> {
    const { program, supervision, directory } = this.target;
    this.#supervisor = supervision && (await Supervisor.prepare(program, directory, supervision));
    if (this.#isClosed) return this.#supervisor?.close();
    const { argv, cwd, env } = this.#supervisor?.program ?? program;
    const stdio = childStdio("pipe", "pipe", "pipe");
    const child = spawn(argv[0], argv.slice(1), { cwd, env, detached: true, stdio });
    this.#child = child;
    child.stdin?.on("error", () => undefined);
    child.stdout?.on("data", (chunk: Buffer) => this.#receive(chunk));
    child.stderr?.setEncoding("utf8").on("data", (text: string) => this.#noteStray(text));
    this.#ended = new Promise<string>((resolve) => {
      const exited = (): void => resolve(`It ended with ${child.signalCode ?? `code ${child.exitCode}`}.`);
      child.once("error", ({ message }) => resolve(`It could not be started: ${message}.`));
      child.once("close", exited).once("exit", () => setTimeout(exited, DRAIN_MS).unref());
    }).then((why) => {
      this.#signal("SIGKILL");
      this.#supervisor?.close();
      for (const stream of child.stdio) stream?.destroy();
      this.#markClosed(new ConnectionError(why));
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    const input = this.#child?.stdin;
    if (input && input.writableLength > MAX_GARBAGE.limits * this.maxBytes)
      this.#fail(new ConnectionError("It has stopped reading its input."));
    if (this.#isClosed || !input) throw this.closeReason ?? new ConnectionError("It is not running.");
    input.write(serializeMessage(message));
  }

  async close(): Promise<void> {
    this.#markClosed();
    this.#child?.stdin?.end();
    // A supervisor escalates to SIGKILL by itself, for its whole tree.
    const timers = [setTimeout(() => this.#signal("SIGTERM"), GRACE_MS.input)];
    if (!this.#supervisor) timers.push(setTimeout(() => this.#signal("SIGKILL"), GRACE_MS.signal));
    await this.#ended;
    for (const timer of timers) clearTimeout(timer);
  }

  strayOutput(mask: (text: string) => string): string {
    const text = mask(this.#printed).trim().replace(/\s+/g, " ").slice(-STRAY_CHARS.shown);
    return text && ` Outside the protocol it printed: "${printable(text)}"`;
  }

  #signal(name: NodeJS.Signals): void {
    const pid = this.#child?.pid;
    if (pid) tryOrUndefined(() => process.kill(-pid, name));
  }

  #markClosed(reason?: ConnectionError): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.closeReason = reason;
    this.onclose?.();
  }

  #fail(reason: ConnectionError): void {
    this.#markClosed(reason);
    this.#child?.stdout?.destroy();
    void this.close();
  }

  #noteStray(text: string): void {
    this.#printed = (this.#printed + text).slice(-STRAY_CHARS.kept);
  }

  #receive(chunk: Buffer): void {
    for (let from = 0; from < chunk.length && !this.#isClosed; ) {
      const end = chunk.indexOf(NEWLINE, from);
      this.#add(chunk.subarray(from, end < 0 ? undefined : end));
      if (end >= 0) this.#endLine();
      const { lines, bytes } = this.#garbage;
      if (lines > MAX_GARBAGE.lines || bytes + this.#lineBytes > MAX_GARBAGE.limits * this.maxBytes) {
        this.#fail(this.#edges ? tooLarge(this.maxBytes) : new ConnectionError("It keeps printing what is not MCP."));
      }
      from = end < 0 ? chunk.length : end + 1;
    }
  }

  #add(part: Buffer): void {
    this.#lineBytes += part.length;
    this.#parts.push(part);
    if (this.#lineBytes <= this.maxBytes) return;
    const bytes = Buffer.concat(this.#parts.splice(0));
    const [head, tail] = this.#edges ?? [bytes.toString("latin1", 0, EDGE_BYTES), ""];
    this.#edges = [head, (tail + bytes.subarray(-EDGE_BYTES).toString("latin1")).slice(-EDGE_BYTES)];
  }

  #endLine(): void {
    const [edges, line] = [this.#edges, Buffer.concat(this.#parts.splice(0)).toString()];
    this.#edges = undefined;
    this.#lineBytes = 0;
    const message = edges ? undefined : tryOrUndefined(() => deserializeMessage(line));
    if (edges) this.#rejectOversized(edges);
    else if (message) {
      this.#garbage = { lines: 0, bytes: 0 };
      this.#deliver(message);
    } else {
      this.#garbage = { lines: this.#garbage.lines + 1, bytes: this.#garbage.bytes + line.length };
      this.#noteStray(`${line}\n`);
    }
  }

  /** The SDK throws on some messages, such as a stray answer that is nested too deeply to quote. */
  #deliver(message: JSONRPCMessage): void {
    try {
      this.onmessage?.(message);
    } catch {
      this.#fail(new ConnectionError("It sent a message that cannot be read."));
    }
  }

  /** If the message's id is visible, only that call fails, and the server keeps its state. */
  #rejectOversized(edges: readonly string[]): void {
    const id = ID_AT_EDGE.map((pattern, at) => pattern.exec(edges[at] ?? "")?.[1]).find(Boolean);
    if (id === undefined) this.#fail(tooLarge(this.maxBytes));
    else this.onmessage?.(errorResponse(Number(id), tooLarge(this.maxBytes, { isFatal: false })));
  }
}
