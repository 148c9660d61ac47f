import { CLOSE_SIGNED_OUT, PROOF_KEY_PREFIX, proofMessage, SOCKET_PATH } from "../auth/proof.js";

const PROOF_TIMEOUT_MS = 15_000;

/** `refused` is the peer's unverified claim. `impostor` is a reply that this user's daemon could not have sent. */
type HandshakeFailure = "unreachable" | "refused" | "impostor";

const utf8 = (text: string): Uint8Array<ArrayBuffer> => new TextEncoder().encode(text);

const hex = (bytes: ArrayBuffer): string =>
  Array.from(new Uint8Array(bytes), (byte) => byte.toString(16).padStart(2, "0")).join("");

const sha256 = async (text: string): Promise<string> => hex(await crypto.subtle.digest("SHA-256", utf8(text)));

async function proofOf(secret: string, nonce: string): Promise<string> {
  const raw = utf8(await sha256(PROOF_KEY_PREFIX + secret));
  const key = await crypto.subtle.importKey("raw", raw, { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  return hex(await crypto.subtle.sign("HMAC", key, utf8(proofMessage(location.origin, nonce))));
}

/** Resolves to a socket whose peer has proved that it knows `secret`. Nothing secret has been sent on it. */
export async function openVerifiedSocket(secret: string, name?: string): Promise<WebSocket | HandshakeFailure> {
  const nonce = crypto.randomUUID();
  const [hash, proof] = await Promise.all([name ?? sha256(secret), proofOf(secret, nonce)]);
  const socket = new WebSocket(location.origin.replace(/^http/, "ws") + SOCKET_PATH);
  socket.binaryType = "arraybuffer";
  const outcome = await new Promise<WebSocket | HandshakeFailure>((resolve) => {
    socket.onopen = () => {
      socket.send(JSON.stringify({ hash, nonce }));
      setTimeout(resolve, PROOF_TIMEOUT_MS, "unreachable");
    };
    socket.onmessage = ({ data }) => resolve(data === JSON.stringify({ proof }) ? socket : "impostor");
    socket.onclose = ({ code }) => resolve(code === CLOSE_SIGNED_OUT ? "refused" : "unreachable");
  });
  if (outcome !== socket) socket.close();
  return outcome;
}
