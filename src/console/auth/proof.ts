// Shared with the page. The daemon proves that it knows a credential before the page will send that credential.

/** The proof's HMAC key is the hex SHA-256 of this prefix followed by the credential. */
export const PROOF_KEY_PREFIX = "ptygate console proof\n";

/** What the daemon's HMAC covers. */
export const proofMessage = (origin: string, nonce: string): string => `${origin}\n${nonce}`;

export const SOCKET_PATH = "/socket";

/** WebSocket close code: the credential is unknown, used, expired or revoked. */
export const CLOSE_SIGNED_OUT = 4401;
/** WebSocket close code: the token is valid, but is an agent's. */
export const CLOSE_NOT_A_PERSON = 4403;
/** WebSocket close code: the person's roles have changed, or cannot be looked up. */
export const CLOSE_TRY_AGAIN = 1013;
