import type { JSONRPCMessage, RequestId, Transport } from "@modelcontextprotocol/client";
import { INTERNAL_ERROR } from "@modelcontextprotocol/client";
import type { ConnectionError } from "./types.js";

/** A transport that can say why it closed. */
export interface UpstreamTransport extends Transport {
  readonly closeReason: ConnectionError | undefined;
  /** What else the server printed, for a message about its failure. */
  strayOutput(mask: (text: string) => string): string;
}

/** Fails one request on the server's behalf. A server cannot forge this `data`, since its own is parsed from JSON. */
export const errorResponse = (id: RequestId, reason: ConnectionError): JSONRPCMessage => ({
  jsonrpc: "2.0",
  id,
  error: { code: INTERNAL_ERROR, message: reason.message, data: reason },
});
