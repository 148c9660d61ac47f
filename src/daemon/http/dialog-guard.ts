import type { Socket } from "node:net";
import { HAS_PROC } from "../../common/process/procfs.js";
import type { Client } from "../../gateway/client.js";
import type { Gateway } from "../../gateway/gateway.js";
import { descendsFrom } from "../../identity/process-ancestry.js";
import { localPeerOf } from "../../identity/tcp-peer.js";

/** An older client answers in a response of its own, and a current one in the call that it makes again. */
export const containsDialogAnswer = (body: unknown): boolean =>
  [body].flat().some((message) => "result" in Object(message) || "inputResponses" in Object(Object(message).params));

/**
 * A program in a terminal may have read the token from its client's settings, and must not answer the dialog with it.
 * One that hides, or has hung up already, counts as such a program if it could be one.
 */
export async function mayBeInTerminal(socket: Socket, { terminals }: Gateway, { account }: Client): Promise<boolean> {
  const peer = HAS_PROC ? await localPeerOf(socket) : undefined;
  if (!peer) return false;
  if (peer.pids.length === 0) return peer.uid === undefined || peer.uid === (account?.uid ?? process.getuid?.());
  return peer.pids.some((pid) => terminals.ancestorPids.some((above) => descendsFrom(pid, above) !== false));
}
