import type { Socket } from "node:net";
import { firstLine } from "../common/lines.js";
import { VERSION } from "../common/package-info.js";
import { visible } from "../common/visible.js";
import { connectOrStart } from "../daemon/launch.js";
import { type Hello, PROTOCOL, readReply, type Welcome } from "../daemon/protocol.js";

/** A daemon that is just leaving accepts a connection and drops it. The next attempt starts a new one. */
const ATTEMPTS = 3;

/** A paused connection on which the daemon is ready for MCP. */
export async function connectAsAgent(hello: Hello): Promise<Socket> {
  for (let attempt = 1; ; attempt++) {
    const socket = await connectOrStart(hello.env, "agent");
    socket.write(`${JSON.stringify({ protocol: PROTOCOL, ...hello })}\n`);
    const line = await firstLine(socket);
    if (line === undefined && attempt < ATTEMPTS) continue;
    try {
      report(readReply<Welcome>(line));
      return socket;
    } catch (error) {
      socket.destroy();
      throw error;
    }
  }
}

function report({ version, warnings }: Welcome): void {
  const outdated = `The running daemon is ptygate ${version}. \`ptygate stop\` makes way for ${VERSION}.`;
  for (const warning of version === VERSION ? warnings : [...warnings, outdated]) {
    process.stderr.write(`ptygate: ${visible(warning)}\n`);
  }
}
