import { firstLine } from "../common/lines.js";
import { visible } from "../common/visible.js";
import { connectOrStart } from "../daemon/launch.js";
import { type Hello, PROTOCOL, readReply, type Welcome } from "../daemon/protocol.js";
import type { DaemonSocket } from "../daemon/sockets.js";
import { destroyIfHung } from "../daemon/watchdog.js";
import { endIfIdle, mismatchWith, ownIdentity } from "./daemon-mismatch.js";
import { DaemonFilesMissing, explained } from "./missing-files.js";

/** A daemon that is just leaving accepts a connection and drops it. The next attempt starts a new one. */
const ATTEMPTS = 3;

export interface AgentLink {
  /** Paused, with the daemon ready for MCP. */
  readonly socket: DaemonSocket;
  /** Set for a daemon that cannot itself explain the failures that come of its being outdated. */
  readonly outdated?: string;
}

export async function connectAsAgent(hello: Hello): Promise<AgentLink> {
  for (let attempt = 1; ; attempt++) {
    const mayRetry = attempt < ATTEMPTS;
    const socket = await connectOrStart(hello.env, "agent");
    const { locations } = socket;
    socket.write(`${JSON.stringify({ protocol: PROTOCOL, ...ownIdentity(), ...hello })}\n`);
    const line = await firstLine(socket).finally(destroyIfHung(socket));
    if (line === undefined && mayRetry) continue;
    let welcome: Welcome;
    try {
      welcome = readReply<Welcome>(line);
    } catch (error) {
      socket.destroy();
      const cause = await explained(error, locations);
      if (cause instanceof DaemonFilesMissing && mayRetry && (await endIfIdle(socket))) continue;
      throw cause;
    }
    if (!welcome.build && mayRetry && ((await endIfIdle(socket)) || socket.destroyed)) {
      socket.destroy();
      continue;
    }
    const mismatch = mismatchWith(welcome, locations.isService)?.detail;
    for (const warning of [...welcome.warnings, ...(mismatch ? [mismatch] : [])]) {
      process.stderr.write(`ptygate: ${visible(warning)}\n`);
    }
    return { socket, outdated: welcome.build ? undefined : mismatch };
  }
}
