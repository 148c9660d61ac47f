// Connects to a destination that has been allowed.
import { connect, isIP, type LookupFunction, type Socket } from "node:net";
import { systemCodeOf } from "../../common/errors.js";
import type { ConnectionQuery, ConnectionVerdict } from "../protocol.js";
import { resolveName } from "./resolve.js";

/** One connection of a program, with the daemon's calls for it. */
export interface Connection {
  readonly query: ConnectionQuery;
  /** The address that the program connected to. */
  readonly address: string;
  /** Other allowed names of the same host. */
  readonly aliases?: readonly string[];
  judge(query: ConnectionQuery): Promise<ConnectionVerdict>;
  /** These two resolve once the daemon knows, so that the program cannot end before its result can say why. */
  cutOff(why: string): Promise<void>;
  explain(sentence: string): Promise<void>;
  /** Destroys the socket if the program gives up, or its sandbox ends. */
  own(socket: Socket): void;
}

/** Half of the kernel's own time, since a program that has stopped waiting is not always noticed. */
const DIAL_TIMEOUT_MS = 60_000;
/** Node gives up on one address before it tries the next, so this must cover a slow link. */
const NEXT_ADDRESS_MS = 1000;
/** The program's own keep-alive ends at the proxy. */
const KEEP_ALIVE_MS = 60_000;

/** Its `code` is what the program's `connect` returns. */
export const connectError = (code: string): Error => Object.assign(new Error(code), { code });

export async function allowedAddresses(
  connection: Connection,
  { judgesAddresses }: ConnectionVerdict,
): Promise<string[]> {
  const { query, judge, explain } = connection;
  if (query.host === "localhost" || isIP(query.host)) return [connection.address];
  const all = await resolveName(query.host).catch(async (error) => {
    await explain(`${query.host} is allowed, but this machine cannot resolve it (${systemCodeOf(error)}).`);
    throw connectError("EHOSTUNREACH");
  });
  const remote = all.filter(({ isLocal }) => !isLocal);
  if (remote.length > 0 && !judgesAddresses) return remote.map(({ address }) => address);
  const candidates = remote.length > 0 ? remote : all;
  // A host that is denied by one address is not let through by another.
  for (const { address, isLocal } of candidates) {
    const { isAllowed } = await judge({ ...query, address, isAddressLocal: isLocal || undefined });
    if (!isAllowed) throw connectError("EACCES");
  }
  return candidates.map(({ address }) => address);
}

export function connectTo(addresses: readonly string[], port: number, own: Connection["own"]): Promise<Socket> {
  const all = addresses.map((address) => ({ address, family: isIP(address) }));
  const lookup: LookupFunction = (_name, _options, done) => done(null, all);
  const several = { host: "resolved", lookup, autoSelectFamily: true, autoSelectFamilyAttemptTimeout: NEXT_ADDRESS_MS };
  return new Promise((resolve, reject) => {
    const socket = connect({
      ...(all.length > 1 ? several : { host: addresses[0] }),
      port,
      allowHalfOpen: true,
      noDelay: true,
      keepAlive: true,
      keepAliveInitialDelay: KEEP_ALIVE_MS,
    });
    const timer = setTimeout(() => socket.destroy(connectError("ETIMEDOUT")), DIAL_TIMEOUT_MS);
    function onClose(): void {
      clearTimeout(timer);
      reject(connectError("ECONNABORTED"));
    }
    socket.on("error", reject).once("close", onClose);
    socket.once("connect", () => {
      clearTimeout(timer);
      socket.off("close", onClose);
      resolve(socket);
    });
    own(socket);
  });
}

export const dial = async (connection: Connection, verdict: ConnectionVerdict): Promise<Socket> =>
  connectTo(await allowedAddresses(connection, verdict), connection.query.port, connection.own);
