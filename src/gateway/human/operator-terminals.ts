import type { Human } from "../../approval/approval.js";
import { GateError } from "../../common/errors.js";
import { runAsRoot } from "../../common/impersonation.js";
import { printable } from "../../common/text/printable.js";
import { assertMay, may, type Person, type RightName } from "../../identity/roles.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import { type OperatorListing, operatorListingOf, returnKeyboardToAgent, Viewer, type ViewListener } from "./viewer.js";

/** The agents' terminals, as a human sees and handles them. */
export class OperatorTerminals {
  /** Without `person`, all of them. */
  constructor(
    private readonly terminals: TerminalRegistry,
    private readonly pipeline: Pipeline,
    private readonly person?: Person,
  ) {}

  authorize(person: Person): OperatorTerminals {
    return new OperatorTerminals(this.terminals, this.pipeline, person);
  }

  list(): OperatorListing[] {
    return this.#visible().map(operatorListingOf);
  }

  /** Hears of one that opens, ends or changes hands. Returns the function that ends the calls. */
  onChange(listener: () => void): () => void {
    const heard = (): void => runAsRoot(listener);
    this.terminals.on("change", heard);
    return () => void this.terminals.off("change", heard);
  }

  /** Redacted. */
  lastLines(idOrName: string, lines: number): Promise<string> {
    const { owner, terminal } = this.#find(idOrName, "see");
    return owner.runAsUser(() => terminal.human.lastLines(lines));
  }

  /** The viewer has the keyboard too: whoever passes keys on to it asks `assertMayType` first. */
  watch(idOrName: string, human: Human, listener: ViewListener): Viewer {
    return new Viewer(this.#find(idOrName, "watch"), human, listener, this.terminals, this.pipeline);
  }

  assertMayType(idOrName: string): void {
    this.#find(idOrName, "type");
  }

  /** For a keyboard whose taker has gone. Returns it as it was. */
  returnKeyboard(idOrName: string, human: Human): OperatorListing {
    const managed = this.#find(idOrName, "type");
    const listing = operatorListingOf(managed);
    returnKeyboardToAgent(managed, human, this.terminals);
    return listing;
  }

  /** Returns it as it was. One that was `disconnected` goes on at its host. */
  async kill(idOrName: string, { by, via }: Human): Promise<OperatorListing> {
    const managed = this.#find(idOrName, "stop");
    const listing = operatorListingOf(managed);
    await this.terminals.close(managed, `killed by ${by} (${via})`);
    return listing;
  }

  #visible(): ManagedTerminal[] {
    const { person } = this;
    return this.terminals.all().filter(({ principal }) => !person || may(person, "see", principal));
  }

  #find(idOrName: string, right: RightName): ManagedTerminal {
    const all = this.#visible();
    const named = all.filter(({ name }) => name === idOrName);
    const live = named.filter((managed) => managed.terminal.state !== "exited" || managed.isLost);
    const found = all.find(({ id }) => id === idOrName) ?? (live.length > 1 ? undefined : (live[0] ?? named.at(-1)));
    if (found && this.person) assertMay(this.person, right, found.principal);
    if (found) return found;
    const shown = printable(idOrName);
    throw live.length > 1
      ? new GateError("invalid", {
          what: `Several terminals are named "${shown}".`,
          next: `Give one id: ${live.map(({ id }) => id).join(", ")}.`,
        })
      : new GateError("not_found", { what: `There is no terminal "${shown}".`, next: "`ptygate ls` lists them." });
  }
}
