import { asService } from "../common/acting.js";
import { GateError } from "../common/errors.js";
import { visible } from "../common/visible.js";
import { assertMay, may, type Person, type RightName } from "../identity/roles.js";
import { type HeldTerminal, isLost } from "./held-terminal.js";
import type { Pipeline } from "./pipeline.js";
import type { Terminals } from "./terminals.js";
import {
  giveKeyboardBack,
  type Human,
  type HumanListing,
  humanListingOf,
  Viewer,
  type ViewListener,
} from "./viewer.js";

/** The agents' terminals, as a human sees and handles them. */
export class HumanTerminals {
  /** Without `person`, all of them. */
  constructor(
    private readonly terminals: Terminals,
    private readonly pipeline: Pipeline,
    private readonly person?: Person,
  ) {}

  as(person: Person): HumanTerminals {
    return new HumanTerminals(this.terminals, this.pipeline, person);
  }

  list(): HumanListing[] {
    return this.#visible().map(humanListingOf);
  }

  /** Hears of one that opens, ends or changes hands. Returns the function that ends the calls. */
  onChange(listener: () => void): () => void {
    const heard = (): void => asService(listener);
    this.terminals.on("change", heard);
    return () => void this.terminals.off("change", heard);
  }

  /** Redacted. */
  lastLines(idOrName: string, lines: number): Promise<string> {
    const { owner, terminal } = this.#find(idOrName, "see");
    return owner.act(() => terminal.human.lastLines(lines));
  }

  /** The viewer has the keyboard too: whoever passes keys on to it asks `assertMayType` first. */
  watch(idOrName: string, human: Human, listener: ViewListener): Viewer {
    return new Viewer(this.#find(idOrName, "watch"), human, listener, this.terminals, this.pipeline);
  }

  assertMayType(idOrName: string): void {
    this.#find(idOrName, "type");
  }

  /** For a keyboard whose taker has gone. Returns it as it was. */
  giveBack(idOrName: string, human: Human): HumanListing {
    const held = this.#find(idOrName, "type");
    const listing = humanListingOf(held);
    giveKeyboardBack(held, human, this.terminals);
    return listing;
  }

  /** Returns it as it was. One that was `disconnected` goes on at its host. */
  async kill(idOrName: string, { by, via }: Human): Promise<HumanListing> {
    const held = this.#find(idOrName, "stop");
    const listing = humanListingOf(held);
    await this.terminals.close(held, `killed by ${by} (${via})`);
    return listing;
  }

  #visible(): HeldTerminal[] {
    const { person } = this;
    return this.terminals.all().filter(({ principal }) => !person || may(person, "see", principal));
  }

  #find(idOrName: string, right: RightName): HeldTerminal {
    const all = this.#visible();
    const named = all.filter(({ name }) => name === idOrName);
    const live = named.filter((held) => held.terminal.state !== "exited" || isLost(held));
    const found = all.find(({ id }) => id === idOrName) ?? (live.length > 1 ? undefined : (live[0] ?? named.at(-1)));
    if (found && this.person) assertMay(this.person, right, found.principal);
    if (found) return found;
    const shown = visible(idOrName);
    throw live.length > 1
      ? new GateError("invalid", {
          what: `Several terminals are named "${shown}".`,
          next: `Give one id: ${live.map(({ id }) => id).join(", ")}.`,
        })
      : new GateError("not_found", { what: `There is no terminal "${shown}".`, next: "`ptygate ls` lists them." });
  }
}
