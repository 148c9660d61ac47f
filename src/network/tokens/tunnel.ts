import type { Socket } from "node:net";
import type { Interception } from "../../credentials/tokens/interception.js";
import type { Destination } from "../../policy/request.js";
import type { TokenLeases, TokenUser } from "./token-leases.js";

/** An allowed connection whose requests may need a token. */
export interface TokenTunnel extends Destination, TokenUser {
  /** The first bytes of `socket`, which is paused with them still unread. */
  readonly head: Buffer;
  readonly interception: Interception;
  /** Shared by the sandbox's connections. */
  readonly leases: TokenLeases;
  /** A new connection to the host. */
  dial(): Promise<Socket>;
  /** Has the agent's next result say why something has failed. */
  explain(sentence: string): Promise<void>;
}
