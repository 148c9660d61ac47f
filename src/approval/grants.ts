import { statSync } from "node:fs";
import { z } from "zod";
import { tryOrUndefined } from "../common/errors.js";
import { StoredJson } from "../common/fs/stored-json.js";
import { newId } from "../common/ids.js";
import { runAsRoot } from "../common/impersonation.js";
import { isAccessRequest } from "../policy/request.js";
import type { Match } from "../policy/verdict.js";
import { grantHolderOf } from "./grant-holder.js";
import { actionDigest, type HeldAction, maskedRequestText, quorumOf } from "./held-action.js";

const commandGrant = z.object({
  id: z.string(),
  scope: z.enum(["terminal", "project", "always"]),
  principal: z.string(),
  workspace: z.string(),
  cwd: z.string(),
  terminal: z.string().optional(),
  /** Redacted, and only for display. Calls are compared by `digest`, and connections and credentials by `covers`. */
  command: z.string(),
  rules: z.array(z.string()),
  digest: z.string(),
  by: z.string(),
  /** How many people approved it, if more than one. */
  quorum: z.int().optional(),
  created_at: z.string(),
});

const accessGrant = commandGrant
  .omit({ digest: true })
  .extend({ covers: z.array(z.object({ rule: z.string(), subject: z.string() })) });

export type Grant = z.infer<typeof commandGrant> | z.infer<typeof accessGrant>;

const grantsJson = new StoredJson<{ grants: Grant[] }>({
  version: 2,
  schema: z.object({ grants: z.array(z.union([commandGrant, accessGrant])) }),
  migrations: { 1: z.object({ grants: z.array(commandGrant) }) },
  indent: 2,
});

/** The coarsest file clock. Within one tick a second edit may leave the file's times as they were. */
const CLOCK_TICK_MS = 2000;

export function grantFor(
  action: HeldAction,
  scope: Grant["scope"],
  people: readonly string[],
  mask: (text: string) => string,
): Grant {
  const { request, rules } = action;
  const covers = rules.flatMap(({ id, subject }) => (subject === undefined ? [] : [{ rule: id, subject }]));
  return {
    id: newId("grant"),
    scope,
    principal: action.principal,
    workspace: action.workspace,
    cwd: action.cwd,
    terminal: scope === "terminal" ? action.terminal?.id : undefined,
    command: maskedRequestText(request, mask),
    rules: [...new Set(rules.map((match) => match.id))],
    ...(isAccessRequest(request) ? { covers } : { digest: actionDigest(action) }),
    by: people.join(", "),
    quorum: people.length > 1 ? people.length : undefined,
    created_at: new Date().toISOString(),
  };
}

function reaches(grant: Grant, action: HeldAction): boolean {
  if (grant.scope === "always") return grantHolderOf(grant) === grantHolderOf(action);
  if (grant.principal !== action.principal) return false;
  return grant.scope === "project" ? grant.workspace === action.workspace : grant.terminal === action.terminal?.id;
}

const coversMatch = (grant: Grant, match: Match): boolean =>
  "covers" in grant && grant.covers.some(({ rule, subject }) => subject === match.subject && rule === match.id);

/** Standing approvals. Those for a terminal end with it, and the others are stored. */
export class Grants {
  #forTerminals: Grant[] = [];
  #cached: { readonly stamp: string; readonly grants: readonly Grant[] } | undefined;

  constructor(private readonly file: string) {}

  all(): Grant[] {
    return [...this.#stored(), ...this.#forTerminals];
  }

  /** Each match of a connection or a credential may be covered by another grant. The first one's is then returned. */
  covering(action: HeldAction, floor: number): Grant | undefined {
    const all = this.all();
    const applies = (grant: Grant, rules: readonly Match[]): boolean =>
      reaches(grant, action) && (grant.quorum ?? 1) >= quorumOf({ rules, secret: action.secret }, floor);
    if (isAccessRequest(action.request)) {
      const found = action.rules.map((match) => all.find((one) => coversMatch(one, match) && applies(one, [match])));
      return found.includes(undefined) ? undefined : found[0];
    }
    const digest = actionDigest(action);
    return all.find((grant) => "digest" in grant && grant.digest === digest && applies(grant, action.rules));
  }

  add(grant: Grant): void {
    if (grant.scope === "terminal") this.#forTerminals.push(grant);
    else grantsJson.write(this.file, { grants: [...this.#stored(), grant] });
  }

  remove({ id, scope }: Grant): void {
    if (scope === "terminal") this.#forTerminals = this.#forTerminals.filter((grant) => grant.id !== id);
    else grantsJson.write(this.file, { grants: this.#stored().filter((grant) => grant.id !== id) });
  }

  endFor(terminal: string): void {
    this.#forTerminals = this.#forTerminals.filter((grant) => grant.terminal !== terminal);
  }

  /** Every connection to a remembered host gets here. It costs one `stat`, so that an edit takes effect at once. */
  #stored(): readonly Grant[] {
    const stats = runAsRoot(() => tryOrUndefined(() => statSync(this.file, { throwIfNoEntry: false }) ?? null));
    if (stats === null) return [];
    const isSettled = stats && Math.abs(Date.now() - stats.ctimeMs) > CLOCK_TICK_MS;
    const stamp = isSettled ? `${stats.ino} ${stats.ctimeMs} ${stats.size}` : undefined;
    if (this.#cached && this.#cached.stamp === stamp) return this.#cached.grants;
    const what = `The standing grants in ${this.file} cannot be read.`;
    const next = "Restore that file, or delete it to start with no grants.";
    const grants = grantsJson.read(this.file, { what, next })?.grants ?? [];
    this.#cached = stamp === undefined ? undefined : { stamp, grants };
    return grants;
  }
}
