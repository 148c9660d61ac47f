import { randomBytes, randomUUID } from "node:crypto";
import { rm } from "node:fs/promises";
import { z } from "zod";
import { sha256 } from "../../common/digests.js";
import { StoredJson } from "../../common/fs/stored-json.js";
import { PROOF_KEY_PREFIX } from "./proof.js";

export const CODE_LIFETIME_MS = 5 * 60_000;
const SIGN_IN_LIFETIME_MS = 7 * 24 * 3600_000;
/** Of each kind. Each load of the page makes a page key, and a person's oldest give way. */
const MAX_CREDENTIALS_PER_PERSON = 200;

const credentialSchema = z.object({
  hash: z.string(),
  /** With it the daemon shows that it knows the credential. Neither it nor the hash signs anyone in. */
  proof_key: z.string(),
  /** Shared by all that stems from one code. */
  sign_in: z.string(),
  expires_ms: z.number(),
  subject: z.string(),
  /** When its holder showed their token. One of the same name that was made later is another's. */
  proved_ms: z.number().optional(),
});

const consoleJson = new StoredJson({
  version: 2,
  schema: z.object({ host: z.string(), port: z.int().min(1).max(65_535), page_keys: z.array(credentialSchema) }),
});

export type Credential = z.infer<typeof credentialSchema>;
/** Whose a sign-in is. It holds no roles: those are looked up on use. */
export type SignInOwner = Pick<Credential, "subject" | "proved_ms">;
export type SignIn = SignInOwner & Pick<Credential, "sign_in" | "expires_ms">;

export interface ConsoleAddress {
  readonly host: string;
  readonly port: number;
}

export interface PageCredentials {
  readonly signIn: SignIn;
  /** It has begun just now. */
  readonly isNew: boolean;
  readonly token: string;
  /** Absent when the page came with one. */
  readonly pageKey?: string;
}

/** How a page names `secret`, and the key with which the daemon shows that it knows it. */
export const digestsOf = (secret: string): Pick<Credential, "hash" | "proof_key"> => ({
  hash: sha256(secret),
  proof_key: sha256(PROOF_KEY_PREFIX + secret),
});

function issue(into: Credential[], signIn: SignIn, secret = randomBytes(32).toString("base64url")): string {
  const [oldest, ...others] = into.filter(({ subject }) => subject === signIn.subject);
  if (oldest && others.length + 1 >= MAX_CREDENTIALS_PER_PERSON) into.splice(into.indexOf(oldest), 1);
  into.push({ ...signIn, ...digestsOf(secret) });
  return secret;
}

/**
 * Once the daemon is gone, any local program can take its port and read what a browser stores for that origin. So a
 * *token*, which the browser stores, dies with this process, as a *code* does. Only a *page key* outlives it, and a page
 * keeps that in its memory alone.
 */
export class SignInStore {
  /** Where the console last listened, and so where the page keys count. */
  address: ConsoleAddress | undefined;
  #codes: Credential[] = [];
  #tokens: Credential[] = [];
  #pageKeys: Credential[] = [];
  /** Tokens are derived, so that all pages of one sign-in get the same and none has to be kept. */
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
    this.#keep(({ expires_ms }) => expires_ms > Date.now());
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

  /** For someone who has shown who they are. */
  begin(holder: SignInOwner): PageCredentials {
    this.#keep(({ expires_ms }) => expires_ms > Date.now());
    return this.#newPage({ ...holder, sign_in: randomUUID(), expires_ms: Date.now() + SIGN_IN_LIFETIME_MS }, true);
  }

  end({ sign_in }: SignIn): void {
    this.#keep((credential) => credential.sign_in !== sign_in);
    this.#store();
  }

  endAll(): void {
    this.#keep(() => false);
    this.#store();
  }

  /** Whoever gets the address that is left could pass a page's handshake on to the new one. */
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

  #keep(which: (credential: Credential) => boolean): void {
    this.#codes = this.#codes.filter(which);
    this.#tokens = this.#tokens.filter(which);
    this.#pageKeys = this.#pageKeys.filter(which);
  }

  #store(): void {
    if (!this.address) return;
    this.#pageKeys = this.#pageKeys.filter(({ expires_ms }) => expires_ms > Date.now());
    try {
      consoleJson.write(this.file, { ...this.address, page_keys: this.#pageKeys });
    } catch (error) {
      this.onError(error);
      // Keys that were ended must not come back with the next daemon, and removing needs no room on the disk.
      rm(this.file, { force: true }).catch(this.onError);
    }
  }
}
