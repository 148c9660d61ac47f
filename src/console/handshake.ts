import { createHmac } from "node:crypto";
import type { RawData, WebSocket } from "ws";
import { z } from "zod";
import { parseObject } from "../audit/chain.js";
import { CLOSE_SIGNED_OUT, provenText } from "./proof.js";
import type { Admission, SignIns } from "./sign-ins.js";

const HANDSHAKE_TIMEOUT_MS = 10_000;

const challenge = z.object({ hash: z.string().max(64), nonce: z.string().max(64) });
const response = z.object({ secret: z.string().max(64) });

export const messageIn = (data: RawData): unknown => parseObject(data as Buffer);

/** The page names its credential by hash, the daemon proves that it knows it, and only then does the page send it. */
export function handshake(
  socket: WebSocket,
  origin: string,
  signIns: SignIns,
  onAdmitted: (admission: Admission) => void,
): void {
  const timer = setTimeout(() => socket.terminate(), HANDSHAKE_TIMEOUT_MS).unref();
  socket.once("close", () => clearTimeout(timer));
  socket.once("message", (first) => {
    const asked = challenge.safeParse(messageIn(first)).data;
    const credential = asked && signIns.find(asked.hash);
    if (!credential) return socket.close(CLOSE_SIGNED_OUT);
    const proof = createHmac("sha256", credential.proof_key).update(provenText(origin, asked.nonce)).digest("hex");
    socket.send(JSON.stringify({ proof }));
    socket.once("message", (second) => {
      const given = response.safeParse(messageIn(second)).data;
      const admission = given && signIns.admit(given.secret);
      if (!admission) return socket.close(CLOSE_SIGNED_OUT);
      clearTimeout(timer);
      onAdmitted(admission);
    });
  });
}
