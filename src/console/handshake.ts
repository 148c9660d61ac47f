import { createHmac } from "node:crypto";
import type { RawData, WebSocket } from "ws";
import { z } from "zod";
import { parseObject } from "../audit/chain.js";
import { provenText } from "./proof.js";

const HANDSHAKE_TIMEOUT_MS = 10_000;

const challenge = z.object({ hash: z.string().max(64), nonce: z.string().max(64) });
const response = z.object({ secret: z.string().max(200) });

export const messageIn = (data: RawData): unknown => parseObject(data as Buffer);

export interface Doorman {
  /** With which the daemon shows that it knows the credential of this name. */
  proofKeyOf(hash: string): string | undefined;
  admit(secret: string): void;
  refuse(): void;
}

/** The page names its credential by hash, the daemon proves that it knows it, and only then does the page send it. */
export function handshake(socket: WebSocket, origin: string, doorman: Doorman): void {
  const timer = setTimeout(() => socket.terminate(), HANDSHAKE_TIMEOUT_MS).unref();
  socket.once("close", () => clearTimeout(timer));
  socket.once("message", (first) => {
    const asked = challenge.safeParse(messageIn(first)).data;
    const key = asked && doorman.proofKeyOf(asked.hash);
    if (!asked || !key) return doorman.refuse();
    const proof = createHmac("sha256", key).update(provenText(origin, asked.nonce)).digest("hex");
    socket.send(JSON.stringify({ proof }));
    socket.once("message", (second) => {
      const given = response.safeParse(messageIn(second)).data;
      if (!given) return doorman.refuse();
      clearTimeout(timer);
      doorman.admit(given.secret);
    });
  });
}
