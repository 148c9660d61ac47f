// Import this file only dynamically: the MCP client library is slow to load, and no other command needs it.
import { Client, ProtocolError, serializeMessage, type Transport } from "@modelcontextprotocol/client";
import { GateError } from "../../common/errors.js";
import { onLines } from "../../common/line-reader.js";
import { VERSION } from "../../common/package-info.js";
import { MAX_TIMER_MS } from "../../common/timers.js";
import { destroyIfHung } from "../../daemon/client/watchdog.js";
import { daemonGone } from "../../daemon/sockets/protocol.js";
import type { DaemonSocket } from "../../daemon/sockets/unix-socket.js";
import type { RenderedResult } from "../../gateway/result.js";

export type CallTool = (name: string, args: Record<string, unknown>) => Promise<RenderedResult>;

/** The watchdog detects a hung daemon, so a slow call is not an error. */
const NO_TIMEOUT = { timeout: MAX_TIMER_MS };

/** Calls tools over the agent socket, so that `ptygate run` passes through exactly the same gate as an agent. */
export async function toolCaller(socket: DaemonSocket): Promise<CallTool> {
  destroyIfHung(socket, "The command may have run in part, and may go on if the daemon continues.");
  const transport: Transport = {
    async start() {
      onLines(socket, (line) => transport.onmessage?.(JSON.parse(line)));
      socket.resume().once("close", () => transport.onclose?.());
    },
    async send(message) {
      if (socket.destroyed) throw daemonGone(socket);
      socket.write(serializeMessage(message));
    },
    close: async () => void socket.end(),
  };
  function rethrow(error: unknown): never {
    throw error instanceof ProtocolError
      ? new GateError("internal", { what: error.message, next: "" })
      : daemonGone(socket);
  }
  const client = new Client({ name: "ptygate run", version: VERSION });
  await client.connect(transport, NO_TIMEOUT).catch(rethrow);
  return async (name, args) =>
    (await client.callTool({ name, arguments: args }, NO_TIMEOUT).catch(rethrow)).structuredContent as RenderedResult;
}
