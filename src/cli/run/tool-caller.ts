import { GateError } from "../../common/errors.js";
import { onLines } from "../../common/line-reader.js";
import { VERSION } from "../../common/package-info.js";
import { destroyIfHung } from "../../daemon/client/watchdog.js";
import { type AgentHello, daemonGone } from "../../daemon/sockets/protocol.js";
import type { DaemonSocket } from "../../daemon/sockets/unix-socket.js";
import type { Result } from "../../gateway/result.js";
import { connectAsAgent } from "../relay/agent-connection.js";

interface Response {
  readonly id?: number;
  readonly result?: { readonly structuredContent: Result };
  readonly error?: { readonly message: string };
}

/** Calls tools over the agent socket, so that `ptygate run` meets exactly the gate that an agent meets. */
export class ToolCaller {
  readonly #waiting = new Map<number, (response: Response | undefined) => void>();
  #lastId = 0;

  private constructor(private readonly socket: DaemonSocket) {
    destroyIfHung(socket, "The command may have run in part, and may go on if the daemon continues.");
    onLines(socket, (line) => {
      const response: Response = JSON.parse(line);
      this.#waiting.get(response.id ?? 0)?.(response);
    });
    socket.resume().once("close", () => {
      for (const settle of this.#waiting.values()) settle(undefined);
    });
  }

  static async connect(hello: AgentHello): Promise<ToolCaller> {
    const caller = new ToolCaller((await connectAsAgent(hello)).socket);
    const clientInfo = { name: "ptygate run", version: VERSION };
    await caller.#request("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo });
    caller.#write({ method: "notifications/initialized" });
    return caller;
  }

  async call(name: string, args: object): Promise<Result> {
    return (await this.#request("tools/call", { name, arguments: args })).structuredContent;
  }

  close(): void {
    this.socket.end();
  }

  async #request(method: string, params: object): Promise<NonNullable<Response["result"]>> {
    if (this.socket.destroyed) throw daemonGone(this.socket);
    const id = ++this.#lastId;
    this.#write({ id, method, params });
    const response = await new Promise<Response | undefined>((resolve) => this.#waiting.set(id, resolve));
    this.#waiting.delete(id);
    if (response?.result) return response.result;
    throw response?.error
      ? new GateError("internal", { what: response.error.message, next: "" })
      : daemonGone(this.socket);
  }

  #write(message: object): void {
    this.socket.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }
}
