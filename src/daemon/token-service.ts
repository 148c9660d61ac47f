import { z } from "zod";
import { GateError } from "../common/errors.js";
import { runAsUser } from "../common/impersonation.js";
import { DAY_MS } from "../common/timers.js";
import { serviceInputs } from "../gateway/service-inputs.js";
import { USER_NAME } from "../identity/accounts.js";
import { tokenSubject } from "../identity/principal.js";
import { assertMay, type Person, ROLES } from "../identity/roles.js";
import { hasExpired, newTokenText, type Token, type TokenStore } from "../identity/token-store.js";
import { isDirectory, realPathOf } from "../sandbox/disk.js";
import type { DaemonContext } from "./context.js";
import type { HttpManager } from "./http/manager.js";

const TOKEN_NAME = /^[A-Za-z0-9][\w.@-]{0,63}$/;
const MAX_LIFETIME_DAYS = 3650;

export const tokenRequestSchema = z.object({
  name: z.string(),
  role: z.enum(ROLES),
  person: z.string().optional(),
  workspace: z.string().optional(),
  /** The directory that the command was run in, unless that is too broad for a workspace. */
  folder: z.string().optional(),
  runAs: z.string().optional(),
  lifeMs: z.number(),
});

type TokenRequest = z.infer<typeof tokenRequestSchema>;
export type TokenListing = Token & { readonly expired: boolean };

const cannotCreate = (why: string, next: string): GateError =>
  new GateError("invalid", { what: "No token was made.", why, next });

function assertWellFormed({ name, role, person, workspace, runAs, lifeMs }: TokenRequest): void {
  if (!TOKEN_NAME.test(name)) {
    throw cannotCreate(
      "--name is not a name.",
      "Use up to 64 letters, digits and . _ @ -, with a letter or digit first.",
    );
  }
  if (person !== undefined && !USER_NAME.test(person))
    throw cannotCreate("--person is not a name.", "Give a user's name.");
  if (!(lifeMs >= 1000 && lifeMs <= MAX_LIFETIME_DAYS * DAY_MS)) {
    throw cannotCreate("--expires is out of range.", `Give from 1s to ${MAX_LIFETIME_DAYS}d.`);
  }
  if (role !== "agent" && (workspace ?? runAs) !== undefined) {
    throw cannotCreate("Only an agent has a workspace and a user to run as.", "Leave out --workspace and --run-as.");
  }
}

/** Creates, lists and revokes tokens for an admin. */
export class TokenService {
  readonly #store: TokenStore;

  constructor(
    private readonly context: DaemonContext,
    private readonly http: HttpManager,
  ) {
    this.#store = context.authenticator.people.tokens;
  }

  /** Returns the token's text, which is never shown again. */
  async create(admin: Person, request: TokenRequest): Promise<string> {
    assertMay(admin, "administer");
    assertWellFormed(request);
    const { name, role, person = name, runAs: run_as, lifeMs } = request;
    const workspace = role === "agent" ? await this.#workspaceFor(request) : undefined;
    this.#assertNameUnused(name);
    await this.#endTerminalsAndGrants(name, admin, "its token expired");
    this.#assertNameUnused(name);
    const now = Date.now();
    const [created_at = "", expires_at = ""] = [0, lifeMs].map((ms) => new Date(now + ms).toISOString());
    const terms = [
      `for ${person}`,
      run_as && `run as ${run_as}`,
      workspace && `in ${workspace}`,
      `until ${expires_at}`,
    ];
    const event = { by: admin.name, via: "cli", subject: tokenSubject(name), role };
    const message = terms.filter(Boolean).join(", ");
    this.context.audit.append({ type: "access", state: "token_created", ...event, message });
    const text = newTokenText();
    this.#store.add({ name, role, person, workspace, run_as, created_by: admin.name, created_at, expires_at }, text);
    return text;
  }

  list(admin: Person): TokenListing[] {
    assertMay(admin, "administer");
    return this.#store.all().map((token) => ({ ...token, expired: hasExpired(token) }));
  }

  async revoke(admin: Person, name: string): Promise<Token> {
    assertMay(admin, "administer");
    const token = this.#store.findByName(name);
    if (!token) {
      throw new GateError("not_found", { what: `There is no token "${name}".`, next: "See `ptygate token list`." });
    }
    this.#store.remove(name);
    // Revocation must work even when the audit log cannot be written.
    const event = { by: admin.name, via: "cli", subject: tokenSubject(name), role: token.role };
    this.context.audit.tryAppend({ type: "access", state: "token_revoked", ...event });
    await this.#endTerminalsAndGrants(name, admin, "its token was revoked");
    return token;
  }

  #assertNameUnused(name: string): void {
    const token = this.#store.findByName(name);
    if (!token || hasExpired(token)) return;
    throw cannotCreate(
      `There is one named "${name}" already.`,
      `Choose another name, or \`ptygate token revoke ${name}\`.`,
    );
  }

  /** The next token of this name is the same principal but may be someone else's, so it must inherit nothing. */
  async #endTerminalsAndGrants(name: string, admin: Person, cause: string): Promise<void> {
    const { gateway } = this.context;
    const subject = tokenSubject(name);
    await this.http.disconnect(subject, cause);
    for (const { id, principal } of gateway.operatorApi.standingGrants()) {
      if (principal === subject) gateway.operatorApi.revoke(id, admin.name);
    }
  }

  /** Undefined where `http.workspace` applies. Throws now what would otherwise fail the agent's first call. */
  async #workspaceFor({ workspace: given, folder, runAs }: TokenRequest): Promise<string | undefined> {
    const { authenticator, settings, locations } = this.context;
    const { isService } = locations;
    const account = await authenticator.accountFor(runAs);
    if (given === undefined && settings().http.workspace !== undefined) return undefined;
    const workspace = given ?? (isService ? undefined : folder);
    if (workspace === undefined) {
      const why = isService ? "It needs a workspace." : "This folder is too wide to be its workspace by default.";
      throw cannotCreate(why, "Pass --workspace with the path of a project, or set http.workspace.");
    }
    if (account) return runAsUser(account, () => serviceInputs({ env: {}, workspace }, account).workspace);
    const real = realPathOf(workspace);
    if (real && isDirectory(real)) return real;
    throw cannotCreate(`${workspace} is not a folder.`, "Pass --workspace with the path of a project.");
  }
}
