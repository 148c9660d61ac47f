import type { Socket } from "node:net";
import { HAS_PROC } from "../../common/process/procfs.js";
import type { Client } from "../../gateway/client.js";
import type { Gateway } from "../../gateway/gateway.js";
import { descendsFrom } from "../../identity/process-ancestry.js";
import { localPeerOf } from "../../identity/tcp-peer.js";

/** An older client answers a dialog in a JSON-RPC response, and a current one by repeating its call with the answer. */
export const containsDialogAnswer = (body: unknown): boolean =>
  [body].flat().some((message) => "result" in Object(message) || "inputResponses" in Object(Object(message).params));

/**
 * A program in a terminal may have read the token from its client's settings, and must not answer a dialog with it. A
 * peer that cannot be inspected, or has already disconnected, counts as such a program if it could be one.
 */
export async function mayBeInTerminal(socket: Socket, { terminals }: Gateway, { account }: Client): Promise<boolean> {
  const peer = HAS_PROC ? await localPeerOf(socket) : undefined;
  if (!peer) return false;
  if (peer.pids.length === 0) return peer.uid === undefined || peer.uid === (account?.uid ?? process.getuid?.());
  return peer.pids.some((pid) => terminals.ancestorPids.some((ancestor) => descendsFrom(pid, ancestor) !== false));
}
