// A broker lets a sandbox use one kind of credential without being able to read it.
import type { Environment } from "../common/locations.js";
import type { Policy } from "../policy/policy.js";
import type { CredentialUse, Destination } from "../policy/request.js";
import type { PathZones } from "../sandbox/zones.js";
import type { TokenSupply } from "./tokens/interception.js";
import type { Token } from "./tokens/token.js";

/** Whose credentials they are. It is the same for all sandboxes of one client. */
export interface CredentialOwner {
  readonly policy: Policy;
  readonly home: string;
  readonly workspace: string;
  /** The client's own variables, with those that terminals do not get. The agent cannot change them. */
  readonly env: Environment;
  /** A folder of this OS user that no sandbox can reach. It lasts as long as any terminal, also one in tmux. */
  readonly runFolder: string;
  /** The installed program of that name, unless the agent could have changed it. */
  trustedProgram(name: string): string | undefined;
  agentCanChange(path: string): boolean;
}

/** One sandbox, as its brokers see it. */
export interface BrokerSite {
  readonly owner: CredentialOwner;
  readonly zones: PathZones;
  /** False under Landlock, where a file can be hidden but not replaced. */
  readonly hasMounts: boolean;
  /** False if the network is open. */
  readonly isNetworkGated: boolean;
  /** A folder on the host that this sandbox can read. For a terminal in tmux, the next daemon gets the same one. */
  readonly folder: string;
  /** A folder that the sandbox can write and that outlasts it, at the path that its programs use. */
  readonly scratch: string;
  /** The path at which programs read the file `name` of that folder. */
  fileInside(name: string): string;
  /** The path at which programs connect to the socket `name` of that folder. It fits a socket address. */
  socketInside(name: string): string;
  /** Judges and records a use, and waits for a human if a rule asks. Without `pid`, the program is not known. */
  authorize(pid: number | undefined, use: CredentialUse, signal: AbortSignal): Promise<boolean>;
  /** Where the sandbox's programs were lately allowed to connect, newest first. Empty if the network is open. */
  recentConnections(): readonly (Destination & { readonly pid: number })[];
  /** Has the agent's next result say why something was refused or has failed. */
  explain(sentence: string): void;
  /** Has results mask a value from now on. */
  mask(secret: string): void;
  /** The registry that the installed program uses when none is configured. */
  builtInRegistry(program: "npm" | "yarn"): Promise<readonly Destination[]>;
  /** For an upstream server: the variables and the real paths that its definition gives it. */
  readonly given?: { readonly env: Readonly<Record<string, string>>; readonly paths: readonly string[] };
  /** For a wrapped client: its own keys and logins. Its variables and files already have their placeholders. */
  readonly agentTokens?: readonly Token[];
  /** For an approved command: the variables that it gets with their real values. */
  readonly approvedVariables?: readonly string[];
}

/** A running broker, and what the sandbox needs in order to use it. A sandbox that already runs has that. */
export interface Broker {
  /** Undefined removes a variable. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  /** Parts of the package that the sandbox must see, even if it is installed in a hidden home. */
  readonly readable?: readonly string[];
  /** A folder that goes first on the `PATH`. */
  readonly programFolder?: string;
  /** Settings that override the user's, in order. */
  readonly gitConfig?: readonly (readonly [key: string, value: string])[];
  /** Paths in the sandbox that show a file of `folder` instead or, without a `source`, are hidden. */
  readonly replaced?: readonly { readonly path: string; readonly source?: string }[];
  /** With an open network, connections to these ports still go through the egress proxy. */
  readonly ports?: readonly number[];
  /** Sentences on what stays readable or does not work in this sandbox. */
  readonly gaps?: readonly string[];
  /** For the egress proxy, which adds them to requests. */
  readonly tokens?: TokenSupply;
  close(): void;
}

/** For a user who has no credential of that kind. */
export const NO_BROKER: Broker = { close: () => undefined };

/** It runs whenever a terminal opens, so anything slow waits for the first use. */
export type StartBroker = (site: BrokerSite) => Broker | Promise<Broker>;
