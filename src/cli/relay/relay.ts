import type { Socket } from "node:net";
import { type ErrorCode, GateError, messageOf } from "../../common/errors.js";
import { onLines } from "../../common/line-reader.js";
import { Watchdog } from "../../daemon/client/watchdog.js";
import { DaemonHungError } from "../../daemon/daemon-process.js";
import type { AgentHello } from "../../daemon/sockets/protocol.js";
import { type ClientFlags, helloOf } from "../client-flags.js";
import { isAboutMissingFile } from "../daemon/missing-files.js";
import { connectAsAgent } from "./agent-connection.js";
import {
  failureReply,
  type JsonRpcMessage,
  messageFromEdges,
  parseMessage,
  type RequestId,
  ranInDefaultTerminal,
} from "./json-rpc.js";

/** The SDK drops a connection at 10 MB. A command of 1 MB fits in this however it is escaped. */
const MAX_MESSAGE_BYTES = 8 * 1024 * 1024;

/** How long a client that has closed stdin still gets answers. */
const DRAIN_MS = 2000;

/** How long a relay that cannot serve waits for a first request, to answer it with the error. */
const FIRST_REQUEST_MS = 500;

const REPLAY_ID = "ptygate-replay";

const DAEMON_LOST =
  "The ptygate daemon stopped during this call, so a command may have run in part. Its terminals ended with it, " +
  "unless they are in tmux. The next call reconnects. Check what was done before you repeat anything.";

const TOO_LARGE = "Nothing ran. The message is above 8 MB, and a command is limited to 1 MB. Send it in parts.";

const MAY_HAVE_RUN =
  "Tell the user. This call had been sent, so it may have run in part, and may still run when the daemon continues. " +
  "Check what was done before you repeat it.";

const codeOf = (error: unknown): ErrorCode => (error instanceof GateError ? error.code : "unavailable");

const cancellation = (requestId: RequestId): string =>
  JSON.stringify({ jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId } });

const toClient = (line: string): boolean => process.stdout.write(`${line}\n`);

/** A write to a Unix socket whose peer has closed fails at once, before any event reports the close. */
function trySend(socket: Socket, line: string): boolean {
  socket.write(`${line}\n`);
  return socket.writable;
}

/** Passes lines between the client and the daemon, and parses just enough MCP to survive a daemon restart. */
class Relay {
  #socket: Socket | undefined;
  #watchdog: Watchdog | undefined;
  #outdated: string | undefined;
  /** Lines that wait for a daemon to start, or for a hung one to recover. */
  #backlog: string[] | undefined;
  /** The client's requests that have no answer yet. */
  readonly #open = new Map<RequestId, JsonRpcMessage>();
  /** The handshake to replay to a new daemon. */
  #handshake: string[] = [];
  /** Counts daemons. Each numbers its dialogs from zero, and an answer to one must never count for another's. */
  #generation = 0;
  readonly #openDialogs = new Map<string, RequestId>();
  #isDraining = false;
  /** The id need only be unique, and loading node:crypto would delay every client's start. */
  readonly #identity = { id: `${process.pid}-${Date.now()}-${Math.random().toString(36)}`, hadShell: false };

  constructor(private readonly hello: AgentHello) {}

  async connect(): Promise<void> {
    const { socket, outdated } = await connectAsAgent({ ...this.hello, relay: this.#identity });
    this.#generation++;
    this.#socket = socket;
    this.#outdated = outdated;
    this.#watchdog = new Watchdog(socket, {
      isWaiting: () => this.#calls().length > 0 || this.#backlog !== undefined,
      onHung: (pid) => this.#onHung((effect) => new DaemonHungError(socket.locations, pid, effect).message),
      onRecovered: () => this.#sendBacklog(),
    });
    onLines(socket, (line) => this.#fromDaemon(line), { onExcess: (head) => (tail) => this.#onHugeAnswer(head, tail) });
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
    // Bytes that are not UTF-8 grow as they are decoded.
    if (Buffer.byteLength(line) > MAX_MESSAGE_BYTES) this.#refuseTooLarge(message);
    else if (method === undefined) this.#answerDialog(message);
    else {
      if (method === "notifications/cancelled") this.#open.delete(message.params?.requestId ?? "");
      if (method === "notifications/initialized") this.#handshake.push(line);
      this.#toDaemon(line, id !== undefined);
      // Registered only after sending, so that it does not fail with the calls of a daemon that it never reached.
      if (id !== undefined) this.#open.set(id, message);
    }
  }

  /** Refuses at once if the start of the line identifies the request, and otherwise at its end. */
  onExcess(head: string): (tail: string) => void {
    const early = messageFromEdges(head);
    // The revision, which decides the form of a result, may be named only at the end.
    if (early.id === undefined || early.method === undefined || this.#handshake.length === 0) {
      return (tail) => this.#refuseTooLarge(messageFromEdges(head, tail));
    }
    this.#refuseTooLarge(early);
    return () => undefined;
  }

  #refuseTooLarge(message: JsonRpcMessage): void {
    const { id, method } = message;
    const reply = failureReply(message, "invalid", TOO_LARGE);
    if (method === undefined && this.#openDialogs.has(String(id))) this.#answerDialog(JSON.parse(reply));
    else if (method === undefined || id !== undefined) toClient(reply);
  }

  #onHugeAnswer(head: string, tail: string): void {
    const { id = "" } = messageFromEdges(head, tail);
    const request = this.#open.get(id);
    if (request) this.#fromDaemon(failureReply(request, "limit_reached", "The call ran, but its result is too large."));
  }

  onStdinEnd(): void {
    this.#isDraining = true;
    setTimeout(() => process.exit(0), DRAIN_MS).unref();
    this.#endIfAnswered();
  }

