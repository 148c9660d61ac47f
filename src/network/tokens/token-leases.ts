import type { Socket } from "node:net";
import type { TokenAnswer, TokenRequest } from "../../credentials/tokens/interception.js";
import { SecretForms } from "./secret-forms.js";

export interface TokenUser {
  /** The program's end of the connection. */
  readonly socket: Socket;
  readonly pid: number;
  /** Asks the daemon, which may ask a human. */
  requestToken(request: TokenRequest, signal: AbortSignal): Promise<TokenAnswer>;
}

interface Lease {
  readonly answer: Promise<TokenAnswer>;
  /** The connections that wait for the answer, until it has come. When the last one closes, the question is withdrawn. */
  waiting?: Set<Socket>;
  readonly stop: AbortController;
}

/** A revoked grant stops a token's use after this long. Until then, its requests do not wait for the daemon. */
const LEASE_MS = 1000;

/** The tokens that the daemon has released for one sandbox. */
export class TokenLeases {
  readonly #leases = new Map<string, Lease>();
  readonly #sent = new Map<string, SecretForms>();

  /** A lease is for one process, since rules can match the program. */
  async answer(user: TokenUser, request: TokenRequest): Promise<TokenAnswer> {
    const key = JSON.stringify([user.pid, request]);
    const known = this.#leases.get(key);
    const { answer, waiting, stop } = known && !known.stop.signal.aborted ? known : this.#ask(key, user, request);
    const { socket } = user;
    if (!waiting || waiting.has(socket)) return answer;
    const onClose = (): void => {
      if (waiting.delete(socket) && waiting.size === 0) stop.abort();
    };
    waiting.add(socket.once("close", onClose));
    return answer.finally(() => socket.off("close", onClose));
  }

  #ask(key: string, user: TokenUser, request: TokenRequest): Lease {
    const stop = new AbortController();
    const answer = user.requestToken(request, stop.signal).catch(() => ({ refusal: "The daemon gave no answer." }));
    const lease: Lease = { answer, stop, waiting: new Set() };
    this.#leases.set(key, lease);
    void answer.then(() => {
      lease.waiting = undefined;
      setTimeout(() => this.#leases.get(key) === lease && this.#leases.delete(key), LEASE_MS).unref();
    });
    return lease;
  }

  /** What a host has been sent. It could return that in any later response, also on another connection. */
  sentTo(host: string): SecretForms {
    const forms = this.#sent.get(host) ?? new SecretForms();
    this.#sent.set(host, forms);
    return forms;
  }
}
