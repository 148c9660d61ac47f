import { once } from "node:events";
import { chmodSync, openSync, rmSync, statSync } from "node:fs";
import { connect, createServer, type Server, type Socket } from "node:net";
import { join } from "node:path";
import { GateError, messageOf, systemCodeOf } from "../../common/errors.js";
import { type Locations, MAX_SOCKET_ADDRESS_BYTES, SERVICE_LOCATIONS } from "../../common/locations.js";
import { DaemonHungError, recordedPid } from "../daemon-process.js";

/** The agent socket serves MCP and cannot approve. The human socket answers requests. */
export type SocketName = "agent" | "human";

/** A connection to the daemon or service whose files are at `locations`. */
export type DaemonSocket = Socket & { readonly locations: Locations };

const NO_LISTENER_CODES = new Set(["ENOENT", "ECONNREFUSED", "ECONNRESET"]);

export const socketFile = (locations: Locations, name: SocketName): string => join(locations.run, `${name}.sock`);

/** One descriptor for each directory, however many connections are made. */
const directoryDescriptors = new Map<string, number>();

function directoryDescriptor(directory: string): number {
  const key = `${directory} ${statSync(directory).ino}`;
  const descriptor = directoryDescriptors.get(key) ?? openSync(directory, "r");
  directoryDescriptors.set(key, descriptor);
  return descriptor;
}

function addressOf(locations: Locations, name: SocketName): string {
  const file = socketFile(locations, name);
  if (Buffer.byteLength(file) <= MAX_SOCKET_ADDRESS_BYTES) return file;
  if (process.platform === "linux") return `/proc/self/fd/${directoryDescriptor(locations.run)}/${name}.sock`;
  throw new GateError("bad_config", {
    what: `${file} is too long a path for a socket.`,
    next: "Set PTYGATE_HOME to a shorter one.",
  });
}

/** Resolves to undefined when no daemon is listening, whether or not a dead one left its socket behind. */
export async function tryConnect(locations: Locations, name: SocketName): Promise<DaemonSocket | undefined> {
  try {
    const socket = connect(addressOf(locations, name));
    await once(socket, "connect");
    // Every error is followed by `close`, which is what callers act on.
    socket.on("error", () => undefined);
    return Object.assign(socket, { locations });
  } catch (error) {
    if (NO_LISTENER_CODES.has(systemCodeOf(error) ?? "")) return undefined;
    if (error instanceof GateError) throw error;
    // The daemon's listen queue is full of connections that it never accepted.
    if (systemCodeOf(error) === "EAGAIN") throw new DaemonHungError(locations, recordedPid(locations));
    throw new GateError("bad_config", {
      what: `The daemon's socket in ${locations.run} cannot be reached:`,
      why: `${messageOf(error)}.`,
      next: "Set PTYGATE_HOME to a folder of your own.",
    });
  }
}

/** The host's service takes precedence over a per-user daemon. */
export const tryConnectService = (name: SocketName): Promise<DaemonSocket | undefined> =>
  tryConnect(SERVICE_LOCATIONS, name);

/** Call it only while owning the daemon's lock, since it removes any existing socket. */
export async function listen(locations: Locations, name: SocketName, serve: (socket: Socket) => void): Promise<Server> {
  const file = socketFile(locations, name);
  rmSync(file, { force: true });
  const server = createServer((socket) => serve(socket.on("error", () => undefined)));
  await once(server.listen(addressOf(locations, name)), "listening");
  chmodSync(file, locations.isService ? 0o666 : 0o600);
  return server;
}
