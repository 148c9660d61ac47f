// The calls between the daemon and a user's egress proxy. A sandbox is named by a number that the daemon gives it.
import type { Interception, TokenAnswer, TokenRequest } from "../credentials/tokens/interception.js";
import type { ConnectRequest } from "../policy/request.js";
import type { CorporateProxySettings } from "./corporate-proxy/proxy-server.js";

/** Where the proxy listens for a supervisor, in that supervisor's folder. native/network/proxy-link.c has it too. */
export const PROXY_SOCKET = "network.sock";

export interface SandboxSettings {
  /** The supervisor's folder. */
  readonly folder: string;
  /** Equal for sandboxes that may reach each other's servers. */
  readonly group: string;
  /** False for the open network, where only connections that may need a token arrive. */
  readonly isGated: boolean;
  readonly hasNamespace: boolean;
  readonly corporateProxy?: CorporateProxySettings;
}

export interface ConnectionQuery
  extends Pick<ConnectRequest, "host" | "port" | "address" | "isAddressLocal" | "isOwnServer"> {
  readonly pid: number;
  /** Nothing listens on that port of this machine, so it is not worth a question or a record. */
  readonly isClosedPort?: true;
}

export interface ConnectionVerdict {
  readonly isAllowed: boolean;
  /** The policy has something to say about the addresses that a name resolves to. */
  readonly judgesAddresses?: boolean;
  /** An address was allowed under these names of it in the hosts file. The connection is then to the first. */
  readonly names?: readonly string[];
  /** It is plain HTTP to a host that no human listed, whose address may serve anyone's site. */
  readonly checksHost?: boolean;
  /** Its first bytes may show that it is for a host with a token. */
  readonly mayNeedToken?: boolean;
}

export interface DaemonCalls {
  /** Waits for a human if a rule asks. `attempt` names it for `cancel`. */
  judge(sandbox: number, attempt: number, query: ConnectionQuery): Promise<ConnectionVerdict>;
  cancel(sandbox: number, attempt: number): void;
  mayPublish(sandbox: number, pid: number, port: number): boolean;
  /** An allowed connection was ended for what it sent. */
  cutOff(sandbox: number, query: ConnectionQuery, why: string): void;
  /** Undefined if the connection needs no token. */
  interception(sandbox: number, query: ConnectionQuery): Promise<Interception | undefined>;
  /** Waits for a human if a rule asks. `attempt` is negative, and names it for `cancel`. */
  token(sandbox: number, attempt: number, pid: number, request: TokenRequest): Promise<TokenAnswer>;
  /** For the agent's next result. */
  explain(sandbox: number, sentence: string): void;
}

export interface ProxyCalls {
  /** Resolves once it listens for the sandbox's supervisor. */
  open(sandbox: number, settings: SandboxSettings): Promise<void>;
  close(sandbox: number): void;
}

/** These calls get no reply. */
export const DAEMON_EVENTS: (keyof DaemonCalls)[] = ["cancel"];
export const PROXY_EVENTS: (keyof ProxyCalls)[] = ["close"];
