import { createHmac } from "node:crypto";
import type { RawData, WebSocket } from "ws";
import { z } from "zod";
import { parseObject } from "../../audit/chain.js";
import { proofMessage } from "./proof.js";

const HANDSHAKE_TIMEOUT_MS = 10_000;

const challengeSchema = z.object({ hash: z.string().max(64), nonce: z.string().max(64) });
const secretSchema = z.object({ secret: z.string().max(200) });

export const parseMessage = (data: RawData): unknown => parseObject(data as Buffer);

/** Finds the HMAC key with which the daemon proves that it knows the credential with this hash. */
type ProofKeyLookup = (hash: string) => string | undefined;

/**
 * The page names its credential by hash, the daemon proves that it knows it, and only then does the page send it.
 * Resolves to the secret that the page sent, or to undefined if it is refused before that.
 */
export function handshake(socket: WebSocket, origin: string, proofKeyOf: ProofKeyLookup): Promise<string | undefined> {
  const timer = setTimeout(() => socket.terminate(), HANDSHAKE_TIMEOUT_MS).unref();
  socket.once("close", () => clearTimeout(timer));
  return new Promise((resolve) => {
    socket.once("message", (first) => {
      const request = challengeSchema.safeParse(parseMessage(first)).data;
      const key = request && proofKeyOf(request.hash);
      if (!request || !key) return resolve(undefined);
      const proof = createHmac("sha256", key).update(proofMessage(origin, request.nonce)).digest("hex");
      socket.send(JSON.stringify({ proof }));
      socket.once("message", (second) => {
        const reply = secretSchema.safeParse(parseMessage(second)).data;
        if (reply) clearTimeout(timer);
        resolve(reply?.secret);
      });
    });
  });
}
