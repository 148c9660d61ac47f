import type { Logger } from "pino";
import { actingAs } from "../common/acting.js";
import { type Caller, subjectOf } from "../identity/principal.js";
import type { PolicyInputs } from "../policy/load.js";
import { type Survivor, survivorsIn } from "../terminal/lasting.js";
import type { Client } from "./client.js";
import { type HeldTerminal, isLost } from "./held-terminal.js";
import { aboutSchema, holdingSchema, type Owner } from "./kept-terminal.js";
import type { Follow } from "./pipeline.js";
import type { Seat } from "./seats.js";
import type { Starter } from "./starter.js";

/** Throws if the policy does not load. */
export type Connect = (caller: Caller, inputs: PolicyInputs) => Client;

export interface Registry {
  find(id: string): HeldTerminal | undefined;
  isOpening(id: string): boolean;
  followerOf(id: string): Follow;
  admit(held: HeldTerminal, before: HeldTerminal | undefined): void;
}

/** Finds the terminals that went on in tmux, and puts each behind its owner's policy again. */
export class Recovery {
  hasStranded = false;
  #turn: Promise<void> = Promise.resolve();
  #isStopped = false;

  constructor(
    private readonly starter: Starter,
    private readonly logger: Logger,
    private readonly connect: Connect,
    private readonly registry: Registry,
  ) {}

  run(): Promise<void> {
    this.#turn = this.#turn.then(() => this.#takeAll()).catch((error) => this.#strand(error));
    return this.#turn;
  }

  stop(): Promise<void> {
    this.#isStopped = true;
    return this.#turn;
  }

  async #takeAll(): Promise<void> {
    if (this.#isStopped) return;
    this.hasStranded = false;
    const take = (seat: Seat): Promise<void> => this.#takeFrom(seat).catch((error) => this.#strand(error));
    await Promise.all((await this.starter.seats.all()).map((seat) => actingAs(seat.account, () => take(seat))));
  }

  async #takeFrom(seat: Seat): Promise<void> {
    if (!seat.tmux.mayRun) return;
    const clients = new Map<string, Client>();
    const clientOf = (owner: Owner): Client => {
      const { principal, person = subjectOf(principal), inputs } = owner;
      const client =
        clients.get(JSON.stringify(owner)) ?? this.connect({ principal, person, account: seat.account }, inputs);
      client.hasLeft = true;
      clients.set(JSON.stringify(owner), client);
      return client;
    };
    const survivors = (await survivorsIn(seat.tmux)).filter((one) => this.#isGenuine(seat, one));
    const taken = await Promise.all(
      survivors.map((one) => this.#take(one, clientOf).catch((error) => this.#strand(error))),
    );
    // In their first order, since the newest of a name counts.
    const found = taken.filter((one) => one !== undefined).sort(([a], [b]) => a.createdAt - b.createdAt);
    for (const [held, before] of found) this.registry.admit(held, before);
  }

  /** A service's users can write to their own tmux, and must not put a terminal in another's name there. */
  #isGenuine(seat: Seat, { about, pane }: Survivor): boolean {
    if (!seat.account) return true;
    const { seal, ...sealed } = Object(about);
    const opener = seal === this.starter.seats.sealOf(seat, sealed) ? aboutSchema.parse(sealed).opener : undefined;
    const owner = holdingSchema.safeParse(pane.holder).data?.owner ?? opener;
    if (opener && owner && subjectOf(owner.principal) === subjectOf(opener.principal) && owner.person === opener.person)
      return true;
    this.logger.error(
      { user: seat.account.name, pane: pane.id },
      "a tmux terminal's record was altered, and it is not taken up",
    );
    return false;
  }

  async #take(
    survivor: Survivor,
    clientOf: (owner: Owner) => Client,
  ): Promise<[HeldTerminal, HeldTerminal | undefined] | undefined> {
    const about = aboutSchema.parse(survivor.about);
    const before = this.registry.find(about.id);
    if ((before && !isLost(before)) || this.registry.isOpening(about.id)) return undefined;
    const holding = holdingSchema.safeParse(survivor.pane.holder).data;
    const owner = before?.owner ?? clientOf(holding?.owner ?? about.opener);
    // Ahead of the scrollback, which may show them.
    for (const secret of holding?.secrets ?? []) owner.typedSecrets.add(secret);
    const parties = { opener: clientOf(about.opener), owner, follow: this.registry.followerOf(about.id) };
    const held = await this.starter.revive(survivor, about, parties, before?.terminal.lastRead);
    if (holding) held.holder.state = holding.holder;
    held.secrets.push(...(holding?.secrets ?? []));
    return [held, before];
  }

  #strand(error: unknown): undefined {
    this.hasStranded = true;
    this.logger.error({ err: error }, "a tmux terminal could not be taken up, and its programs wait");
  }
}
