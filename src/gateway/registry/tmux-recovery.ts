import type { Logger } from "pino";
import { type Account, runAsUser } from "../../common/impersonation.js";
import { waitAtMost } from "../../common/timers.js";
import { type AgentIdentity, subjectOf } from "../../identity/principal.js";
import type { PolicyInputs } from "../../policy/load/load-policy.js";
import { type RecoveredPane, recoveredPanesIn } from "../../terminal/backends/tmux/persistent-pane.js";
import type { Client } from "../client.js";
import type { FollowUp } from "../pipeline/pipeline.js";
import { HUMAN } from "./keyboard-owner.js";
import type { ManagedTerminal } from "./managed-terminal.js";
import { type PersistedClient, persistedOwnershipSchema, persistedTerminalSchema } from "./persisted-terminal.js";
import type { TerminalFactory } from "./terminal-factory.js";
import type { UserRuntime } from "./user-runtimes.js";

/** Throws if the policy does not load. */
export type ConnectClient = (caller: AgentIdentity, inputs: PolicyInputs) => Client;

export interface RecoveryTarget {
  find(id: string): ManagedTerminal | undefined;
  isOpening(id: string): boolean;
  followerOf(id: string): FollowUp;
  admit(managed: ManagedTerminal, before: ManagedTerminal | undefined): void;
}

const TMUX_TIMEOUT_MS = 5000;

/** On a service, a user's tmux may never answer. */
const withTimeout = (account: Account | undefined, turn: Promise<void>): Promise<unknown> =>
  account ? waitAtMost(TMUX_TIMEOUT_MS, turn) : turn;

/** Finds the terminals that went on in tmux, and puts each behind its owner's policy again. No seat waits for another. */
export class TmuxRecovery {
  /** By seat's folder. */
  readonly #turns = new Map<string, Promise<void>>();
  readonly #stranded = new Set<string>();
  #isStopped = false;

  constructor(
    private readonly starter: TerminalFactory,
    private readonly logger: Logger,
    private readonly connect: ConnectClient,
    private readonly registry: RecoveryTarget,
  ) {}

  async runAll(): Promise<void> {
    const seats = await this.starter.userRuntimes.all().catch((error) => {
      this.logger.error({ err: error }, "tmux terminals are taken up only as their users connect");
      return [];
    });
    await Promise.all(seats.map(({ account }) => withTimeout(account, this.run(account))));
  }

  run(account: Account | undefined): Promise<void> {
    const seat = this.starter.userRuntimes.of(account);
    const take = async (): Promise<void> => {
      if (this.#isStopped) return;
      this.#stranded.delete(seat.folder);
      await this.#takeFrom(seat).catch((error) => this.#strand(seat, error));
    };
    const turn = runAsUser(account, () => (this.#turns.get(seat.folder) ?? Promise.resolve()).then(take));
    this.#turns.set(seat.folder, turn);
    return turn;
  }

  /** Tries again for those that could not be taken up, or have not been looked for. */
  async retry(account: Account | undefined): Promise<void> {
    const { folder } = this.starter.userRuntimes.of(account);
    const turn = this.#stranded.has(folder) ? undefined : this.#turns.get(folder);
    await withTimeout(account, turn ?? this.run(account));
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    await Promise.all(this.#turns.values());
  }

  async #takeFrom(seat: UserRuntime): Promise<void> {
    if (!seat.tmux.mayRun) return;
    const clients = new Map<string, Client>();
    const clientOf = (owner: PersistedClient): Client => {
      const { principal, person = subjectOf(principal), inputs } = owner;
      const client =
        clients.get(JSON.stringify(owner)) ?? this.connect({ principal, person, account: seat.account }, inputs);
      client.isDisconnected = true;
      clients.set(JSON.stringify(owner), client);
      return client;
    };
    const survivors = (await recoveredPanesIn(seat.tmux)).filter((one) => this.#isGenuine(seat, one));
    const taken = await Promise.all(
      survivors.map((one) => this.#take(one, clientOf).catch((error) => this.#strand(seat, error))),
    );
    // In their first order, since the newest of a name counts.
    const found = taken.filter((one) => one !== undefined).sort(([a], [b]) => a.spec.createdAt - b.spec.createdAt);
    for (const [managed, before] of found) this.registry.admit(managed, before);
  }

  /** A service's users can write to their own tmux, and must not put a terminal in another's name there. */
  #isGenuine(seat: UserRuntime, { about, pane }: RecoveredPane): boolean {
    if (!seat.account) return true;
    const { seal, ...sealed } = Object(about);
    const opener =
      seal === this.starter.userRuntimes.sealOf(seat, sealed)
        ? persistedTerminalSchema.parse(sealed).opener
        : undefined;
    const { owner = opener, holder } = persistedOwnershipSchema.safeParse(pane.holder).data ?? {};
    const isOpeners = (principal?: string): boolean =>
      !principal || subjectOf(principal) === subjectOf(opener?.principal ?? "");
    const heir = holder?.offeredTo === HUMAN ? undefined : holder?.offeredTo;
    if (opener && owner?.principal && owner.person === opener.person && [owner.principal, heir].every(isOpeners))
      return true;
    this.logger.error(
      { user: seat.account.name, pane: pane.id },
      "a tmux terminal's record was altered, and it is not taken up",
    );
    return false;
  }

  async #take(
    survivor: RecoveredPane,
    clientOf: (owner: PersistedClient) => Client,
  ): Promise<[ManagedTerminal, ManagedTerminal | undefined] | undefined> {
    const about = persistedTerminalSchema.parse(survivor.about);
    const before = this.registry.find(about.id);
    if ((before && !before.isLost) || this.registry.isOpening(about.id)) return undefined;
    const holding = persistedOwnershipSchema.safeParse(survivor.pane.holder).data;
    const owner = before?.owner ?? clientOf(holding?.owner ?? about.opener);
    // Ahead of the scrollback, which may show them.
    for (const secret of holding?.secrets ?? []) owner.typedSecrets.add(secret);
    const parties = { opener: clientOf(about.opener), owner, follow: this.registry.followerOf(about.id) };
    const managed = await this.starter.recover(survivor, about, holding, parties, before?.terminal.lastRead);
    return [managed, before];
  }

  #strand({ folder }: UserRuntime, error: unknown): undefined {
    this.#stranded.add(folder);
    this.logger.error({ err: error }, "a tmux terminal could not be taken up, and its programs wait");
  }
}
