import { isAbsolute, resolve } from "node:path";
import { GateError } from "../common/errors.js";
import type { Account } from "../common/impersonation.js";
import type { PolicyInputs } from "../policy/load/sources.js";
import { isWithin } from "../policy/paths/path-glob.js";
import { isDirectory, realPathOf } from "../sandbox/disk.js";

const invalidWorkspace = (workspace: string, why: string): GateError =>
  new GateError("bad_config", {
    what: `${workspace} cannot be a workspace here.`,
    why,
    next: "Give a project's folder with --workspace.",
  });

type User = Pick<Account, "name" | "home">;

/** HOME is fixed, since another would unhide the credentials in the real one. */
export function tighteningOnly({ env, workspace, level, policyFiles }: PolicyInputs, user: User): PolicyInputs {
  const identity = { HOME: user.home, USER: user.name, LOGNAME: user.name };
  return { env: { ...env, ...identity }, workspace, level, policyFiles, tightensOnly: true };
}

/** The part of a caller's inputs that a service accepts. */
export function serviceInputs(inputs: PolicyInputs, user: User): PolicyInputs {
  const given = inputs.workspace;
  const workspace = isAbsolute(given) ? realPathOf(given) : undefined;
  if (!workspace || !isDirectory(workspace))
    throw invalidWorkspace(given, `It is no folder that ${user.name} can reach.`);
  if ([resolve(user.home), realPathOf(user.home)].some((home) => home && isWithin(home, workspace))) {
    throw invalidWorkspace(given, `It would make all of ${user.name}'s home writable.`);
  }
  return tighteningOnly({ ...inputs, workspace }, user);
}
