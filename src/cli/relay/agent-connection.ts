import { firstLine } from "../../common/line-reader.js";
import { printable } from "../../common/text/printable.js";
import { connectOrStart } from "../../daemon/client/launch.js";
import { destroyIfHung } from "../../daemon/client/watchdog.js";
import { type AgentHello, type AgentWelcome, PROTOCOL, readReply } from "../../daemon/sockets/protocol.js";
import type { DaemonSocket } from "../../daemon/sockets/unix-socket.js";
import { buildMismatch, ownIdentity, stopLegacyDaemonIfIdle } from "../daemon/build-mismatch.js";
import { DaemonFilesMissing, explainDaemonError } from "../daemon/missing-files.js";

/** A daemon that is exiting accepts a connection and drops it. The next attempt starts a new one. */
const ATTEMPTS = 3;

export interface AgentConnection {
  /** Paused, with the daemon ready for MCP. */
  readonly socket: DaemonSocket;
  /** Set for a daemon that is too old to report that its failures are caused by being outdated. */
  readonly outdated?: string;
  readonly wrap?: AgentWelcome["wrap"];
}

export async function connectAsAgent(hello: AgentHello): Promise<AgentConnection> {
  for (let attempt = 1; ; attempt++) {
    const mayRetry = attempt < ATTEMPTS;
    const socket = await connectOrStart(hello.env, "agent");
    const { locations } = socket;
    socket.write(`${JSON.stringify({ protocol: PROTOCOL, ...ownIdentity(), ...hello })}\n`);
    const line = await firstLine(socket).finally(destroyIfHung(socket));
    if (line === undefined && mayRetry) continue;
    let welcome: AgentWelcome;
    try {
      welcome = readReply<AgentWelcome>(line);
    } catch (error) {
      socket.destroy();
      const cause = await explainDaemonError(error, locations);
      if (cause instanceof DaemonFilesMissing && mayRetry && (await stopLegacyDaemonIfIdle(socket))) continue;
      throw cause;
    }
    if (!welcome.build && mayRetry && ((await stopLegacyDaemonIfIdle(socket)) || socket.destroyed)) {
      socket.destroy();
      continue;
    }
    const mismatch = buildMismatch(welcome, locations.isService)?.detail;
    for (const warning of [...welcome.warnings, ...(mismatch ? [mismatch] : [])]) {
      process.stderr.write(`ptygate: ${printable(warning)}\n`);
    }
    return { socket, outdated: welcome.build ? undefined : mismatch, wrap: welcome.wrap };
  }
}
