import type { JSONRPCMessage, RequestId, Transport } from "@modelcontextprotocol/client";
import { INTERNAL_ERROR } from "@modelcontextprotocol/client";
import type { ConnectionError } from "./types.js";

/** A transport that can say why it ended. */
export interface UpstreamTransport extends Transport {
  readonly closeReason: ConnectionError | undefined;
  /** What else the server printed, for a message about its failure. */
  strayOutput(mask: (text: string) => string): string;
}

/** Fails one request in the server's place. No server can make such `data`, since its own comes from JSON. */
export const errorResponse = (id: RequestId, fault: ConnectionError): JSONRPCMessage => ({
  jsonrpc: "2.0",
  id,
  error: { code: INTERNAL_ERROR, message: fault.message, data: fault },
});
