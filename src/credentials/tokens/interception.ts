// What the two halves of the token broker tell each other. The daemon has the tokens, and the egress proxy adds them.
import { isLoopback } from "../../common/loopback.js";
import type { ConnectRequest, Destination } from "../../policy/request.js";

/** Has the proxy read a connection's HTTP requests, since they may need a token. */
export interface Interception {
  /** The key and the certificate of the CA that the sandbox trusts. */
  readonly authorityFile: string;
  /** The CAs that may vouch for the real host. Its content never changes. */
  readonly rootsFile: string;
  /** The placeholders of this host's tokens. */
  readonly placeholders: readonly string[];
  /** Those of them that may also be sent without TLS. */
  readonly plainPlaceholders: readonly string[];
}

/** An HTTP request has a placeholder in a header. */
export interface TokenRequest extends Destination {
  readonly placeholder: string;
  readonly isTls: boolean;
  /** It only reads. */
  readonly isDownload: boolean;
  /** For git, whose helpers can keep a login for each user name and repository. */
  readonly username?: string;
  readonly repository?: string;
}

export interface Login {
  readonly value: string;
  /** Replaces the user name in Basic authentication. */
  readonly username?: string;
}

export type TokenAnswer = Login | { readonly refusal: string };

export type TokenConnection = Pick<ConnectRequest, "host" | "port" | "file" | "argv">;

/** One sandbox's tokens. */
export interface TokenSupply {
  /** For a connection that was allowed. Undefined if it needs no token, and is relayed unread. */
  interceptionFor(connection: TokenConnection): Promise<Interception | undefined>;
  /** Judges and records the use, and only then fetches the token. */
  release(pid: number | undefined, request: TokenRequest, signal: AbortSignal): Promise<TokenAnswer>;
}

/** Some tools accept only letters, digits and underscores in a token. */
export const PLACEHOLDER_PREFIX = "ptygate_placeholder_";

/** Stands for whatever git's credential helpers have for the host that it is sent to. */
export const GIT_PLACEHOLDER = `${PLACEHOLDER_PREFIX}git`;

/** Code hosts also take a token as the user name, with no password or with this one. */
export const isTokenInUsername = (password: string): boolean => ["", "x-oauth-basic"].includes(password);

export const secretOf = ({ username, value }: Login): string =>
  username !== undefined && isTokenInUsername(value) ? username : value;

/** A URL's host, written as in a `Destination`. */
export const hostOf = ({ hostname }: URL): string =>
  isLoopback(hostname) ? "localhost" : hostname.replace(/^\[|[\].]$/g, "");
