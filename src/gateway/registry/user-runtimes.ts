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

/** Where one OS user's live terminals keep their files, and that user's tmux server. */
export interface UserRuntime {
  readonly account: Account | undefined;
  readonly folder: string;
  readonly tmux: TmuxServer;
  /** Whose each session of that server is. */
  readonly sessions: Map<string, string>;
}

/** One session for each project of each principal, even where their names come out alike. */
export function sessionFor(
  { sessions }: UserRuntime,
  principal: string,
  project: string | undefined,
  wanted: string,
): string {
  const key = JSON.stringify([principal, project]);
  const known = [...sessions].find(([, whose]) => whose === key)?.[0];
  let session = known ?? safeTmuxName(wanted);
  for (let count = 2; (sessions.get(session) ?? key) !== key; count++) session = `${safeTmuxName(wanted)}-${count}`;
  sessions.set(session, key);
  return session;
}

/** One on a user's own daemon, and on a service one for each user that shells run as. */
export class UserRuntimes {
  readonly #seats = new Map<number | undefined, UserRuntime>();
  #key: string | undefined;

  constructor(private readonly locations: Locations) {}

  of(account: Account | undefined): UserRuntime {
    const folder = account ? this.#folderOf(account) : this.locations.run;
    const { tmux = new TmuxServer(folder), sessions = new Map() } = this.#seats.get(account?.uid) ?? {};
    const seat = { account, folder, tmux, sessions };
    this.#seats.set(account?.uid, seat);
    return seat;
  }

  /** Also those that an earlier daemon left, and those of the users with the ids `more`. */
  async all(more: readonly number[] = []): Promise<UserRuntime[]> {
    if (!this.locations.isService) return [this.of(undefined)];
    const names = runAsRoot(() => (exists(this.#users) ? readdirSync(this.#users) : []));
    const accounts = await Promise.all([...new Set([...names.map(Number), ...more])].map(findAccount));
    return accounts.flatMap((account) => (account ? this.of(account) : []));
  }

  /** A user's tmux says what its process is, and one that named another's could shut that other out. */
  get tmuxPids(): number[] {
    return [...this.#seats.values()].flatMap(({ account, tmux: { pid } }) =>
      pid && (!account || statsOf(`/proc/${pid}`)?.uid === account.uid) ? pid : [],
    );
  }

  /** Vouches for what a service stores in a user's tmux, where that user could rewrite it. */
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

  get #users(): string {
    return join(this.locations.run, "users");
  }

  #folderOf({ uid, gid }: Account): string {
    const folder = join(this.#users, String(uid));
    runAsRoot(() => {
      mkdirSync(this.#users, { recursive: true, mode: 0o711 });
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      chownSync(folder, uid, gid);
    });
    return folder;
  }
}
