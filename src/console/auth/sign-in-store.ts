import { randomBytes, randomUUID } from "node:crypto";
import { rm } from "node:fs/promises";
import { z } from "zod";
import { sha256 } from "../../common/digests.js";
import { StoredJson } from "../../common/fs/stored-json.js";
import { PROOF_KEY_PREFIX } from "./proof.js";

export const CODE_LIFETIME_MS = 5 * 60_000;
const SIGN_IN_LIFETIME_MS = 7 * 24 * 3600_000;
/** For each kind of credential. Every page load creates a page key, and the person's oldest is evicted. */
const MAX_CREDENTIALS_PER_PERSON = 200;

const credentialSchema = z.object({
  hash: z.string(),
  /** The HMAC key for the handshake's proof. Neither it nor the hash signs anyone in. */
  proof_key: z.string(),
  /** The sign-in's id, shared by all credentials that derive from one code. */
  sign_in: z.string(),
  expires_ms: z.number(),
  subject: z.string(),
  /** When the owner presented their token. A token of the same name that was created later is someone else's. */
  proved_ms: z.number().optional(),
});

const consoleJson = new StoredJson({
  version: 2,
  schema: z.object({ host: z.string(), port: z.int().min(1).max(65_535), page_keys: z.array(credentialSchema) }),
});

type Credential = z.infer<typeof credentialSchema>;
/** Contains no roles: those are looked up on each use. */
export type SignInOwner = Pick<Credential, "subject" | "proved_ms">;
export type SignIn = SignInOwner & Pick<Credential, "sign_in" | "expires_ms">;

export interface ConsoleAddress {
  readonly host: string;
  readonly port: number;
}

export interface PageCredentials {
  readonly signIn: SignIn;
  /** The sign-in was created by this connection. */
  readonly isNew: boolean;
  readonly token: string;
  /** Absent when the page authenticated with a page key. */
  readonly pageKey?: string;
}

/** The hash by which a page identifies `secret`, and the key with which the daemon proves that it knows it. */
export const digestsOf = (secret: string): Pick<Credential, "hash" | "proof_key"> => ({
  hash: sha256(secret),
  proof_key: sha256(PROOF_KEY_PREFIX + secret),
});

function issue(credentials: Credential[], signIn: SignIn, secret = randomBytes(32).toString("base64url")): string {
  const [oldest, ...others] = credentials.filter(({ subject }) => subject === signIn.subject);
  if (oldest && others.length + 1 >= MAX_CREDENTIALS_PER_PERSON) credentials.splice(credentials.indexOf(oldest), 1);
  credentials.push({ ...signIn, ...digestsOf(secret) });
  return secret;
}

/**
 * Once the daemon has exited, any local program can take its port and read what a browser stores for that origin. So a
 * *token*, which the browser stores, ends with this process, as does a one-time *code*. Only a *page key* outlives the
 * daemon, and a page keeps that in memory only.
 */
export class SignInStore {
  /** Where the console last listened. Page keys are valid only at this address. */
  address: ConsoleAddress | undefined;
  #codes: Credential[] = [];
  #tokens: Credential[] = [];
  #pageKeys: Credential[] = [];
  /** Tokens are derived from this seed, so that all pages of a sign-in get the same one and none is stored. */
  readonly #tokenSeed = randomBytes(32).toString("hex");

  constructor(
    private readonly file: string,
    private readonly onError: (error: unknown) => void,
  ) {
    try {
      const stored = consoleJson.read(file);
      this.address = stored && { host: stored.host, port: stored.port };
      this.#pageKeys = stored?.page_keys ?? [];
    } catch (error) {
      onError(error);
    }
  }

  get hasUnusedCode(): boolean {
    return this.#codes.some(({ expires_ms }) => expires_ms > Date.now());
  }

  newCode(subject: string): string {
    this.#retain(({ expires_ms }) => expires_ms > Date.now());
    return issue(this.#codes, { sign_in: randomUUID(), subject, expires_ms: Date.now() + CODE_LIFETIME_MS });
  }

  find(hash: string): Credential | undefined {
    const found = [...this.#codes, ...this.#tokens, ...this.#pageKeys].find((other) => other.hash === hash);
    return found && found.expires_ms > Date.now() ? found : undefined;
  }

  redeem(secret: string): PageCredentials | undefined {
    const credential = this.find(sha256(secret));
    if (!credential) return undefined;
    const { hash, proof_key, ...signIn } = credential;
    if (this.#pageKeys.includes(credential)) return { signIn, isNew: false, token: this.#tokenOf(signIn) };
    if (!this.#codes.includes(credential)) return this.#newPage(signIn, false);
    this.#codes = this.#codes.filter((code) => code !== credential);
    return this.begin({ subject: signIn.subject });
  }

  /** Starts a sign-in for someone who has already authenticated. */
  begin(owner: SignInOwner): PageCredentials {
    this.#retain(({ expires_ms }) => expires_ms > Date.now());
    return this.#newPage({ ...owner, sign_in: randomUUID(), expires_ms: Date.now() + SIGN_IN_LIFETIME_MS }, true);
  }

  end({ sign_in }: SignIn): void {
    this.#retain((credential) => credential.sign_in !== sign_in);
    this.#store();
  }

  endAll(): void {
    this.#retain(() => false);
    this.#store();
  }

  /** A new address ends all sign-ins: the old port's next owner could relay a page's handshake to the new port. */
  moveTo(address: ConsoleAddress): void {
    if (address.host === this.address?.host && address.port === this.address.port) return;
    this.address = address;
    this.endAll();
  }

  #tokenOf(signIn: SignIn): string {
    const token = sha256(this.#tokenSeed + signIn.sign_in);
    return this.find(sha256(token)) ? token : issue(this.#tokens, signIn, token);
  }

  #newPage(signIn: SignIn, isNew: boolean): PageCredentials {
    const pageKey = issue(this.#pageKeys, signIn);
    this.#store();
    return { signIn, isNew, token: this.#tokenOf(signIn), pageKey };
  }

  #retain(predicate: (credential: Credential) => boolean): void {
    this.#codes = this.#codes.filter(predicate);
    this.#tokens = this.#tokens.filter(predicate);
    this.#pageKeys = this.#pageKeys.filter(predicate);
  }

  #store(): void {
    if (!this.address) return;
    this.#pageKeys = this.#pageKeys.filter(({ expires_ms }) => expires_ms > Date.now());
    try {
      consoleJson.write(this.file, { ...this.address, page_keys: this.#pageKeys });
    } catch (error) {
      this.onError(error);
      // Revoked keys must not come back with the next daemon, and deleting the file needs no free disk space.
      rm(this.file, { force: true }).catch(this.onError);
    }
  }
}
