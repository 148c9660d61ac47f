// Finds out which host a connection is for, and hands it to the token broker if that host has a token.
import { isIP, type Socket } from "node:net";
import { tryOrUndefined } from "../../common/errors.js";
import { hostOf, type Interception } from "../../credentials/tokens/interception.js";
import type { Destination } from "../../policy/request.js";
import type { Connection } from "../proxy/dial.js";
import { resolveName } from "../proxy/resolve.js";
import type { Opening } from "../proxy/tls-hello.js";
import type { TokenTunnel } from "./tunnel.js";

/** What a connection that may need a token gets from its sandbox. */
export interface TokenCalls extends Pick<TokenTunnel, "leases" | "requestToken"> {
  interceptionFor(destination: Destination): Promise<Interception | undefined>;
}

/** With an open network, or for a name in the hosts file, only the first bytes have the name. */
function nameIn(opening: Opening, head: Buffer): string | undefined {
  const header = (): string | undefined => /\r\nhost:[ \t]*([^\r]*?)[ \t]*\r\n/i.exec(head.toString("latin1"))?.[1];
  const name = opening.kind === "tls" ? opening.serverName : header();
  return name && /^[\w.:[\]-]{1,253}$/.test(name) ? tryOrUndefined(() => hostOf(new URL(`http://${name}`))) : undefined;
}

/** Without TLS, nothing else shows that the program's address is that host's. */
async function isAddressOf(name: string, { address }: Connection): Promise<boolean> {
  const found = await resolveName(name).catch(() => []);
  return found.some((one) => one.address === address);
}

/** Returns false if the connection is to be relayed unread. `dial` gives a new connection to the same destination. */
export async function offerTunnel(
  socket: Socket,
  opening: Opening,
  head: Buffer,
  connection: Connection,
  calls: TokenCalls,
  dial: () => Promise<Socket>,
): Promise<boolean> {
  if (opening.kind !== "tls" && opening.kind !== "other") return false;
  const { host: dialled, port, pid } = connection.query;
  const host = ((dialled === "localhost" || isIP(dialled)) && nameIn(opening, head)) || dialled;
  const interception = await calls.interceptionFor({ host, port });
  if (!interception) return false;
  const isPlain = opening.kind !== "tls";
  if (interception[isPlain ? "plainPlaceholders" : "placeholders"].length === 0) return false;
  if (isPlain && host !== dialled && !(await isAddressOf(host, connection))) return false;
  const { intercept } = await import("./intercept.js");
  return intercept({ ...calls, socket, head, host, port, pid, interception, dial, explain: connection.explain });
}
