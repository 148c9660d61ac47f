import type { Client } from "../client.js";

/** A terminal's owner and the connected clients that use it. Also updates the client that the exec gate judges for. */
export class Ownership {
  #lastUsedAt = Date.now();
  readonly #clients = new Set<Client>();

  constructor(
    private currentOwner: Client,
    private currentLabel: string | undefined,
    private readonly gate: { client: Client } | undefined,
  ) {
    if (!currentOwner.isDisconnected) this.#clients.add(currentOwner);
  }

  /** Its policy and environment apply while no client is connected. */
  get owner(): Client {
    return this.currentOwner;
  }

  get label(): string | undefined {
    return this.currentLabel;
  }

  get lastUsedAt(): number {
    return this.#lastUsedAt;
  }

  get hasClients(): boolean {
    return this.#clients.size > 0;
  }

  relabel(label: string): void {
    this.currentLabel = label;
  }

  /** Postpones the idle timeout. */
  touch(): void {
    this.#lastUsedAt = Date.now();
  }

  addClient(client: Client): void {
    this.touch();
    if (!client.isDisconnected) this.#clients.add(client);
    if (this.gate?.client.isDisconnected) this.gate.client = client;
  }

  /** Returns whether `client` had used the terminal. */
  removeClient(client: Client): boolean {
    if (!this.#clients.delete(client)) return false;
    const [remaining] = this.#clients;
    if (remaining && this.gate?.client === client) this.gate.client = remaining;
    return true;
  }

  transferTo(owner: Client): void {
    this.currentOwner = owner;
    this.#clients.clear();
    if (this.gate) this.gate.client = owner;
  }
}
