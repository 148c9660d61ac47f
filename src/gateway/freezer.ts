import { EventEmitter, once } from "node:events";
import { rmSync } from "node:fs";
import { z } from "zod";
import type { AnswerSource } from "../approval/approval-request.js";
import type { AuditLog } from "../audit/write/audit-log.js";
import { advice, joinMessages, NAME } from "../common/advice.js";
import { GateError, systemCodeOf } from "../common/errors.js";
import { StoredJson } from "../common/fs/stored-json.js";
import { runAsRoot } from "../common/impersonation.js";
import { processStatus } from "../common/process/procfs.js";
import { type PausableTree, type PausedProcess, pauseTrees, resumeProcesses } from "./pause-trees.js";
import type { ManagedTerminal } from "./registry/managed-terminal.js";
import type { TerminalRegistry } from "./registry/terminal-registry.js";
import type { WrappedAgents } from "./wrap/wrapped-agents.js";

/** A paused program can be continued by a timer or by another program, so the pause is checked this often. */
const RECHECK_MS = 1000;

const frozenSchema = z.object({ by: z.string(), since: z.string(), note: z.string().optional() });
const freezeJson = new StoredJson({
  version: 1,
  schema: z.object({ frozen: frozenSchema, paused: z.array(z.tuple([z.int(), z.int()]).readonly()) }),
});

export type FreezeState = z.infer<typeof frozenSchema>;

/** An elevated command has a tree of its own. */
function treesOf({ spec, terminal, gate, elevation, owner }: ManagedTerminal): PausableTree[] {
  const { account, enforcement } = owner;
  const elevatedRoot = elevation && gate?.elevatedRoot;
  const roots = spec.remote ? [] : [terminal.pid, ...(elevatedRoot ? [elevatedRoot] : [])];
  return roots.map((pid) => ({ pid, account, isSupervised: enforcement.isSupervised }));
}

/** Stops every agent at once: their calls are refused and their programs are paused, also across a restart. */
export class Freezer extends EventEmitter<{ change: [] }> {
  frozen: FreezeState | undefined;
  #paused: PausedProcess[] = [];
  #isRecheckDue = false;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly file: string,
    private readonly terminals: TerminalRegistry,
    private readonly wrapped: WrappedAgents,
    private readonly audit: AuditLog,
  ) {
    super();
    this.setMaxListeners(0);
    try {
      const stored = freezeJson.read(file);
      this.frozen = stored?.frozen;
      this.#paused = stored?.paused ?? [];
    } catch {
      this.frozen = { by: "ptygate", since: new Date().toISOString(), note: `${file} cannot be read.` };
    }
    // For a terminal that was opening just then, or is recovered from tmux.
    for (const source of [terminals, wrapped]) source.on("change", () => this.#recheck());
    setInterval(() => this.#recheck(), RECHECK_MS).unref();
  }

  /** Undefined unless agents are frozen. */
  get thawed(): Promise<void> | undefined {
    return this.frozen && once(this, "change").then(() => this.thawed);
  }

  assertThawed(): void {
    if (!this.frozen) return;
    const { by, since, note } = this.frozen;
    throw new GateError("frozen", {
      what: "Nothing ran.",
      why: `${by} froze all agents at ${since}${note ? `: "${note}"` : ""}.`,
      next: joinMessages(
        "Tell the user, and wait until an admin has run `ptygate thaw`.",
        advice`${NAME.close} still works.`,
      ),
    });
  }

  /** Takes effect at once, even if the audit record or the file cannot be written. */
  async freeze({ by, via }: AnswerSource, note?: string): Promise<FreezeState> {
    const frozen = this.frozen ?? { by, since: new Date().toISOString(), note };
    this.frozen = frozen;
    this.audit.tryAppend({ type: "access", state: "frozen", by, via, message: note });
    this.emit("change");
    await this.#serialized(() => this.#pauseAll(true));
    return frozen;
  }

  thaw({ by, via }: AnswerSource): Promise<FreezeState | undefined> {
    return this.#serialized(async () => {
      const { frozen } = this;
      if (!frozen) return undefined;
      this.audit.append({ type: "access", state: "thawed", by, via });
      rmSync(this.file, { force: true });
      this.frozen = undefined;
      resumeProcesses(this.#paused.splice(0));
      this.emit("change");
      return frozen;
    });
  }

  #recheck(): void {
    if (!this.frozen || this.#isRecheckDue) return;
    this.#isRecheckDue = true;
    this.#serialized(() => {
      this.#isRecheckDue = false;
      return this.#pauseAll(false);
    }).catch(() => undefined);
  }

  async #pauseAll(mustStore: boolean): Promise<void> {
    const { frozen, terminals } = this;
    if (!frozen) return;
    const known = new Set(this.#paused.map(String));
    const supervisors = this.wrapped
      .live()
      .flatMap(({ supervisorProcess, client: { account } }) =>
        supervisorProcess ? { ...supervisorProcess, account, isSupervised: true } : [],
      );
    const trees = [...terminals.live().flatMap(treesOf), ...supervisors];
    // A wrapped agent's supervisor gets another parent if its caller dies.
    const callers = supervisors.map(({ pid, parent }) => processStatus(pid)?.parent ?? parent);
    const stopped = await pauseTrees(trees, [...terminals.ancestorPids, ...callers]);
    const fresh = stopped.filter((paused) => !known.has(String(paused)));
    this.#paused = this.#paused.concat(fresh);
    if (fresh.length === 0 && !mustStore) return;
    try {
      freezeJson.write(this.file, { frozen, paused: this.#paused });
    } catch (error) {
      throw new GateError("unavailable", {
        what: "All agents are frozen, but only for as long as this daemon runs.",
        why: `${this.file} cannot be written (${systemCodeOf(error)}).`,
        next: "Make room, and freeze again.",
      });
    }
  }

  #serialized<T>(work: () => Promise<T>): Promise<T> {
    const done = runAsRoot(() => this.#queue.then(work));
    this.#queue = done.catch(() => undefined);
    return done;
  }
}
