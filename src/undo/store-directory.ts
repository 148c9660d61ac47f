import { chownSync, closeSync, constants, mkdirSync, openSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { sha256 } from "../common/digests.js";
import { tryOrUndefined } from "../common/errors.js";
import { StoredJson } from "../common/fs/stored-json.js";
import { type Account, exists, runAsRoot } from "../common/impersonation.js";
import type { ChangeOrigin, TrackerSettings } from "./protocol.js";

const originSchema = z.object({
  id: z.string().regex(/^[\w-]+$/),
  kind: z.enum(["command", "undo"]),
  command: z.string(),
  startedAt: z.int(),
  principal: z.string().optional(),
  by: z.string().optional(),
  terminal: z.string().optional(),
  call: z.string().optional(),
});

export interface UnfinishedCommand {
  readonly origin: ChangeOrigin;
  /** The last moment at which it can have written a file. */
  readonly until: number;
}

const UNFINISHED = new StoredJson<{ commands: readonly UnfinishedCommand[] }>({
  version: 1,
  schema: z.object({ commands: z.array(z.object({ origin: originSchema, until: z.int() })) }),
});

/** For whoever looks at a store that no client is using. */
export interface StoreSummary {
  /** Set on a service. */
  readonly uid?: number | undefined;
  readonly bytes: number;
  /** Those of its last clients. Under any others, a tracker might prune the store or change its scope. */
  readonly settings: TrackerSettings;
}

const globs = z.array(z.string());
const SUMMARY = new StoredJson<StoreSummary>({
  version: 1,
  schema: z.object({
    uid: z.int().optional(),
    bytes: z.number(),
    settings: z.object({
      repository: z.array(z.string()).optional(),
      guardsAutorun: z.boolean().optional(),
      workspace: z.string(),
      home: z.string(),
      disposable: globs,
      caches: globs,
      own: globs,
      maxFileBytes: z.number(),
      retainDays: z.number(),
      retainBytes: z.number(),
    }),
  }),
});

export const summaryFileOf = (store: string): string => join(store, "summary.json");

/** Undefined if it is missing or damaged. */
export const readSummary = (store: string): StoreSummary | undefined => SUMMARY.tryRead(summaryFileOf(store));

export const storesIn = (state: string): string => join(state, "undo");

/**
 * The daemon's part of one workspace's store. Only `data/` is the tracker's, and on a service only that is its user's,
 * who has no path to it.
 */
export class StoreDirectory {
  readonly path: string;
  readonly data: string;
  #unfinished: number | undefined;

  constructor(
    state: string,
    readonly workspace: string,
    readonly account: Account | undefined,
  ) {
    this.path = join(storesIn(state), sha256(JSON.stringify([account?.uid, workspace])).slice(0, 32));
    this.data = join(this.path, "data");
  }

  get exists(): boolean {
    return runAsRoot(() => exists(this.data));
  }

  /** Creates what is missing. The caller closes the descriptors. */
  open(): { lock: number; data: number } {
    this.close();
    return runAsRoot(() => {
      mkdirSync(this.data, { recursive: true, mode: 0o700 });
      if (this.account) chownSync(this.data, this.account.uid, this.account.gid);
      this.#unfinished = openSync(join(this.path, "unfinished"), constants.O_RDWR | constants.O_CREAT, 0o600);
      return { lock: openSync(join(this.path, "lock"), "a", 0o600), data: openSync(this.data, "r") };
    });
  }

  /** The commands whose changes an earlier daemon may not have recorded. */
  readUnfinished(): readonly UnfinishedCommand[] {
    const firstLine = (): string => readFileSync(join(this.path, "unfinished"), "utf8").split("\n", 1)[0] ?? "";
    return tryOrUndefined(() => UNFINISHED.parse(JSON.parse(runAsRoot(firstLine))))?.commands ?? [];
  }

  /** This runs twice for each command, so it is one write over the last. Only the first line counts. */
  writeUnfinished(commands: readonly UnfinishedCommand[]): void {
    const descriptor = this.#unfinished;
    if (descriptor !== undefined) tryOrUndefined(() => writeSync(descriptor, UNFINISHED.serialize({ commands }), 0));
  }

  writeSummary(settings: TrackerSettings, bytes: number = readSummary(this.path)?.bytes ?? 0): void {
    const summary = { uid: this.account?.uid, bytes, settings };
    if (this.exists) tryOrUndefined(() => SUMMARY.write(summaryFileOf(this.path), summary));
  }

  close(): void {
    if (this.#unfinished !== undefined) closeSync(this.#unfinished);
    this.#unfinished = undefined;
  }
}
