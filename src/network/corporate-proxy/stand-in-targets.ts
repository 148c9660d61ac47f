// Gives each host that a program asks the proxy for the same way through the gate as a connection of its own.
import type { Socket } from "node:net";
import type { Destination } from "../../policy/request.js";
import type { ConnectionQuery, ConnectionVerdict } from "../protocol.js";
import { type Connection, connectError } from "../proxy/dial.js";
import { openTunnel } from "../proxy/tunnel.js";
import type { TokenCalls } from "../tokens/offer-tunnel.js";
import type { ProxyServer } from "./proxy-server.js";
import { answerAsProxy, type ChosenProxy, type StandInContext } from "./stand-in.js";

/** A destination, as its sandbox sees it. */
export interface Target {
  readonly query: ConnectionQuery;
  readonly address: string;
  /** Reaches a server in one of the agent's sandboxes. */
  openInbound?(): Promise<Socket>;
}

/** The program's connection to the proxy's address. */
export interface ProxiedProgram extends Pick<Connection, "judge" | "explain"> {
  targetOf(destination: Destination): Target;
  cutOff(query: ConnectionQuery, why: string): Promise<void>;
  /** Withdraws its question to a human. */
  cancel(): void;
  track(socket: Socket): void;
  tokensFor(query: ConnectionQuery): TokenCalls | undefined;
}

type Dial = (connection: Connection, verdict: ConnectionVerdict, chosen: ChosenProxy) => Promise<Socket>;

export function standIn(server: ProxyServer, inside: Socket, program: ProxiedProgram, dial: Dial): void {
  const { judge, explain, cancel } = program;
  /** The sockets of a target that is not joined yet. */
  let dialling: Socket[] = [];
  inside.once("end", cancel).once("close", () => {
    cancel();
    for (const socket of dialling) socket.destroy();
  });

  const open: StandInContext["open"] = async (destination, chosen) => {
    const { query, address, openInbound } = program.targetOf(destination);
    const sockets: Socket[] = [];
    dialling = sockets;
    const own = (socket: Socket): void => {
      program.track(socket);
      if (inside.destroyed) socket.destroy();
      else if (dialling === sockets) sockets.push(socket);
    };
    const connection: Connection = { query, address, judge, explain, own, cutOff: (why) => program.cutOff(query, why) };
    const verdict = await judge(query);
    if (!verdict.isAllowed || inside.destroyed) throw connectError("EACCES");
    const redial = (): Promise<Socket> => dial(connection, verdict, chosen);
    const outside = await (openInbound ?? redial)();
    const tokens = verdict.mayNeedToken ? program.tokensFor(query) : undefined;
    return (end) => {
      dialling = [];
      openTunnel(end, outside, connection, { tokens, checksHost: verdict.checksHost, redial });
    };
  };
  answerAsProxy(inside, { server, open, explain });
}
