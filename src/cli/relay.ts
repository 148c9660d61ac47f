import type { Socket } from "node:net";
import { type ErrorCode, GateError, messageOf } from "../common/errors.js";
import { onLines } from "../common/lines.js";
import type { Hello } from "../daemon/protocol.js";
import { connectAsAgent } from "./agent-link.js";
import { failureReply, type Message, parseMessage, type RequestId } from "./relay-messages.js";

/** The SDK drops a connection at 10 MB. A command of 1 MB fits in this however it is escaped. */
const MAX_MESSAGE_BYTES = 8 * 1024 * 1024;

/** How long a client that has closed stdin still gets answers. */
const PARTING_MS = 2000;

const REPLAY_ID = "ptygate-replay";

const DAEMON_LOST =
  "The ptygate daemon stopped during this call, so a command may have run in part. Its terminals ended with it, " +
  "unless they are in tmux. The next call connects anew. Check what was done before you repeat anything.";

const toClient = (line: string): boolean => process.stdout.write(`${line}\n`);

/** A write to a Unix socket whose far end has closed fails at once, before any event tells of that. */
function trySend(socket: Socket, line: string): boolean {
  socket.write(`${line}\n`);
  return socket.writable;
}

/** Passes lines between the client and the daemon, and knows just enough of MCP to outlive a daemon. */
class Relay {
  #socket: Socket | undefined;
  /** Lines that wait for a daemon to start. */
  #backlog: string[] | undefined;
  /** The client's requests that have no answer yet. */
  readonly #open = new Map<RequestId, Message>();
  /** What a new daemon must hear first. */
  #handshake: string[] = [];
  /** Counts daemons. Each numbers its dialogs from zero, and an answer to one must never count for another's. */
  #generation = 0;
  readonly #openDialogs = new Map<string, RequestId>();
  #isParting = false;

  constructor(private readonly hello: Hello) {}

  async connect(): Promise<void> {
    const socket = await connectAsAgent(this.hello);
    this.#generation++;
    this.#socket = socket;
    onLines(socket, (line) => this.#fromDaemon(line));
    socket.once("close", () => this.#onLost(socket)).resume();
    for (const line of this.#handshake) socket.write(`${line}\n`);
  }

  fromClient(line: string): void {
    const message = parseMessage(line);
    if (!message) {
      if (line.trim()) toClient(failureReply({}, "invalid", "That line is not a JSON-RPC message."));
      return;
    }
    const { id, method } = message;
    if (method === undefined) this.#answerDialog(message);
    else if (Buffer.byteLength(line) > MAX_MESSAGE_BYTES) {
      const text = "Nothing ran. The message is above 8 MB, and a command may hold 1 MB. Send it in parts.";
      if (id !== undefined) toClient(failureReply(message, "invalid", text));
    } else {
      if (method === "notifications/cancelled") this.#open.delete(message.params?.requestId ?? "");
      if (method === "notifications/initialized") this.#handshake.push(line);
      this.#toDaemon(line, id !== undefined);
      // Only now, so that it does not fail with the calls of a daemon that it never reached.
      if (id !== undefined) this.#open.set(id, message);
    }
  }

  part(): void {
    this.#isParting = true;
    setTimeout(() => process.exit(0), PARTING_MS).unref();
    this.#endIfAnswered();
  }

  #toDaemon(line: string, isRequest: boolean): void {
    if (this.#backlog) {
      this.#backlog.push(line);
      return;
    }
    if (this.#socket && !trySend(this.#socket, line)) this.#onLost(this.#socket);
    if (!this.#socket && isRequest) void this.#reconnect(line);
  }

  async #reconnect(line: string): Promise<void> {
    const backlog = [line];
    this.#backlog = backlog;
    try {
      await this.connect();
      for (const waiting of backlog) this.#socket?.write(`${waiting}\n`);
    } catch (error) {
      this.#failAll(error instanceof GateError ? error.code : "unavailable", `Nothing ran. ${messageOf(error)}`);
    }
    this.#backlog = undefined;
  }

  #fromDaemon(line: string): void {
    const message = parseMessage(line) ?? {};
    const { id, method, params } = message;
    if (id === REPLAY_ID) return;
    if (method !== undefined && id !== undefined) {
      this.#openDialogs.set(this.#dialogId(id), id);
      toClient(JSON.stringify({ ...message, id: this.#dialogId(id) }));
    } else if (method === "notifications/cancelled" && params?.requestId !== undefined) {
      this.#cancelDialog(this.#dialogId(params.requestId));
    } else {
      toClient(line);
      if (id !== undefined) this.#onAnswered(id, message);
    }
  }

  #onAnswered(id: RequestId, answer: Message): void {
    const request = this.#open.get(id);
    this.#open.delete(id);
    if (request?.method === "initialize" && answer.result) {
      this.#handshake = [JSON.stringify({ ...request, id: REPLAY_ID }), ...this.#handshake.slice(-1)];
    }
    this.#endIfAnswered();
  }

  #dialogId(id: RequestId): string {
    return `ptygate-${this.#generation}-${id}`;
  }

  #answerDialog(message: Message): void {
    const id = this.#openDialogs.get(String(message.id));
    this.#openDialogs.delete(String(message.id));
    if (id !== undefined) this.#socket?.write(`${JSON.stringify({ ...message, id })}\n`);
  }

  #cancelDialog(requestId: string): void {
    if (!this.#openDialogs.delete(requestId)) return;
    toClient(JSON.stringify({ jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId } }));
  }

  #onLost(socket: Socket): void {
    if (socket !== this.#socket) return;
    socket.destroy();
    this.#socket = undefined;
    for (const id of this.#openDialogs.keys()) this.#cancelDialog(id);
    this.#failAll("unavailable", DAEMON_LOST);
  }

  #failAll(code: ErrorCode, text: string): void {
    for (const request of this.#open.values()) toClient(failureReply(request, code, text));
    this.#open.clear();
    this.#endIfAnswered();
  }

  #endIfAnswered(): void {
    if (this.#isParting && this.#open.size === 0) this.#socket?.end();
  }
}

/** Serves MCP on stdio. Throws before reading anything if the daemon refuses the flags or the policy. */
export async function relay(hello: Hello): Promise<void> {
  const link = new Relay(hello);
  await link.connect();
  onLines(process.stdin, (line) => link.fromClient(line));
  process.stdin.once("end", () => link.part());
}
