import type { Socket } from "node:net";
import { HAS_PROC } from "../common/processes.js";
import type { Gateway } from "../gateway/gateway.js";
import { descendsFrom } from "../identity/descent.js";
import { peerOf } from "../sandbox/binary.js";

/** The kernel says who is calling. Where no supervisor runs to ask it, there is only what the caller has `claimed`. */
export async function isInsideTerminal(
  socket: Socket,
  claimed: { readonly pid?: number; readonly terminal?: string },
  { machine, terminals }: Gateway,
): Promise<boolean> {
  const pid = machine.supervisor.works ? await peerOf(socket) : claimed.pid;
  const isBelow =
    HAS_PROC && pid !== undefined && terminals.ancestors.some((above) => descendsFrom(pid, above) !== false);
  return isBelow || terminals.all().some(({ id }) => id === claimed.terminal);
}
