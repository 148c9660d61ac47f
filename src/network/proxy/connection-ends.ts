// How the end of one side of a relayed connection reaches the other.
import type { Socket } from "node:net";

/** After one side has finished, nothing shows whether it still listens. */
const HALF_CLOSED_IDLE_MS = 10 * 60_000;

/** A reset reaches the other side as a reset, so that a cut transfer cannot pass for a complete one. */
export function reset(socket: Socket): void {
  // Node cannot reset a socket that it is shutting down.
  if (socket.destroyed || socket.connecting || socket.writableEnded) socket.destroy();
  else socket.resetAndDestroy();
}

/** Both sockets must allow half-open connections. Returns a function after which closing `from` leaves `to` alone. */
export function passOnClose(from: Socket, to: Socket): () => void {
  function onClose(): void {
    if (!from.readableEnded) reset(to);
    // All that it sent has been read, and is still delivered.
    else if (!from.writableFinished) to.destroySoon();
  }
  if (from.destroyed) onClose();
  from.once("close", onClose).once("end", () => to.setTimeout(HALF_CLOSED_IDLE_MS, () => to.destroy()));
  return () => void from.off("close", onClose);
}
