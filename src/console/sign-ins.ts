import { createHash, randomBytes, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { z } from "zod";
import { systemCodeOf } from "../common/errors.js";
import { replacePrivateFile } from "../common/private-files.js";
import { PROOF_KEY_PREFIX } from "./proof.js";

const CONSOLE_FORMAT = 1;

export const CODE_LIFETIME_MS = 5 * 60_000;
const SIGN_IN_LIFETIME_MS = 7 * 24 * 3600_000;
/** Each load of the page makes one, and the oldest give way. */
const MAX_PAGE_KEYS = 200;

const credentialSchema = z.object({
  hash: z.string(),
  /** With it the daemon shows that it knows the credential. Neither it nor the hash signs anyone in. */
  proof_key: z.string(),
  /** Shared by all that stems from one code. */
  sign_in: z.string(),
  expires_ms: z.number(),
});

const fileSchema = z.object({
  version: z.literal(CONSOLE_FORMAT),
  host: z.string(),
  port: z.int().min(1).max(65_535),
  page_keys: z.array(credentialSchema),
});

export type Credential = z.infer<typeof credentialSchema>;
export type SignIn = Pick<Credential, "sign_in" | "expires_ms">;

export interface Address {
  readonly host: string;
  readonly port: number;
}

export interface Admission {
  readonly signIn: SignIn;
  readonly token: string;
  /** Absent when the page came with one. */
  readonly pageKey?: string;
}

const sha256 = (text: string): string => createHash("sha256").update(text).digest("hex");

function issue(into: Credential[], { sign_in, expires_ms }: SignIn, secret = randomBytes(32).toString("base64url")) {
  into.push({ hash: sha256(secret), proof_key: sha256(PROOF_KEY_PREFIX + secret), sign_in, expires_ms });
  return secret;
}

/**
 * Once the daemon is gone, any local program can take its port and read what a browser stores for that origin. So a
 * *token*, which the browser stores, dies with this process, as a *code* does. Only a *page key* outlives it, and a page
 * keeps that in its memory alone.
 */
export class SignIns {
  /** Where the console last listened, and so where the page keys count. */
  address: Address | undefined;
  #codes: Credential[] = [];
  #tokens: Credential[] = [];
  #pageKeys: Credential[] = [];
  /** Tokens are derived, so that all pages of one sign-in get the same and none has to be kept. */
  readonly #tokenSeed = randomBytes(32).toString("hex");

  constructor(
    private readonly file: string,
    private readonly onFault: (error: unknown) => void,
  ) {
    try {
      const { host, port, page_keys } = fileSchema.parse(JSON.parse(readFileSync(file, "utf8")));
      this.address = { host, port };
      this.#pageKeys = page_keys;
    } catch (error) {
      if (systemCodeOf(error) !== "ENOENT") onFault(error);
    }
  }

  get hasOpenCode(): boolean {
    return this.#codes.some(({ expires_ms }) => expires_ms > Date.now());
  }

  newCode(): string {
    this.#keep(({ expires_ms }) => expires_ms > Date.now());
    return issue(this.#codes, { sign_in: randomUUID(), expires_ms: Date.now() + CODE_LIFETIME_MS });
  }

  find(hash: string): Credential | undefined {
    const found = [...this.#codes, ...this.#tokens, ...this.#pageKeys].find((other) => other.hash === hash);
    return found && found.expires_ms > Date.now() ? found : undefined;
  }

  admit(secret: string): Admission | undefined {
    const credential = this.find(sha256(secret));
    if (!credential) return undefined;
    const { sign_in } = credential;
    const isCode = this.#codes.includes(credential);
    this.#codes = this.#codes.filter((code) => code !== credential);
    const signIn = { sign_in, expires_ms: isCode ? Date.now() + SIGN_IN_LIFETIME_MS : credential.expires_ms };
    const token = sha256(this.#tokenSeed + sign_in);
    if (!this.find(sha256(token))) issue(this.#tokens, signIn, token);
    if (this.#pageKeys.includes(credential)) return { signIn, token };
    const pageKey = issue(this.#pageKeys, signIn);
    this.#store();
    return { signIn, token, pageKey };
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
  moveTo(address: Address): void {
    if (address.host === this.address?.host && address.port === this.address.port) return;
    this.address = address;
    this.endAll();
  }

  #keep(which: (credential: Credential) => boolean): void {
    this.#codes = this.#codes.filter(which);
    this.#tokens = this.#tokens.filter(which);
    this.#pageKeys = this.#pageKeys.filter(which);
  }

  #store(): void {
    if (!this.address) return;
    this.#pageKeys = this.#pageKeys.filter(({ expires_ms }) => expires_ms > Date.now()).slice(-MAX_PAGE_KEYS);
    const content = { version: CONSOLE_FORMAT, ...this.address, page_keys: this.#pageKeys };
    try {
      replacePrivateFile(this.file, `${JSON.stringify(content)}\n`);
    } catch (error) {
      this.onFault(error);
      // Keys that were ended must not come back with the next daemon, and removing needs no room on the disk.
      rm(this.file, { force: true }).catch(this.onFault);
    }
  }
}
