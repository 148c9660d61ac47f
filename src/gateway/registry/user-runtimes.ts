import { createHmac, randomBytes } from "node:crypto";
import { chownSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { replacePrivateFile } from "../../common/fs/private-files.js";
import { type Account, exists, runAsRoot } from "../../common/impersonation.js";
import type { Locations } from "../../common/locations.js";
import { findAccount } from "../../identity/accounts.js";
import { statsOf } from "../../sandbox/disk.js";
import { safeTmuxName } from "../../terminal/backends/tmux/tmux-pane.js";
import { TmuxServer } from "../../terminal/backends/tmux/tmux-server.js";

/** One OS user's run directory, for the files of live terminals, and that user's tmux server. */
export interface UserRuntime {
  readonly account: Account | undefined;
  readonly folder: string;
  readonly tmux: TmuxServer;
  /** For each session of that server, its `sessionKeyOf`. */
  readonly sessions: Map<string, string>;
}

/** Each project of each principal gets one tmux session. */
export const sessionKeyOf = (principal: string, project?: string): string => JSON.stringify([principal, project]);

/** The session for `key`, with a number added to its name if another key has that name. */
export function sessionFor({ sessions }: UserRuntime, key: string, wanted: string): string {
  const known = [...sessions].find(([, ownerKey]) => ownerKey === key)?.[0];
  let session = known ?? safeTmuxName(wanted);
  for (let count = 2; (sessions.get(session) ?? key) !== key; count++) session = `${safeTmuxName(wanted)}-${count}`;
  sessions.set(session, key);
  return session;
}

/** A user's own daemon has one runtime. A service has one for each user that shells run as. */
export class UserRuntimes {
  readonly #runtimes = new Map<number | undefined, UserRuntime>();
  #key: string | undefined;

  constructor(private readonly locations: Locations) {}

  of(account: Account | undefined): UserRuntime {
    const folder = account ? this.#folderOf(account) : this.locations.run;
    const { tmux = new TmuxServer(folder), sessions = new Map() } = this.#runtimes.get(account?.uid) ?? {};
    const runtime = { account, folder, tmux, sessions };
    this.#runtimes.set(account?.uid, runtime);
    return runtime;
  }

  /** Includes those that an earlier daemon left, and those of the users in `extraUids`. */
  async all(extraUids: readonly number[] = []): Promise<UserRuntime[]> {
    if (!this.locations.isService) return [this.of(undefined)];
    const names = runAsRoot(() => (exists(this.#usersDirectory) ? readdirSync(this.#usersDirectory) : []));
    const accounts = await Promise.all([...new Set([...names.map(Number), ...extraUids])].map(findAccount));
    return accounts.flatMap((account) => (account ? this.of(account) : []));
  }

  /** A tmux server reports its own pid. The uid is checked, since claiming another user's process would lock that user out. */
  get tmuxPids(): number[] {
    return [...this.#runtimes.values()].flatMap(({ account, tmux: { pid } }) =>
      pid && (!account || statsOf(`/proc/${pid}`)?.uid === account.uid) ? pid : [],
    );
  }

  /** An HMAC for a record that a service stores in a user's tmux server, where that user could rewrite it. */
  sealOf({ account }: UserRuntime, record: object): string | undefined {
    if (!account) return undefined;
    const file = join(this.locations.keys, "seats.key");
    this.#key ??= runAsRoot(() => {
      if (!exists(file)) replacePrivateFile(file, randomBytes(32).toString("hex"));
      return readFileSync(file, "utf8");
    });
    return createHmac("sha256", this.#key)
      .update(JSON.stringify([account.uid, record]))
      .digest("hex");
  }

  get #usersDirectory(): string {
    return join(this.locations.run, "users");
  }

  #folderOf({ uid, gid }: Account): string {
    const folder = join(this.#usersDirectory, String(uid));
    runAsRoot(() => {
      mkdirSync(this.#usersDirectory, { recursive: true, mode: 0o711 });
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      chownSync(folder, uid, gid);
    });
    return folder;
  }
}
