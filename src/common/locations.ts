import { homedir } from "node:os";
import { join, resolve } from "node:path";

export type Environment = Readonly<Record<string, string | undefined>>;

/** Where one user's files live. */
export interface Locations {
  /** `policy.toml` or `policy.json`, and `policy.d/`: what people write. */
  readonly config: string;
  /** What ptygate writes: grants, trust, its log, and the directories below. */
  readonly state: string;
  readonly audit: string;
  readonly recordings: string;
  readonly keys: string;
  /** Sockets, locks and the files of live terminals. */
  readonly run: string;
  /** These locations belong to the host's service, not to one user. */
  readonly isService?: true;
}

/** No flag or variable moves this, or an agent could bypass the system policy. */
export const SYSTEM_CONFIG = "/etc/ptygate";

export const SERVICE_LOCATIONS: Locations = {
  config: SYSTEM_CONFIG,
  state: "/var/lib/ptygate",
  audit: "/var/lib/ptygate/audit",
  recordings: "/var/lib/ptygate/recordings",
  keys: "/var/lib/ptygate/keys",
  run: "/run/ptygate",
  isService: true,
};

/** For the daemon's own programs. Not a client's PATH, which often includes directories that the agent can write. */
export const SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/opt/homebrew/bin:/run/current-system/sw/bin";

/** The kernel's limit is 104 bytes on macOS and 108 on Linux, and a longer address would be silently truncated. */
export const MAX_SOCKET_ADDRESS_BYTES = 103;

export const homeOf = (env: Environment): string => resolve(env.HOME || homedir());

export const expandHome = (path: string, home: string): string => path.replace(/^~(?=\/|$)/, () => home);

export function locationsOf(env: Environment): Locations {
  const xdgDirectory = (variable: string, fallback: string): string =>
    resolve(env.PTYGATE_HOME || join(env[variable] || join(homeOf(env), fallback), "ptygate"));
  const state = xdgDirectory("XDG_STATE_HOME", ".local/state");
  return {
    config: xdgDirectory("XDG_CONFIG_HOME", ".config"),
    state,
    audit: join(state, "audit"),
    recordings: join(state, "recordings"),
    keys: join(state, "keys"),
    // Not XDG_RUNTIME_DIR: many MCP clients strip it, and the human's CLI must find the same daemon.
    run: join(state, "run"),
  };
}
