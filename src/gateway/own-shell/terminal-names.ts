import { z } from "zod";
import type { Client } from "../client.js";
import type { HeldTerminal } from "../held-terminal.js";
import { ClientFile } from "./client-file.js";
import { WrongDirectory } from "./refusal.js";

const MOST_KEPT = 200;

const namesSchema = z.array(z.tuple([z.string(), z.string()]));

/** Which terminal a client means by each name. Once that has ended, another client may open one under the same name. */
export class TerminalNames {
  readonly #file: ClientFile<z.infer<typeof namesSchema>>;
  readonly #refusals = new WeakMap<HeldTerminal, WrongDirectory>();
  #ids: Map<string, string>;

  constructor(
    private readonly client: Client,
    state: string,
  ) {
    this.#file = new ClientFile(state, client, "names");
    this.#ids = new Map(this.#file.read(namesSchema));
  }

  note({ id, name }: HeldTerminal): void {
    if (name === id || this.#ids.get(name) === id) return;
    this.#ids.delete(name);
    this.#ids = new Map([...this.#ids, [name, id] as const].slice(-MOST_KEPT));
    this.#file.write([...this.#ids]);
  }

  assertMeant(held: HeldTerminal): void {
    const { id, name, owner, terminal } = held;
    if (owner !== this.client && (this.#ids.get(name) ?? id) !== id) {
      const why = `The terminal "${name}" that you used has ended, and another client has opened one by that name.`;
      const now = `That one is in ${this.client.mask(terminal.cwd)}.`;
      const refusal = this.#refusals.get(held) ?? new WrongDirectory(why, now, () => this.note(held));
      this.#refusals.set(held, refusal);
      throw refusal;
    }
    this.note(held);
  }
}
