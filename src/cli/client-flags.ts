import { existsSync, realpathSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { GateError } from "../common/errors.js";
import { homeOf } from "../common/locations.js";
import type { AgentHello } from "../daemon/sockets/protocol.js";
import { withoutGeminiBlanks } from "./setup/clients/gemini-variables.js";

export interface ClientFlags {
  readonly level?: string;
  readonly workspace?: string;
  readonly policy?: readonly string[];
  readonly toolset?: string;
  readonly name?: string;
}

const text = { type: "string" } as const;

/** The flags, for `parseArgs`. */
export const CLIENT_OPTIONS = {
  level: text,
  workspace: text,
  toolset: text,
  name: text,
  policy: { ...text, multiple: true },
} as const;

export function workspaceOf(flags: ClientFlags): string {
  const directory = flags.workspace ?? process.cwd();
  if (existsSync(directory) && statSync(directory).isDirectory()) return realpathSync(directory);
  throw new GateError("bad_config", {
    what: `The workspace "${directory}" is not a folder.`,
    next: "Pass --workspace with the path of your project.",
  });
}

export const policyFilesOf = (flags: ClientFlags): string[] => (flags.policy ?? []).map((file) => resolve(file));

/** Some clients start their servers in `/` or home, and an agent may change everything in its workspace. */
export function isRootOrHome(workspace: string): boolean {
  const home = homeOf(process.env);
  return workspace === "/" || (existsSync(home) && workspace === realpathSync(home));
}

export function helloOf(flags: ClientFlags): AgentHello {
  const workspace = workspaceOf(flags);
  if (flags.workspace === undefined && isRootOrHome(workspace)) {
    throw new GateError("bad_config", {
      what: `ptygate was started in ${workspace}, and will not take that as its workspace.`,
      why: "An agent may change everything in the workspace without asking.",
      next: "Pass --workspace with the path of your project.",
    });
  }
  const { level, toolset, name } = flags;
  return { workspace, level, toolset, name, policyFiles: policyFilesOf(flags), env: withoutGeminiBlanks(process.env) };
}
