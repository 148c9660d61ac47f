import { createHmac } from "node:crypto";
import type { RawData, WebSocket } from "ws";
import { z } from "zod";
import { parseObject } from "../../audit/chain.js";
import { proofMessage } from "./proof.js";

const HANDSHAKE_TIMEOUT_MS = 10_000;

const challenge = z.object({ hash: z.string().max(64), nonce: z.string().max(64) });
const response = z.object({ secret: z.string().max(200) });

export const parseMessage = (data: RawData): unknown => parseObject(data as Buffer);

export interface HandshakeHandler {
  /** With which the daemon shows that it knows the credential of this name. */
  proofKeyOf(hash: string): string | undefined;
  onSecret(secret: string): void;
  onRefused(): void;
}

/** The page names its credential by hash, the daemon proves that it knows it, and only then does the page send it. */
export function handshake(socket: WebSocket, origin: string, doorman: HandshakeHandler): void {
  const timer = setTimeout(() => socket.terminate(), HANDSHAKE_TIMEOUT_MS).unref();
  socket.once("close", () => clearTimeout(timer));
  socket.once("message", (first) => {
    const asked = challenge.safeParse(parseMessage(first)).data;
    const key = asked && doorman.proofKeyOf(asked.hash);
    if (!asked || !key) return doorman.onRefused();
    const proof = createHmac("sha256", key).update(proofMessage(origin, asked.nonce)).digest("hex");
    socket.send(JSON.stringify({ proof }));
    socket.once("message", (second) => {
      const given = response.safeParse(parseMessage(second)).data;
      if (!given) return doorman.onRefused();
      clearTimeout(timer);
      doorman.onSecret(given.secret);
    });
  });
}
