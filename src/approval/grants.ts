import { z } from "zod";
import { StoredJson } from "../common/fs/stored-json.js";
import { newId } from "../common/ids.js";
import { actionDigest, type HeldAction, maskedRequestText, quorumOf } from "./held-action.js";

const grantSchema = z.object({
  id: z.string(),
  scope: z.enum(["terminal", "always"]),
  principal: z.string(),
  workspace: z.string(),
  cwd: z.string(),
  terminal: z.string().optional(),
  /** Redacted, and only for display. Calls are compared by `digest`. */
  command: z.string(),
  rules: z.array(z.string()),
  digest: z.string(),
  by: z.string(),
  /** How many people approved it, if more than one. */
  quorum: z.int().optional(),
  created_at: z.string(),
});

const grantsJson = new StoredJson({ version: 1, schema: z.object({ grants: z.array(grantSchema) }), indent: 2 });

export type Grant = z.infer<typeof grantSchema>;

export function grantFor(
  action: HeldAction,
  scope: Grant["scope"],
  people: readonly string[],
  mask: (text: string) => string,
): Grant {
  return {
    id: newId("grant"),
    scope,
    principal: action.principal,
    workspace: action.workspace,
    cwd: action.cwd,
    terminal: scope === "terminal" ? action.terminal?.id : undefined,
    command: maskedRequestText(action.request, mask),
    rules: [...new Set(action.rules.map((match) => match.id))],
    digest: actionDigest(action),
    by: people.join(", "),
    quorum: people.length > 1 ? people.length : undefined,
    created_at: new Date().toISOString(),
  };
}

/** Standing approvals. Those for a terminal end with it, and the others are stored. */
export class Grants {
  #forTerminals: Grant[] = [];

  constructor(private readonly file: string) {}

  all(): Grant[] {
    return [...this.#stored(), ...this.#forTerminals];
  }

  covering(action: HeldAction, floor: number): Grant | undefined {
    const digest = actionDigest(action);
    return this.all().find(
      (grant) =>
        grant.digest === digest &&
        (grant.quorum ?? 1) >= quorumOf(action, floor) &&
        (grant.scope === "always" || grant.terminal === action.terminal?.id),
    );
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

  /** Not cached: only a call that needs approval gets here, and a deleted file must grant nothing. */
  #stored(): Grant[] {
    const what = `The standing grants in ${this.file} cannot be read.`;
    const next = "Restore that file, or delete it to start with no grants.";
    return grantsJson.read(this.file, { what, next })?.grants ?? [];
  }
}
