import { resolve } from "node:path";
import type { Command } from "commander";
import { GateError, tryOrUndefined } from "../../common/errors.js";
import { homeOf } from "../../common/locations.js";
import type { UndoCommand } from "../../daemon/sockets/undo-handler.js";
import { filterEnvironment } from "../../policy/environment-filter.js";
import { loadPolicy, loadSources } from "../../policy/load/load-policy.js";
import { NO_FILES } from "../../policy/load/sources.js";
import type { Policy } from "../../policy/policy.js";
import { packageManagerSecretsIn } from "../../redact/package-manager-secrets.js";
import { collect, inheritedFlags, invalidFlag, policyInputsOf, timeParser } from "../options.js";

export interface SelectionFlags {
  readonly since?: number;
  readonly path?: string[];
  readonly user?: string;
  readonly force?: boolean;
}

/** What a command tells the daemon about where it is and what it means. */
export type UndoTarget = Omit<UndoCommand, "op" | "digest">;

export const UNDO_IS_OFF = "Undo is off (undo.enabled is false), so what commands change is not recorded.";

export const withSelection = (command: Command, verb: string): Command =>
  command
    .option("--since <time>", `${verb} all since an age (10m) or a time in UTC`, timeParser("--since", 0))
    .option("--path <path>", "only this file or folder; may be repeated", collect)
    .option("--workspace <folder>", "the workspace (default: the one that this folder is in)")
    .option("--user <name>", "on a service, for an admin: whose workspace it is");

/** The command to undo may have deleted it, and then only the shell still knows its name. */
function currentDirectory(): string {
  const directory = tryOrUndefined(() => process.cwd()) ?? process.env.PWD;
  if (directory?.startsWith("/")) return directory;
  throw new GateError("invalid", { what: "The current folder is gone.", next: "Give --workspace an absolute path." });
}

function absolutePathOf(flag: string, path: string): string {
  if (path === "") throw invalidFlag(flag, path, "a path");
  return path.startsWith("/") ? resolve(path) : resolve(currentDirectory(), path);
}

/** Undefined if it does not load, which must not keep anyone from undoing what broke it. */
export const callersPolicy = (command: Command): Policy | undefined =>
  tryOrUndefined(() => loadPolicy(policyInputsOf(command)));

function secretValuesOf(command: Command): string[] {
  const { settings } = callersPolicy(command) ?? loadSources({ env: {}, workspace: "/" }, NO_FILES).policy;
  const { dropped } = filterEnvironment(process.env, settings);
  return [...Object.values(dropped), ...packageManagerSecretsIn(homeOf(process.env))];
}

export function targetOf(command: Command, id?: string): UndoTarget {
  const { since, path, user, force }: SelectionFlags = command.opts();
  const { workspace } = inheritedFlags(command);
  if (id === "") throw invalidFlag("The id", id, "one that `ptygate changes` lists");
  if (id !== undefined && since !== undefined)
    throw new GateError("invalid", { what: "An id and --since do not go together.", next: "Give one of them." });
  return {
    folder: absolutePathOf("--workspace", workspace ?? "."),
    isExact: workspace !== undefined,
    user,
    secretValues: secretValuesOf(command),
    selection: { id, since, force, paths: path?.map((one) => absolutePathOf("--path", one)) },
  };
}

export function untrackedError(command: Command, { folder, isExact }: UndoTarget): GateError {
  const what = `No changes are recorded for ${folder}.`;
  if (callersPolicy(command)?.settings.undo.enabled === false)
    return new GateError("not_found", { what, why: UNDO_IS_OFF, next: undefined });
  return new GateError("not_found", {
    what,
    why: `No agent has worked there${isExact ? "" : ", or in a folder above it,"} with undo on.`,
    next: "If your client sets PTYGATE_HOME, set it here too.",
  });
}
