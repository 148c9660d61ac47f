// Which log an `audit` command means, when it names none: the service's where one runs, and else the user's own.
import { onLines } from "../common/lines.js";
import { type Locations, locationsOf, SERVICE_LOCATIONS } from "../common/locations.js";
import type { AuditReading, ReadingPart } from "../daemon/audit-reading.js";
import { daemonGone, readReply } from "../daemon/protocol.js";
import { tryService } from "../daemon/sockets.js";
import { send } from "./human-link.js";
import { write } from "./output.js";

type Sink = (bytes: Buffer) => unknown;

/** Calls `here` unless the log is a service's that only root can open. The service then does the reading. */
export async function readingLog(
  reading: AuditReading["reading"],
  flags: object,
  here: (locations: Locations) => unknown,
  sink: Sink = write,
): Promise<void> {
  const socket = await tryService("human");
  if (!socket || process.geteuid?.() === 0) {
    socket?.destroy();
    await here(socket ? SERVICE_LOCATIONS : locationsOf(process.env));
    return;
  }
  send(socket, { op: "audit", reading, flags, isTerminal: !!process.stdout.isTTY });
  let turn: Promise<unknown> = Promise.resolve();
  await new Promise<void>((resolve, reject) => {
    const take = async (line: string): Promise<void> => {
      const part = readReply<ReadingPart>(line);
      if ("exitCode" in part) {
        process.exitCode = part.exitCode;
        resolve();
      } else if (part.to === "stderr") process.stderr.write(Buffer.from(part.bytes, "base64"));
      else await sink(Buffer.from(part.bytes, "base64"));
      socket.resume();
    };
    onLines(socket, (line) => {
      socket.pause();
      turn = turn.then(() => take(line)).catch(reject);
    });
    socket.once("close", () => void turn.then(() => reject(daemonGone(socket))));
  }).finally(() => socket.destroy());
}
