// An OAuth login in an agent client's own file, which the client may be using outside the sandbox at the same time.
import { realpathSync } from "node:fs";
import { isTable, type Table } from "../../common/plain-object.js";
import { type KeyPath, setAt, textAt, valueAt } from "../../common/tree-paths.js";
import { readText } from "../tokens/owner-files.js";
import { claimsOf } from "./jwt.js";
import { withLockFolders } from "./lock-folder.js";
import { assertWritable, storeLogin } from "./login-file.js";

/** Where the file keeps each part. Times are in ms since the epoch, except `refreshedAt`, which is an ISO date. */
export interface LoginLayout {
  readonly access: KeyPath;
  readonly refresh: KeyPath;
  /** Without it, the access token is a JWT that says when it expires. */
  readonly expires?: KeyPath;
  readonly refreshExpires?: KeyPath;
  readonly idToken?: KeyPath;
  readonly refreshedAt?: KeyPath;
}

/** The token endpoint's answer (RFC 6749, section 5.1). */
export type Renew = (refreshToken: string) => Promise<Table>;

/** Less than the minutes that the clients allow themselves, so one that is in use outside refreshes first. */
const MARGIN_MS = 30_000;
const DEFAULT_LIFETIME_SECONDS = 3600;
/** A client that retries must not hammer the token endpoint with a revoked token. */
const PAUSE_AFTER_FAILURE_MS = 10_000;

/** By file and login: answers that could not be stored yet. The refresh token that the file has is spent. */
const unsaved = new Map<string, { readonly spent: string; readonly answer: Table; readonly at: number }>();

export class StoredLogin {
  #refreshing: Promise<string | undefined> | undefined;
  #failure: { readonly error: unknown; readonly at: number } | undefined;

  constructor(
    private readonly file: string,
    private readonly layout: LoginLayout,
    private readonly locks: readonly string[],
    private readonly renew: Renew,
  ) {}

  /** The current access token, or undefined after a logout. Rejects if it has expired and cannot be refreshed. */
  async accessToken(): Promise<string | undefined> {
    const stored = this.#tryRead();
    if (stored && !this.#isDue(stored)) return textAt(stored, this.layout.access);
    if (this.#failure && performance.now() - this.#failure.at < PAUSE_AFTER_FAILURE_MS) throw this.#failure.error;
    this.#refreshing ??= withLockFolders(this.locks, () => this.#refresh())
      .catch((error) => {
        this.#failure = { error, at: performance.now() };
        throw error;
      })
      .finally(() => {
        this.#refreshing = undefined;
      });
    return this.#refreshing;
  }

  /** Undefined while a client is writing it in place, and once it is gone. */
  #tryRead(): Table | undefined {
    try {
      const stored: unknown = JSON.parse(readText(this.file));
      return isTable(stored) ? stored : undefined;
    } catch {
      return undefined;
    }
  }

  #isDue(stored: Table): boolean {
    const { access, refresh, expires } = this.layout;
    const time = expires ? valueAt(stored, expires) : Number(claimsOf(textAt(stored, access) ?? "")?.exp) * 1000;
    return textAt(stored, refresh) !== undefined && typeof time === "number" && time - Date.now() < MARGIN_MS;
  }

  async #refresh(): Promise<string | undefined> {
    const { access, refresh } = this.layout;
    const before = this.#tryRead();
    const spent = textAt(before, refresh);
    if (!before || !spent || !this.#isDue(before)) return textAt(before, access);
    const real = realpathSync(this.file);
    assertWritable(real);
    const key = JSON.stringify([real, refresh]);
    let renewed = unsaved.get(key);
    try {
      if (renewed?.spent !== spent) renewed = { spent, answer: await this.renew(spent), at: Date.now() };
    } catch (error) {
      // A client that takes no lock may have been quicker.
      const now = this.#tryRead();
      if (now && !this.#isDue(now)) return textAt(now, access);
      throw error;
    }
    unsaved.set(key, renewed);
    const stored = this.#tryRead();
    if (!stored) throw new Error(`${real} was removed or damaged meanwhile`);
    // A logout or another login since then stands.
    if (textAt(stored, refresh) === spent) {
      this.#apply(stored, renewed.answer, renewed.at);
      storeLogin(real, JSON.stringify(stored, null, 2));
    }
    unsaved.delete(key);
    return textAt(stored, access);
  }

  #apply(stored: Table, answer: Table, at: number): void {
    const { access, refresh, expires, refreshExpires, idToken, refreshedAt } = this.layout;
    const after = (seconds: unknown): number | undefined => (Number(seconds) ? at + Number(seconds) * 1000 : undefined);
    const changes = [
      [access, textAt(answer, ["access_token"])],
      [refresh, textAt(answer, ["refresh_token"])],
      [idToken, textAt(answer, ["id_token"])],
      [expires, after(answer.expires_in) ?? after(DEFAULT_LIFETIME_SECONDS)],
      [refreshedAt, new Date(at).toISOString()],
    ] as const;
    for (const [path, value] of changes) if (path && value !== undefined) setAt(stored, path, value);
    // The old token's date would have the client give up a login that is still valid.
    if (refreshExpires && answer.refresh_token) setAt(stored, refreshExpires, after(answer.refresh_token_expires_in));
  }
}
