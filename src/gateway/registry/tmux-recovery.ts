import type { Logger } from "pino";
import { type Account, runAsUser } from "../../common/impersonation.js";
import { waitAtMost } from "../../common/timers.js";
import { type AgentIdentity, subjectOf } from "../../identity/principal.js";
import type { PolicyInputs } from "../../policy/load/sources.js";
import { type RecoveredPane, recoveredPanesIn } from "../../terminal/open/persistent-pane.js";
import type { Client } from "../client.js";
import type { ResultAfterAnswer } from "../pipeline/plan.js";
import { HUMAN } from "./keyboard-owner.js";
import type { ManagedTerminal } from "./managed-terminal.js";
import { type PersistedClient, persistedOwnershipSchema, persistedTerminalSchema } from "./persisted-terminal.js";
import type { TerminalFactory } from "./terminal-factory.js";
import type { UserRuntime } from "./user-runtimes.js";

/** Throws if the policy does not load. */
export type ConnectClient = (caller: AgentIdentity, inputs: PolicyInputs) => Client;

/** The part of the registry that recovery uses. */
interface RecoveryTarget {
  find(id: string): ManagedTerminal | undefined;
  isOpening(id: string): boolean;
  resultAfterAnswerFor(id: string): ResultAfterAnswer;
  admit(managed: ManagedTerminal, previous: ManagedTerminal | undefined): void;
}

const TMUX_TIMEOUT_MS = 5000;

/** On a service, a user's tmux may never answer. */
const withTimeout = (account: Account | undefined, run: Promise<void>): Promise<unknown> =>
  account ? waitAtMost(TMUX_TIMEOUT_MS, run) : run;

/** Finds the terminals left running in tmux, and adopts each under its owner's policy. No OS user waits for another. */
export class TmuxRecovery {
  /** The latest run for each user's runtime directory. */
  readonly #runs = new Map<string, Promise<void>>();
  /** The runtime directories whose latest run failed. */
  readonly #failed = new Set<string>();
  #isStopped = false;

  constructor(
    private readonly factory: TerminalFactory,
    private readonly logger: Logger,
    private readonly connect: ConnectClient,
    private readonly registry: RecoveryTarget,
  ) {}

  /** For every user that has a runtime directory. It never rejects. */
  async runAll(): Promise<void> {
    const runtimes = await this.factory.userRuntimes.all().catch((error) => {
      this.logger.error({ err: error }, "tmux terminals are recovered only as their users connect");
      return [];
    });
    await Promise.all(runtimes.map(({ account }) => withTimeout(account, this.run(account))));
  }

  run(account: Account | undefined): Promise<void> {
    const runtime = this.factory.userRuntimes.of(account);
    const recover = async (): Promise<void> => {
      if (this.#isStopped) return;
      this.#failed.delete(runtime.folder);
      await this.#recoverFrom(runtime).catch((error) => this.#noteFailure(runtime, error));
    };
    const run = runAsUser(account, () => (this.#runs.get(runtime.folder) ?? Promise.resolve()).then(recover));
    this.#runs.set(runtime.folder, run);
    return run;
  }

  /** Call before a client connects. A run fails while a terminal's policy does not load, and its programs wait. */
  async retry(account: Account | undefined): Promise<void> {
    const { folder } = this.factory.userRuntimes.of(account);
    const run = this.#failed.has(folder) ? undefined : this.#runs.get(folder);
    await withTimeout(account, run ?? this.run(account));
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    await Promise.all(this.#runs.values());
  }

  async #recoverFrom(runtime: UserRuntime): Promise<void> {
    if (!runtime.tmux.mayRun) return;
    const clients = new Map<string, Client>();
    const clientOf = (owner: PersistedClient): Client => {
      const { principal, person = subjectOf(principal), inputs } = owner;
      const client =
        clients.get(JSON.stringify(owner)) ?? this.connect({ principal, person, account: runtime.account }, inputs);
      client.isDisconnected = true;
      clients.set(JSON.stringify(owner), client);
      return client;
    };
    const panes = (await recoveredPanesIn(runtime.tmux)).filter((each) => this.#isAuthentic(runtime, each));
    const results = await Promise.all(
      panes.map((each) => this.#recoverPane(each, clientOf).catch((error) => this.#noteFailure(runtime, error))),
    );
    // In order of creation, since a name refers to its newest terminal.
    const found = results.filter((each) => each !== undefined).sort(([a], [b]) => a.spec.createdAt - b.spec.createdAt);
    for (const [managed, previous] of found) this.registry.admit(managed, previous);
  }

  /** A service's users can write to their own tmux server, and must not forge another user's terminal there. */
  #isAuthentic(runtime: UserRuntime, { about, pane }: RecoveredPane): boolean {
    if (!runtime.account) return true;
    const { seal, ...sealed } = Object(about);
    const isSealed = seal === this.factory.userRuntimes.sealOf(runtime, sealed);
    const opener = isSealed ? persistedTerminalSchema.parse(sealed).opener : undefined;
    const { owner = opener, holder } = persistedOwnershipSchema.safeParse(pane.holder).data ?? {};
    const recipient = holder?.offeredTo === HUMAN ? undefined : holder?.offeredTo;
    if (opener && owner?.principal && owner.person === opener.person) {
      const isSameSubject = (other?: string): boolean => !other || subjectOf(other) === subjectOf(opener.principal);
      if (isSameSubject(owner.principal) && isSameSubject(recipient)) return true;
    }
    this.logger.error(
      { user: runtime.account.name, pane: pane.id },
      "a tmux terminal's record was altered, and it is not recovered",
    );
    return false;
  }

  async #recoverPane(
    recovered: RecoveredPane,
    clientOf: (owner: PersistedClient) => Client,
  ): Promise<[ManagedTerminal, ManagedTerminal | undefined] | undefined> {
    const record = persistedTerminalSchema.parse(recovered.about);
    const previous = this.registry.find(record.id);
    if ((previous && !previous.isLost) || this.registry.isOpening(record.id)) return undefined;
    const state = persistedOwnershipSchema.safeParse(recovered.pane.holder).data;
    const owner = previous?.owner ?? clientOf(state?.owner ?? record.opener);
    // Before the scrollback is read, since it may contain them.
    for (const secret of state?.secrets ?? []) owner.typedSecrets.add(secret);
    const parties = {
      opener: clientOf(record.opener),
      owner,
      resultAfterAnswer: this.registry.resultAfterAnswerFor(record.id),
    };
    return [await this.factory.recover(recovered, record, state, parties, previous?.terminal.lastRead), previous];
  }

  #noteFailure({ folder }: UserRuntime, error: unknown): undefined {
    this.#failed.add(folder);
    this.logger.error({ err: error }, "a tmux terminal could not be recovered, and its programs wait");
  }
}
