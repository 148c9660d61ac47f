import type { AuditLog } from "../../audit/write/audit-log.js";
import { GateError } from "../../common/errors.js";
import type { Policy } from "../../policy/policy.js";
import type { AutorunReport, TrackerSettings } from "../../undo/protocol.js";
import { readSummary, StoreDirectory } from "../../undo/store-directory.js";
import type { AnnouncedEdit } from "../autorun/workspace-writers.js";
import { type TrackerUser, trackerSettingsOf } from "./tracker-settings.js";
import { WorkspaceChanges } from "./workspace-changes.js";

/** A tracker starts this long after its first client connects: after the handshake, and before the first command. */
const START_DELAY_MS = 300;
/** Trackers with no client stay for a while, since `ptygate run` and HTTP clients come back, but not too many of them. */
const UNUSED = { keptMs: 60_000, max: 4 };

interface Tracked {
  readonly changes: WorkspaceChanges;
  /** Each with the policy that the tracker's settings were last made from. */
  readonly users: Map<TrackerUser, Policy>;
  /** Those of every client that it has had, since the files may still contain them. */
  readonly secretValues: Set<string>;
  usedAt: number;
}

type TrackerKey = Pick<TrackerUser, "account" | "workspace">;

const keyOf = ({ account, workspace }: TrackerKey): string => `${account?.uid} ${workspace}`;

/** The whole file system is too much to keep, and has /proc in it. */
export const hasUndo = ({ policy, workspace }: Pick<TrackerUser, "policy" | "workspace">): boolean =>
  policy.settings.undo.enabled && workspace !== "/";

/** One change tracker for each user and workspace, for as long as a client or a command needs it. */
export class ChangeTrackers {
  /** Called when a file that runs later has been touched. */
  onAutorun: (workspace: WorkspaceChanges, report: AutorunReport) => void = () => undefined;
  readonly #tracked = new Map<string, Tracked>();
  readonly #closing = new Set<Promise<void>>();
  #isClosed = false;

  constructor(
    private readonly state: string,
    private readonly own: readonly string[],
    private readonly audit: AuditLog,
  ) {
    setInterval(() => this.#closeUnused(), UNUSED.keptMs / 4).unref();
  }

  all(): WorkspaceChanges[] {
    return [...this.#tracked.values()].map(({ changes }) => changes);
  }

  /** Undefined if the user's policy has undo off. Keep the result only while it has a request or a command of yours. */
  of(user: TrackerUser): WorkspaceChanges | undefined {
    if (!hasUndo(user) || this.#isClosed) return undefined;
    const tracked = this.#tracked.get(keyOf(user)) ?? this.#add(user, trackerSettingsOf([user], this.own));
    const { changes, users } = tracked;
    tracked.usedAt = performance.now();
    changes.mask = user.mask;
    if (users.get(user) === user.policy) return changes;
    const others = [...users.keys()].filter((other) => !other.isDisconnected && hasUndo(other));
    for (const value of user.secretValues) tracked.secretValues.add(value);
    users.clear();
    for (const one of [user, ...others]) users.set(one, one.policy);
    changes.configure(trackerSettingsOf([user, ...others], this.own));
    return changes;
  }

  /** For a human. Undefined if no agent has worked there. It keeps the settings that the last clients had. */
  existing(key: TrackerKey): Pick<Tracked, "changes" | "secretValues"> | undefined {
    const tracked = this.#tracked.get(keyOf(key)) ?? this.#addStored(key);
    if (tracked) tracked.usedAt = performance.now();
    return tracked;
  }

  /** Unlike `of`, this starts nothing. */
  running(user: TrackerUser): WorkspaceChanges | undefined {
    return this.#tracked.get(keyOf(user))?.changes;
  }

  /** Only that user's own trackers take their word for it. */
  announceEdits(account: TrackerUser["account"], edits: readonly AnnouncedEdit[]): void {
    for (const { directory, writers } of this.all())
      if (directory.account?.uid === account?.uid) writers.announce(edits);
  }

  connect(user: TrackerUser): void {
    if (hasUndo(user)) setTimeout(() => user.isDisconnected || this.of(user)?.start(), START_DELAY_MS).unref();
  }

  disconnect(user: TrackerUser): void {
    const tracked = this.#tracked.get(keyOf(user));
    if (tracked?.users.delete(user)) tracked.usedAt = performance.now();
    this.#closeUnused();
  }

  prepareToClose(): void {
    this.#isClosed = true;
    for (const changes of this.all()) changes.prepareToClose();
  }

  async close(): Promise<void> {
    for (const key of this.#tracked.keys()) this.#close(key);
    await Promise.all(this.#closing);
  }

  #addStored(key: TrackerKey): Tracked | undefined {
    const { exists, path } = new StoreDirectory(this.state, key.workspace, key.account);
    if (!exists) return undefined;
    const summary = readSummary(path);
    if (summary) return this.#add(key, summary.settings);
    throw new GateError("unavailable", {
      what: `The undo store of ${key.workspace} has lost its settings.`,
      next: "Run any command there through ptygate, such as `ptygate run true`, and try again.",
    });
  }

  #add(key: TrackerKey, settings: TrackerSettings): Tracked {
    const directory = new StoreDirectory(this.state, key.workspace, key.account);
    const changes: WorkspaceChanges = new WorkspaceChanges(directory, settings, this.audit, (report) =>
      this.onAutorun(changes, report),
    );
    const tracked: Tracked = { changes, users: new Map(), secretValues: new Set(), usedAt: 0 };
    this.#tracked.set(keyOf(key), tracked);
    return tracked;
  }

  #closeUnused(): void {
    const unused = [...this.#tracked]
      .filter(
        ([, { changes, users }]) =>
          changes.isIdle && [...users.keys()].every((user) => user.isDisconnected || !hasUndo(user)),
      )
      .sort(([, one], [, other]) => other.usedAt - one.usedAt);
    for (const [at, [key, { usedAt }]] of unused.entries())
      if (at >= UNUSED.max || performance.now() - usedAt > UNUSED.keptMs) this.#close(key);
  }

  #close(key: string): void {
    const closing = this.#tracked.get(key)?.changes.close();
    this.#tracked.delete(key);
    if (!closing) return;
    this.#closing.add(closing);
    void closing.finally(() => this.#closing.delete(closing));
  }
}
