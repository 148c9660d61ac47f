import { type ChildProcess, spawn } from "node:child_process";
import { deserializeMessage, type JSONRPCMessage, serializeMessage } from "@modelcontextprotocol/client";
import { childStdio } from "../common/process/children.js";
import { tryOrUndefined } from "../common/process/procfs.js";
import { printable } from "../common/text/printable.js";
import { Supervisor } from "../sandbox/supervisor/supervisor.js";
import { errorResponse, type UpstreamTransport } from "./transport.js";
import { ConnectionError, type StdioTarget, tooLarge } from "./types.js";

const NEWLINE = 10;
/** Many servers print a banner. This much in a row is no banner, and costs the daemon its time. */
const MAX_GARBAGE = { lines: 1000, limits: 16 };
/** Far more is kept than shown, so that a secret is masked before anything cuts it. */
const REMARK_CHARS = { kept: 32_768, shown: 400 };
const EDGE_BYTES = 80;
const ID_AT_EDGE = [
  /^\{\s*(?:"jsonrpc":\s*"2.0",\s*)?"id":\s*(\d+),\s*(?:"jsonrpc":\s*"2.0",\s*)?"(?:result|error)"/,
  /"id":\s*(\d+)\s*(?:,\s*"jsonrpc":\s*"2.0"\s*)?\}\s*$/,
];
/** For a server to leave by itself once its input ends, and then for one that was asked to. */
const GRACE_MS = { input: 300, signal: 2000 };
/** A child of the server may hold its output open for good. */
const DRAIN_MS = 200;

/** A server's process. The SDK's own transport would hand it every terminal's descriptor, and knows no supervisor. */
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
    const { program, supervision, folder } = this.target;
    this.#supervisor = supervision && (await Supervisor.prepare(program, folder, supervision));
    if (this.#isClosed) return this.#supervisor?.close();
    const { argv, cwd, env } = this.#supervisor?.program ?? program;
    const child = spawn(argv[0], argv.slice(1), {
      cwd,
      env,
      detached: true,
      stdio: childStdio("pipe", "pipe", "pipe"),
    });
    this.#child = child;
    child.stdin?.on("error", () => undefined);
    child.stdout?.on("data", (chunk: Buffer) => this.#receive(chunk));
    child.stderr?.setEncoding("utf8").on("data", (text: string) => this.#note(text));
    this.#ended = new Promise<string>((resolve) => {
      const exited = (): void => resolve(`It ended with ${child.signalCode ?? `code ${child.exitCode}`}.`);
      child.once("error", ({ message }) => resolve(`It could not be started: ${message}.`));
      child.once("close", exited).once("exit", () => setTimeout(exited, DRAIN_MS).unref());
    }).then((why) => {
      this.#signal("SIGKILL");
      this.#supervisor?.close();
      for (const stream of child.stdio) stream?.destroy();
      this.#hangUp(new ConnectionError(why));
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
    this.#hangUp();
    this.#child?.stdin?.end();
    // A supervisor ends its whole tree, politely and then firmly.
    const timers = [setTimeout(() => this.#signal("SIGTERM"), GRACE_MS.input)];
    if (!this.#supervisor) timers.push(setTimeout(() => this.#signal("SIGKILL"), GRACE_MS.signal));
    await this.#ended;
    for (const timer of timers) clearTimeout(timer);
  }

  strayOutput(mask: (text: string) => string): string {
    const text = mask(this.#printed).trim().replace(/\s+/g, " ").slice(-REMARK_CHARS.shown);
    return text && ` Outside the protocol it printed: "${printable(text)}"`;
  }

  #signal(name: NodeJS.Signals): void {
    const pid = this.#child?.pid;
    if (pid) tryOrUndefined(() => process.kill(-pid, name));
  }

  #hangUp(fault?: ConnectionError): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.closeReason = fault;
    this.onclose?.();
  }

  #fail(fault: ConnectionError): void {
    this.#hangUp(fault);
    this.#child?.stdout?.destroy();
    void this.close();
  }

  #note(text: string): void {
    this.#printed = (this.#printed + text).slice(-REMARK_CHARS.kept);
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
    const message = edges ? undefined : messageIn(line);
    if (edges) this.#refuse(edges);
    else if (message) {
      this.#garbage = { lines: 0, bytes: 0 };
      this.#deliver(message);
    } else {
      this.#garbage = { lines: this.#garbage.lines + 1, bytes: this.#garbage.bytes + line.length };
      this.#note(`${line}\n`);
    }
  }

  /** The library throws on some, such as a stray answer that is nested too deeply to quote. */
  #deliver(message: JSONRPCMessage): void {
    try {
      this.onmessage?.(message);
    } catch {
      this.#fail(new ConnectionError("It sent a message that cannot be read."));
    }
  }

  /** Where its id can be seen, only that call fails, and the server keeps its state. */
  #refuse(edges: readonly string[]): void {
    const id = ID_AT_EDGE.map((pattern, at) => pattern.exec(edges[at] ?? "")?.[1]).find(Boolean);
    if (id === undefined) this.#fail(tooLarge(this.maxBytes));
    else this.onmessage?.(errorResponse(Number(id), tooLarge(this.maxBytes)));
  }
}

function messageIn(line: string): JSONRPCMessage | undefined {
  try {
    return deserializeMessage(line);
  } catch {
    return undefined;
  }
}
