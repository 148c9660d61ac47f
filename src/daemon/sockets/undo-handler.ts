import { resolve } from "node:path";
import { z } from "zod";
import { GateError } from "../../common/errors.js";
import { type Account, runAsRoot, runAsUser } from "../../common/impersonation.js";
import type { OperatorWorkspace, UndoResult } from "../../gateway/undo/operator-undo.js";
import { findAccount } from "../../identity/accounts.js";
import { localUser } from "../../identity/principal.js";
import { assertMay, type Person } from "../../identity/roles.js";
import { PATH_MAX } from "../../shell/limits.js";
import type { ContentChange, ListedChange, StoreStatus, UndoPlan } from "../../undo/protocol.js";
import type { StoreSummary } from "../../undo/store-directory.js";
import { summariesIn } from "../../undo/stored-workspaces.js";
import type { DaemonContext } from "../context.js";

const OPS = ["changes", "undo-plan", "undo", "undo-status"] as const;

const absolutePath = z
  .string()
  .startsWith("/")
  .max(PATH_MAX)
  .transform((path) => resolve(path));

export const undoCommandSchema = z.object({
  op: z.enum(OPS),
  folder: absolutePath,
  isExact: z.boolean(),
  user: z.string().optional(),
  secretValues: z.array(z.string()),
  selection: z.object({
    id: z.string().min(1).optional(),
    since: z.number().optional(),
    paths: z.array(absolutePath).optional(),
    force: z.boolean().optional(),
  }),
  digest: z.string().optional(),
});

export type UndoCommand = z.infer<typeof undoCommandSchema>;

interface Results {
  changes: { readonly changes: ListedChange[]; readonly contents?: ContentChange[] };
  "undo-plan": { readonly plan: UndoPlan };
  undo: UndoResult;
}

export interface UndoStatus {
  readonly current?: { readonly workspace: string; readonly problem?: string | undefined; readonly store: StoreStatus };
  /** All of the user's stores. */
  readonly stores: StoreSummary[];
}

/** Each is undefined if no agent has worked in the folder. `problem` is what keeps undo from covering the workspace. */
export type UndoReplies = {
  [Op in keyof Results]: (Results[Op] & { readonly workspace: string; readonly problem?: string }) | undefined;
} & { "undo-status": UndoStatus };

export const isUndoCommand = (command: { op: string }): command is UndoCommand => OPS.some((op) => op === command.op);

async function ownerOf({ user }: UndoCommand, person: Person, own: Account | undefined): Promise<Account | undefined> {
  if (user === undefined || user === (own?.name ?? localUser())) return own;
  if (!own) throw new GateError("invalid", { what: "Only a service has other users.", next: "Leave out --user." });
  assertMay(person, "administer");
  const account = await findAccount(user);
  if (account) return account;
  throw new GateError("not_found", { what: `This host has no user "${user}".`, next: "Name another." });
}

async function resultOf(
  op: keyof Results,
  { selection, digest = "" }: UndoCommand,
  found: OperatorWorkspace,
  by: string,
): Promise<Results[keyof Results]> {
  switch (op) {
    case "changes": {
      const { id } = selection;
      return { changes: await found.list(selection), contents: id ? await found.contents(id, selection) : undefined };
    }
    case "undo-plan":
      return { plan: await found.plan(selection) };
    case "undo":
      return found.undo(selection, digest, by);
  }
}

async function currentStatusOf({ workspace, changes }: OperatorWorkspace): Promise<UndoStatus["current"]> {
  const store = await changes.request("status", null);
  return { workspace, store, problem: changes.problem };
}

/** On a service it acts as, and only for, the caller's own `account`, unless an admin names another user. */
export async function runUndoCommand(
  command: UndoCommand,
  person: Person,
  account: Account | undefined,
  { gateway, locations }: DaemonContext,
): Promise<UndoReplies[keyof UndoReplies]> {
  const owner = await ownerOf(command, person, account);
  return runAsUser(owner, async () => {
    const found = gateway.operatorUndo.find(command, owner);
    if (command.op === "undo-status") {
      const current = found && (await currentStatusOf(found));
      return { current, stores: runAsRoot(() => summariesIn(locations.state, owner)) };
    }
    if (!found) return undefined;
    const result = await resultOf(command.op, command, found, person.name);
    return { ...result, workspace: found.workspace, problem: found.changes.problem };
  });
}
