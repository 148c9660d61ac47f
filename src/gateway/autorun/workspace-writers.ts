import { uptime } from "node:os";
import { isStillRunning } from "../../common/process/procfs.js";
import type { LiveMounts } from "../../sandbox/backends/live-mounts.js";
import type { ChangeOrigin, Suspect, Suspicion } from "../../undo/protocol.js";
import type { Client } from "../client.js";
import { DiskWrites } from "./disk-writes.js";

/** An approval is for a command that starts at once. */
const APPROVAL_MS = 60_000;

/** A terminal, a stdio server or a wrapped agent, whose processes can write in the workspace also between commands. */
export interface Writer {
  readonly terminal?: string;
  /** The pid of a wrapped agent's job monitor. */
  readonly monitor?: number | undefined;
  client(): Client;
  /** Its latest command. */
  origin(): ChangeOrigin;
  isGone(): boolean;
  /** A call that started or typed something is waiting for it. */
  isCallWaiting(): boolean;
  /** Whether it may have written outside any command, since the last confirmed `sample`. */
  mayHaveWritten(): boolean;
  /** The results are called only if the workspace is unchanged after that. */
  sample(): ((() => void) | undefined)[];
  /** Undefined if some of its processes have no mounts. */
  sandboxes(): readonly LiveMounts[] | undefined;
}

type Approval = NonNullable<Suspicion["approved"]>[number];
export type AnnouncedEdit = NonNullable<Suspicion["announced"]>[number];

/** Gathers the evidence on who may have changed a file that runs later. */
export class WorkspaceWriters {
  /** The ids of the commands that were last suspected. */
  suspected: readonly string[] = [];
  readonly diskWrites = new DiskWrites(
    () => this.#sandboxesOf(this.all)?.map(({ init }) => init.pid),
    (pid) => [...this.#writers].some(({ monitor }) => monitor === pid),
  );
  readonly #writers = new Set<Writer>();
  #approvals: (Approval & { readonly until: number })[] = [];
  #announced: (AnnouncedEdit & { readonly until: number })[] = [];

  get all(): Writer[] {
    for (const writer of this.#writers) if (writer.isGone()) this.#writers.delete(writer);
    return [...this.#writers];
  }

  add(writer: Writer): void {
    this.#writers.add(writer);
  }

  sample(): (() => void)[] {
    return this.all.flatMap((writer) => writer.sample()).filter((confirm) => confirm !== undefined);
  }

  noteApproval(approval: Approval): void {
    this.#approvals.push({ ...approval, until: Date.now() + APPROVAL_MS });
  }

  /** A person is about to save these, which must not be taken back although an agent is busy. */
  announce(edits: readonly AnnouncedEdit[]): void {
    const until = Date.now() + APPROVAL_MS;
    const kept = this.#announced.filter(({ path }) => !edits.some((edit) => edit.path === path));
    this.#announced = [...kept, ...edits.map((edit) => ({ ...edit, until }))];
  }

  /** Undefined if no process of an agent can have written. */
  suspicionOf(suspects: readonly Suspect[]): Suspicion | undefined {
    const isOf = ({ terminal }: Writer, { origin }: Suspect): boolean => terminal === origin.terminal;
    const writers = [...this.#writers].filter(
      (writer) => suspects.some((suspect) => isOf(writer, suspect)) || writer.mayHaveWritten(),
    );
    const origin = suspects.at(-1)?.origin ?? writers.at(-1)?.origin();
    if (!origin) return undefined;
    this.suspected = [...suspects.map((suspect) => suspect.origin.id), origin.id];
    const areAllKnown = suspects.every((suspect) => writers.some((writer) => isOf(writer, suspect)));
    const sandboxes = areAllKnown ? this.#sandboxesOf(writers) : undefined;
    this.#approvals = this.#approvals.filter(({ until }) => until > Date.now());
    this.#announced = this.#announced.filter(({ until }) => until > Date.now());
    return {
      origin,
      startedAt: Math.min(origin.startedAt, ...suspects.map((suspect) => suspect.origin.startedAt)),
      quiet: sandboxes && this.diskWrites.quietPeriod(),
      isCallWaiting:
        writers.some((writer) => writer.isCallWaiting()) ||
        suspects.some(({ origin, isBackground }) => !origin.terminal && !isBackground),
      approved: this.#approvals,
      announced: this.#announced,
      sandboxes: sandboxes?.map(({ init, protectedFromStart, liftedPaths }) => ({
        pid: init.pid,
        paths: protectedFromStart,
        lifted: liftedPaths,
      })),
    };
  }

  /** For a new tracker: `suspects` were running when the last one ended, or have been since. */
  suspicionAtStart(suspects: readonly Suspect[]): Suspicion | undefined {
    if (suspects.length === 0) return undefined;
    const suspicion = this.suspicionOf(suspects);
    const bootMs = Date.now() - uptime() * 1000;
    // No process outlives a reboot.
    const isBeforeBoot = suspects.every(({ origin }) => origin.startedAt < bootMs);
    return suspicion && { ...suspicion, sandboxes: undefined, trustedAfterMs: isBeforeBoot ? bootMs : undefined };
  }

  /** A file that was replaced has lost its mounts, and without them nothing shows who changes it next. */
  repairMounts(): void {
    for (const mounts of this.all.flatMap((writer) => writer.sandboxes() ?? [])) {
      try {
        mounts.repair();
      } catch (error) {
        process.emitWarning(String(error));
      }
    }
  }

  /** Undefined unless all their processes are under bubblewrap. */
  #sandboxesOf(writers: readonly Writer[]): LiveMounts[] | undefined {
    const each = writers.map((writer) => writer.sandboxes()?.filter(({ init }) => isStillRunning(init)) ?? []);
    return each.every(({ length }) => length > 0) ? each.flat() : undefined;
  }
}
