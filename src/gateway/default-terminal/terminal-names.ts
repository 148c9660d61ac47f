import { z } from "zod";
import type { Client } from "../client.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import { ClientStateFile } from "./client-state-file.js";
import { WrongDirectoryError } from "./wrong-directory-error.js";

const MAX_NAMES = 200;

const namesSchema = z.array(z.tuple([z.string(), z.string()]));

/** The terminal that a client last used under each name. Once it has ended, another client may reuse the name. */
export class TerminalNames {
  readonly #file: ClientStateFile<z.infer<typeof namesSchema>>;
  readonly #refusals = new WeakMap<ManagedTerminal, WrongDirectoryError>();
  #ids: Map<string, string>;

  constructor(
    private readonly client: Client,
    state: string,
  ) {
    this.#file = new ClientStateFile(state, client, "names");
    this.#ids = new Map(this.#file.read(namesSchema));
  }

  remember({ id, name }: ManagedTerminal): void {
    if (name === id || this.#ids.get(name) === id) return;
    this.#ids.delete(name);
    this.#ids = new Map([...this.#ids, [name, id] as const].slice(-MAX_NAMES));
    this.#file.write([...this.#ids]);
  }

  assertNotReplaced(managed: ManagedTerminal): void {
    const { id, name, owner, terminal } = managed;
    if (owner !== this.client && (this.#ids.get(name) ?? id) !== id) {
      const why = `The terminal "${name}" that you used has ended, and another client has opened one by that name.`;
      const now = `That one is in ${this.client.mask(terminal.cwd)}.`;
      const refusal = this.#refusals.get(managed) ?? new WrongDirectoryError(why, now, () => this.remember(managed));
      this.#refusals.set(managed, refusal);
      throw refusal;
    }
    this.remember(managed);
  }
}
