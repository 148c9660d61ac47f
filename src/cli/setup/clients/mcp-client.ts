import type { Environment } from "../../../common/locations.js";
import type { ServerEntry } from "../server-entry.js";
import { below, byDefault, type Location, type Setting, set } from "../setting.js";

export const SERVER = "ptygate";

/** Where a client is looked at. */
export interface Site {
  readonly env: Environment;
  readonly home: string;
  readonly project: string;
  /** What a file holds, or undefined. */
  read(file: string): unknown;
}

export interface SetupContext extends Site {
  /** Where the server's entry is, or goes. */
  readonly entry: Location;
  readonly server: ServerEntry;
  /** The entry's `--workspace`. */
  readonly workspace: string | undefined;
  /** ptygate's own tools. Those of upstream servers keep the client's prompt. */
  readonly tools: readonly string[];
  /** The names to pass on, for a client that passes no others. */
  variables(): readonly string[];
}

export interface Entries {
  /** The one that `setup` writes. */
  readonly own: Location;
  /** Those that the client prefers to it, and those that it uses without it. Strongest first. */
  readonly stronger?: readonly Location[];
  readonly weaker?: readonly Location[];
}

export interface McpClient {
  readonly title: string;
  /** Its entry serves all projects. */
  readonly isGlobal?: boolean;
  /** For a client that may start its servers outside the project. */
  readonly workspace?: string;
  /** Matches what it would expand as a variable in a server's arguments. */
  readonly variable?: RegExp;
  /** What is left for the user to do or to know. */
  readonly note: string;
  /** No setting turns its shell off. The most that one does is to make it ask. */
  readonly keepsShell?: boolean;
  entries(site: Site): Entries;
  settings(context: SetupContext): Setting[];
  /** Settings of the user's that defeat ours and that `setup` leaves alone. Each sentence has its fix. */
  obstacles?(context: SetupContext): string[];
}

export const locatingSettings = ({ entry, server }: SetupContext, key = "env"): Setting[] =>
  Object.entries(server.env ?? {}).map(([name, value]) => byDefault("launch", below(entry, key, name), value));

/** The entry as most clients want it. */
export const launchSettings = (context: SetupContext, type?: string): Setting[] => [
  ...(type ? [set("launch", below(context.entry, "type"), type)] : []),
  set("launch", below(context.entry, "command"), context.server.command),
  set("launch", below(context.entry, "args"), context.server.args),
  ...locatingSettings(context),
];

export const turnedOff = (file: string, key: string): string =>
  `${key} in ${file} turns ptygate off, so the agent has no terminal. Remove that setting.`;
