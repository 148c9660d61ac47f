// Shared with the page. The daemon proves that it knows a credential before the page will send that credential.

/** The proof's key is the SHA-256, in hex, of this and the credential. */
export const PROOF_KEY_PREFIX = "ptygate console proof\n";

/** What the daemon's HMAC covers. */
export const proofMessage = (origin: string, nonce: string): string => `${origin}\n${nonce}`;

export const SOCKET_PATH = "/socket";

/** Closes a socket whose credential is unknown, used, expired or ended. */
export const CLOSE_SIGNED_OUT = 4401;
/** Closes a socket whose token is good, but an agent's. */
export const CLOSE_NOT_A_PERSON = 4403;
/** Closes a socket whose person's roles have changed, or cannot be looked up. */
export const CLOSE_TRY_AGAIN = 1013;
