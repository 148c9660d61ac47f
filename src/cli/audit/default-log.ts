// The log that an `audit` command reads by default: the service's if one runs, otherwise the user's own.
import { onLines } from "../../common/line-reader.js";
import { type Locations, locationsOf, SERVICE_LOCATIONS } from "../../common/locations.js";
import { writeStdout } from "../../common/output.js";
import type { AuditCommand, AuditCommandOutput } from "../../daemon/service/audit-handler.js";
import { daemonGone, readReply } from "../../daemon/sockets/protocol.js";
import { tryConnectService } from "../../daemon/sockets/unix-socket.js";
import { sendToDaemon } from "../daemon/human-client.js";

type Sink = (bytes: Buffer) => unknown;

/** Calls `readLocally` unless the log is a service's that only root can open. The service then does the reading. */
export async function withDefaultLog(
  reading: AuditCommand["reading"],
  flags: object,
  readLocally: (locations: Locations) => unknown,
  sink: Sink = writeStdout,
): Promise<void> {
  const socket = await tryConnectService("human");
  if (!socket || process.geteuid?.() === 0) {
    socket?.destroy();
    await readLocally(socket ? SERVICE_LOCATIONS : locationsOf(process.env));
    return;
  }
  sendToDaemon(socket, { op: "audit", reading, flags, isTerminal: !!process.stdout.isTTY });
  let queue: Promise<unknown> = Promise.resolve();
  await new Promise<void>((resolve, reject) => {
    const handle = async (line: string): Promise<void> => {
      const part = readReply<AuditCommandOutput>(line);
      if ("exitCode" in part) {
        process.exitCode = part.exitCode;
        resolve();
      } else if (part.to === "stderr") process.stderr.write(Buffer.from(part.bytes, "base64"));
      else await sink(Buffer.from(part.bytes, "base64"));
      socket.resume();
    };
    onLines(socket, (line) => {
      socket.pause();
      queue = queue.then(() => handle(line)).catch(reject);
    });
    socket.once("close", () => void queue.then(() => reject(daemonGone(socket))));
  }).finally(() => socket.destroy());
}
