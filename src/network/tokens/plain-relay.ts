// A CDN serves anyone's site at one address, and in plain HTTP each request's `Host` picks the site.
import type { Socket } from "node:net";
import type { Connection } from "../proxy/dial.js";
import { Http1Relay } from "./http1-relay.js";
import { TokenLeases } from "./token-leases.js";
import type { TokenTunnel } from "./tunnel.js";

const NO_TOKENS = { authorityFile: "", rootsFile: "", placeholders: [], plainPlaceholders: [] };

/** Relays requests as the token broker does, which refuses one for another host, but adds no token. */
export function relayPlainHttp(socket: Socket, head: Buffer, connection: Connection, dial: TokenTunnel["dial"]): void {
  const { query, explain } = connection;
  const requestToken: TokenTunnel["requestToken"] = async () => ({ refusal: "This host has no token." });
  const tunnel = {
    ...query,
    socket,
    head,
    dial,
    explain,
    requestToken,
    interception: NO_TOKENS,
    leases: new TokenLeases(),
  };
  new Http1Relay(tunnel, false, socket, dial).start();
}
