import { GateError } from "../common/errors.js";
import type { Account } from "../common/impersonation.js";
import { findAccount, isListed } from "./accounts.js";
import { type Bearer, badToken, expiredToken, identityProviderOf, type JwtSettings } from "./bearer.js";
import { isTokenSubject, localUser, tokenSubject } from "./principal.js";
import { type Person, ROLES, type Role } from "./roles.js";
import { hasExpired, TOKEN_PREFIX, type Token, type TokenStore } from "./token-store.js";

/** The users and `@groups` that have each role on a service. */
export type RoleLists = Readonly<Record<`${Role}s`, readonly string[]>>;

/** The identity provider that the settings named when they were last looked at. */
interface CachedVerifier {
  readonly key: string;
  readonly verifier: Promise<(text: string) => Promise<Bearer>>;
}

const bearerOf = ({ name, person, role, expires_at, run_as, workspace }: Token): Bearer => ({
  subject: tokenSubject(name),
  name: person,
  roles: [role],
  expiresAt: Date.parse(expires_at),
  runAs: run_as,
  workspace,
});

/** Who has which role. A role that is taken away ends with the next look, and a JWT's when that expires. */
export class PersonDirectory {
  #trust: CachedVerifier | undefined;

  /** `lists` is absent on a user's own daemon, where that user has every role. */
  constructor(
    readonly tokens: TokenStore,
    private readonly jwtSettings: () => JwtSettings,
    private readonly lists?: () => RoleLists,
  ) {}

  /**
   * Nothing for a subject that is gone, or that of a JWT, which only the JWT itself vouches for. A token's name can be
   * given out again, so `signedInAt` says when the subject proved itself: a token made since then is another's.
   */
  async find(subject: string, signedInAt: number = Number.POSITIVE_INFINITY): Promise<Person | undefined> {
    if (isTokenSubject(subject)) return this.findToken(subject, signedInAt);
    if (!this.lists) return subject === localUser() ? this.owner() : undefined;
    const account = await findAccount(subject);
    return account && this.forAccount(account);
  }

  /** The user that the daemon runs as. */
  owner(): Person {
    return { subject: localUser(), name: localUser(), roles: ROLES };
  }

  async forAccount(account: Account): Promise<Person> {
    const lists = this.lists?.();
    const has = (role: Role): Promise<boolean> | boolean => {
      const entries = lists?.[`${role}s`] ?? [];
      if (role === "agent" && entries.length === 0) return true;
      return (role === "admin" && account.uid === 0) || isListed(account, entries);
    };
    const held = await Promise.all(ROLES.map(has));
    return { subject: account.name, name: account.name, roles: ROLES.filter((_role, index) => held[index]) };
  }

  findToken(subject: string, signedInAt: number = Number.POSITIVE_INFINITY): Bearer | undefined {
    const token = this.tokens.all().find(({ name }) => tokenSubject(name) === subject);
    return token && !hasExpired(token) && Date.parse(token.created_at) <= signedInAt ? bearerOf(token) : undefined;
  }

  /** Nothing for text that is no valid token or JWT. Throws when that cannot be told. */
  tryVerifyToken(text: string): Promise<Bearer | undefined> {
    return this.verifyToken(text).catch((error) => {
      if (error instanceof GateError && ["invalid", "expired"].includes(error.code)) return undefined;
      throw error;
    });
  }

  /** As `withToken`, but a refusal is an error, with the code `invalid` or `expired`. */
  async verifyToken(text: string): Promise<Bearer> {
    const trust = text.startsWith(TOKEN_PREFIX) ? undefined : this.#trusted();
    if (trust) return this.#checkJwt(trust, text);
    const token = this.tokens.findByText(text);
    if (!token) throw badToken("It is unknown here, or was revoked.");
    if (hasExpired(token)) throw expiredToken();
    return bearerOf(token);
  }

  async #checkJwt({ verifier: checker }: CachedVerifier, text: string): Promise<Bearer> {
    const bearer = await (await checker)(text);
    return this.lists ? bearer : { ...bearer, runAs: undefined };
  }

  #trusted(): CachedVerifier | undefined {
    const provider = identityProviderOf(this.jwtSettings());
    const key = JSON.stringify(provider);
    if (key === this.#trust?.key) return this.#trust;
    this.#trust = provider && {
      key,
      verifier: import("./jwt.js").then(({ jwtVerifier: jwtChecker }) => jwtChecker(provider)),
    };
    return this.#trust;
  }
}