  #toDaemon(line: string, isRequest: boolean): void {
    if (isRequest) this.#watchdog?.arm();
    if (isRequest && this.#watchdog?.isHung) this.#backlog ??= [];
    if (this.#backlog) {
      this.#backlog.push(line);
      return;
    }
    if (this.#socket && !trySend(this.#socket, line)) this.#onLost(this.#socket);
    if (!this.#socket && isRequest) void this.#reconnect([line]);
  }

  async #reconnect(backlog: string[]): Promise<void> {
    this.#backlog = backlog;
    try {
      await this.connect();
      this.#sendBacklog();
    } catch (error) {
      this.#backlog = undefined;
      this.#fail(codeOf(error), `Nothing ran. ${messageOf(error)}`);
    }
  }

  #sendBacklog(): void {
    for (const waiting of this.#backlog ?? []) this.#socket?.write(`${waiting}\n`);
    this.#backlog = undefined;
    this.#watchdog?.arm();
  }

  /**
   * The connection stays, or the daemon would close this client's terminals when it resumes. Sent requests are
   * cancelled, and no more are sent until it answers again.
   */
  #onHung(describe: (effect: string) => string): void {
    const wasSent = this.#backlog === undefined;
    this.#backlog = undefined;
    const calls = this.#calls();
    if (wasSent) for (const id of calls) this.#socket?.write(`${cancellation(id)}\n`);
    for (const id of this.#openDialogs.keys()) this.#cancelDialog(id);
    this.#fail("unavailable", wasSent ? describe(MAY_HAVE_RUN) : `Nothing ran. ${describe("Tell the user.")}`, calls);
  }

  /** The open requests that expect an answer. A subscription stays open indefinitely. */
  #calls(): RequestId[] {
    return [...this.#open].filter(([, { method }]) => method !== "subscriptions/listen").map(([id]) => id);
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
    } else if (id === undefined || id === null) toClient(line);
    else this.#onAnswer(id, message, line);
  }

  #onAnswer(id: RequestId, answer: JsonRpcMessage, line: string): void {
    const request = this.#open.get(id);
    // The client has cancelled it, or has already received a failure for it.
    if (!request) return;
    this.#open.delete(id);
    this.#identity.hadShell ||= ranInDefaultTerminal(request, answer);
    const { isError, structuredContent, content } = Object(answer.result);
    const failure = this.#outdated && isError && (structuredContent?.message ?? content?.[0]?.text);
    const isExplained = typeof failure === "string" && isAboutMissingFile(failure);
    toClient(isExplained ? failureReply(request, "unavailable", `${this.#outdated} It failed with: ${failure}`) : line);
    if (request.method === "initialize" && answer.result) {
      this.#handshake = [JSON.stringify({ ...request, id: REPLAY_ID }), ...this.#handshake.slice(-1)];
    }
    this.#endIfAnswered();
  }

  #dialogId(id: RequestId): string {
    return `ptygate-${this.#generation}-${id}`;
  }

  #answerDialog(message: JsonRpcMessage): void {
    const id = this.#openDialogs.get(String(message.id));
    this.#openDialogs.delete(String(message.id));
    if (id !== undefined) this.#socket?.write(`${JSON.stringify({ ...message, id })}\n`);
  }

  #cancelDialog(requestId: string): void {
    if (this.#openDialogs.delete(requestId)) toClient(cancellation(requestId));
  }

  #onLost(socket: Socket): void {
    if (socket !== this.#socket) return;
    socket.destroy();
    this.#socket = this.#watchdog = undefined;
    for (const id of this.#openDialogs.keys()) this.#cancelDialog(id);
    // The backlog never reached the hung daemon, so it is safe to send to a new one.
    if (this.#backlog) void this.#reconnect(this.#backlog);
    else this.#fail("unavailable", DAEMON_LOST);
  }

  #fail(code: ErrorCode, text: string, ids: readonly RequestId[] = [...this.#open.keys()]): void {
    for (const id of ids) {
      toClient(failureReply(this.#open.get(id) ?? { id }, code, text));
      this.#open.delete(id);
    }
    this.#endIfAnswered();
  }

  #endIfAnswered(): void {
    if (this.#isDraining && this.#open.size === 0) this.#socket?.end();
  }
}

/** Many clients never show a server's stderr, so the request that waits is given the reason too. */
function failFirstRequest(error: unknown): Promise<unknown> {
  return new Promise((resolve) => {
    const answer = (line: string): void => {
      const message = parseMessage(line);
      if (message?.id !== undefined) resolve(toClient(failureReply(message, codeOf(error), messageOf(error))));
    };
    onLines(process.stdin.once("end", resolve), answer, { maxBytes: MAX_MESSAGE_BYTES });
    setTimeout(resolve, FIRST_REQUEST_MS).unref();
  }).finally(() => process.stdin.destroy());
}

/** Serves MCP on stdio. Throws before reading anything if the daemon refuses the flags or the policy. */
export async function relay(flags: ClientFlags): Promise<void> {
  let hello: AgentHello;
  try {
    hello = helloOf(flags);
  } catch (error) {
    // Nothing is misconfigured if a client was merely started in home, so its user has no reason to look at a log.
    await failFirstRequest(error);
    throw error;
  }
  const instance = new Relay(hello);
  await instance.connect().catch(async (error) => {
    if (codeOf(error) === "unavailable") await failFirstRequest(error);
    throw error;
  });
  const limit = { maxBytes: MAX_MESSAGE_BYTES, onExcess: (head: string) => instance.onExcess(head) };
  onLines(process.stdin, (line) => instance.fromClient(line), limit);
  process.stdin.once("end", () => instance.onStdinEnd());
}
