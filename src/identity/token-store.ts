import { randomBytes } from "node:crypto";
import { statSync } from "node:fs";
import { z } from "zod";
import { sha256 } from "../common/digests.js";
import { tryOrUndefined } from "../common/errors.js";
import { StoredJson } from "../common/fs/stored-json.js";
import { runAsRoot } from "../common/impersonation.js";
import { ROLES } from "./roles.js";

const SECRET_BYTES = 32;

/** Distinguishes a token from a JWT, and lets secret scanners detect one. */
export const TOKEN_PREFIX = "ptg_";

const tokenSchema = z.object({
  name: z.string(),
  role: z.enum(ROLES),
  /** The person that the token counts as, for quorums and self-approval. */
  person: z.string(),
  workspace: z.string().optional(),
  run_as: z.string().optional(),
  created_by: z.string(),
  created_at: z.iso.datetime(),
  expires_at: z.iso.datetime(),
});

const tokensJson = new StoredJson({
  version: 1,
  schema: z.object({ tokens: z.array(tokenSchema.extend({ sha256: z.string() })) }),
  indent: 2,
});

export type Token = z.infer<typeof tokenSchema>;

export const hasExpired = ({ expires_at }: Token): boolean => Date.parse(expires_at) <= Date.now();

export const newTokenText = (): string => `${TOKEN_PREFIX}${randomBytes(SECRET_BYTES).toString("base64url")}`;

/** The tokens that this daemon has issued. Only their hashes are stored. */
export class TokenStore {
  #stamp: string | undefined;
  #byHash: ReadonlyMap<string, Token> = new Map();

  constructor(private readonly file: string) {}

  /** Includes expired tokens. */
  all(): Token[] {
    return [...this.#current().values()];
  }

  findByName(name: string): Token | undefined {
    return this.all().find((token) => token.name === name);
  }

  /** The token may have expired. */
  findByText(text: string): Token | undefined {
    // A token is 256 random bits, so a slow hash would add nothing, and the timing of a lookup by hash leaks nothing.
    return this.#current().get(sha256(text));
  }

  /** Replaces any token of the same name. */
  add(token: Token, text: string): void {
    this.#store([...this.#without(token.name), [sha256(text), token]]);
  }

  remove(name: string): void {
    this.#store(this.#without(name));
  }

  #without(name: string): [string, Token][] {
    return [...this.#current()].filter(([, token]) => token.name !== name);
  }

  /** The file is checked on every call, so deleting or restoring it takes effect at once. */
  #current(): ReadonlyMap<string, Token> {
    const stats = runAsRoot(() => tryOrUndefined(() => statSync(this.file)));
    const stamp = stats && `${stats.ino} ${stats.ctimeMs} ${stats.size}`;
    if (stats && stamp === this.#stamp) return this.#byHash;
    const what = `The tokens in ${this.file} cannot be read, so none is accepted.`;
    const next = "Restore that file, or delete it to start with no tokens.";
    const tokens = tokensJson.read(this.file, { what, next })?.tokens ?? [];
    this.#byHash = new Map(tokens.map(({ sha256, ...token }) => [sha256, token]));
    this.#stamp = stamp;
    return this.#byHash;
  }

  #store(entries: readonly [string, Token][]): void {
    const tokens = entries.map(([sha256, token]) => ({ ...token, sha256 }));
    this.#stamp = undefined;
    tokensJson.write(this.file, { tokens });
  }
}
