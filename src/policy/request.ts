/** What will read typed text. */
export interface InputReader {
  /**
   * `shell`: a shell that ptygate drives, at its prompt or in a continued line.
   * `program`: `programs` are waiting for input. `unknown`: nothing is reading yet, or the reader cannot be seen.
   */
  readonly kind: "shell" | "program" | "unknown";
  /** The argv of each process in the foreground group, as far as it can be seen. */
  readonly programs: readonly (readonly string[])[];
  /** A shell that ptygate does not drive would run whatever the foreground leaves unread. */
  readonly shellBehind: boolean;
}

/** The host or device of a remote terminal. Only the text check applies there: it has no exec gate or sandbox. */
export type Remote =
  | { readonly kind: "ssh"; readonly host: string; readonly user?: string; readonly port?: number }
  | { readonly kind: "serial"; readonly device: string };

export function remoteName(remote: Remote): string {
  if (remote.kind === "serial") return remote.device;
  const { host, user, port } = remote;
  return `${user ? `${user}@` : ""}${port && host.includes(":") ? `[${host}]` : host}${port ? `:${port}` : ""}`;
}

/** The tool annotations from a server that can make a verdict stricter. */
export const ANNOTATIONS = ["destructive", "writes", "open_world"] as const;
export type Annotation = (typeof ANNOTATIONS)[number];

export interface UpstreamCall {
  readonly server: string;
  readonly arguments: Readonly<Record<string, unknown>>;
  /** The tool's other names, if its own had to be changed for clients. */
  readonly aliases: readonly string[];
  readonly annotations: readonly Annotation[];
  /** The arguments that the tool's schema requires. */
  readonly required: readonly string[];
  /** A stdio server's working directory, if not the workspace. With `isOwn` it is empty, and read-only in a sandbox. */
  readonly directory?: { readonly path: string; readonly isOwn: boolean };
}

/** Any tool call. For a ptygate tool that starts and types nothing, only the rules on tool and principal apply. */
export interface ToolRequest {
  readonly kind: "tool";
  readonly tool: string;
  readonly upstream?: UpstreamCall;
  /** The files that ptygate itself changes for the call, each by its real path. It follows no symlink. */
  readonly files?: readonly { readonly path: string; readonly access: "write" | "delete" }[];
}

export interface RunRequest {
  readonly kind: "run";
  readonly tool: string;
  readonly remote?: Remote;
  readonly command: string;
  /** Run outside the sandbox. */
  readonly unconfined?: true;
}

export interface OpenRequest {
  readonly kind: "open";
  readonly tool: string;
  /** If set, `shell` and `cwd` refer to the remote host, and are empty for its defaults. */
  readonly remote?: Remote;
  /** Shell text that runs in place of an interactive shell. */
  readonly command?: string;
  readonly shell: string;
  readonly cwd: string;
  /** Only the variables that the caller asked for. */
  readonly env: Readonly<Record<string, string>>;
  readonly unconfined?: true;
}

export interface InputRequest {
  readonly kind: "input";
  readonly tool: string;
  readonly remote?: Remote;
  /** Exactly what is written to the terminal. */
  readonly typed: string;
  /**
   * Every line that `typed` submits, joined by `\n`, with what earlier calls left pending. Empty when it submits none.
   * It may stop in the middle of a statement, and is then judged again together with the lines that continue it.
   */
  readonly submitted: string;
  /** Editing keys (history, completion) changed a submitted line, so `submitted` is only a guess. */
  readonly edited: boolean;
  /** There was too much pending or submitted text to track, so the reader may get more than `submitted` shows. */
  readonly isPartial?: boolean;
  readonly reader: InputReader;
}

/** A program that the exec gate holds. */
export interface ExecRequest {
  readonly kind: "exec";
  /** The tool whose call started the command. */
  readonly tool: string;
  /** What the kernel loaded. For a script, that is its interpreter. */
  readonly file: string;
  readonly argv: readonly string[];
}

/** Where a program connects to. */
export interface Destination {
  /** A lower-case name without a final dot, `localhost` for this machine, or an address without brackets. */
  readonly host: string;
  readonly port: number;
}

export const destinationText = ({ host, port }: Destination): string =>
  `${host.includes(":") ? `[${host}]` : host}:${port}`;

/** A TCP connection that the network gate holds. */
export interface ConnectRequest extends Omit<ExecRequest, "kind">, Destination {
  readonly kind: "connect";
  /** What the name resolved to. A name is judged without it first, since resolving it already sends it out. */
  readonly address?: string;
  /** `address` is this machine's own, or a link-local or otherwise special one. */
  readonly isAddressLocal?: true;
  /** The port is that of a server in another sandbox of the same principal and workspace. */
  readonly isOwnServer?: true;
}

/** What a broker is asked to do with one of the user's credentials. */
export type CredentialUse =
  /**
   * `hostKey` is the host's fingerprint, and is set only if the user's known_hosts does not vouch for it. `knownAs` then
   * names the other hosts for which it does.
   */
  | ({ readonly type: "ssh"; readonly hostKey?: string; readonly knownAs?: string } & Destination)
  /** `key` is a fingerprint, and `label` the key's comment or user id. */
  | { readonly type: "sign"; readonly format: "ssh" | "gpg"; readonly key: string; readonly label?: string }
  | ({
      readonly type: "token";
      /** Its name in the policy, or where it comes from, such as `git`, `gh` or `npm`. */
      readonly name: string;
      /**
       * `policy`: a `[credential.NAME]`. `download`: a package manager's token, in a request that only reads. `agent`:
       * a wrapped client's own key or login.
       */
      readonly basis?: "policy" | "download" | "agent";
    } & Destination);

export interface CredentialRequest extends Omit<ExecRequest, "kind"> {
  readonly kind: "credential";
  readonly use: CredentialUse;
}

/** What a program asks for while it runs. */
export type AccessRequest = ConnectRequest | CredentialRequest;

export type PolicyRequest = ToolRequest | RunRequest | OpenRequest | InputRequest | ExecRequest | AccessRequest;

export const isAccessRequest = (request: PolicyRequest): request is AccessRequest =>
  request.kind === "connect" || request.kind === "credential";

export const upstreamOf = (request: PolicyRequest): UpstreamCall | undefined =>
  request.kind === "tool" ? request.upstream : undefined;

export const remoteOf = (request: PolicyRequest): Remote | undefined =>
  "remote" in request ? request.remote : undefined;
