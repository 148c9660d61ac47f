import type { AnswerSource } from "../../approval/approval-request.js";
import { GateError } from "../../common/errors.js";
import { runAsRoot } from "../../common/impersonation.js";
import { printable } from "../../common/text/printable.js";
import { assertMay, may, type Person, type RightName } from "../../identity/roles.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import type { WrappedAgent } from "../wrap/wrapped-agent.js";
import type { WrappedAgents } from "../wrap/wrapped-agents.js";
import { type OperatorListing, operatorListingOf, returnKeyboardToAgent, Viewer, type ViewListener } from "./viewer.js";

/** The agents' terminals, as one person may list, watch and stop them. */
export class OperatorTerminals {
  constructor(
    private readonly terminals: TerminalRegistry,
    private readonly wrapped: WrappedAgents,
    private readonly pipeline: Pipeline,
    private readonly person: Person,
  ) {}

  list(): OperatorListing[] {
    return [...this.#visible().map(operatorListingOf), ...this.#visibleAgents().map((agent) => agent.listing())];
  }

  /** Fires when a terminal opens, ends or changes hands. Returns a function that unsubscribes. */
  onChange(listener: () => void): () => void {
    const asRoot = (): void => runAsRoot(listener);
    this.terminals.on("change", asRoot);
    this.wrapped.on("change", asRoot);
    return () => {
      this.terminals.off("change", asRoot);
      this.wrapped.off("change", asRoot);
    };
  }

  /** Redacted. */
  lastLines(idOrName: string, lines: number): Promise<string> {
    const { owner, terminal } = this.#find(idOrName, "see");
    return owner.runAsUser(() => terminal.human.lastLines(lines));
  }

  /** A viewer can also type, so a caller that forwards keys to it must call `assertMayType` first. */
  watch(idOrName: string, human: AnswerSource, listener: ViewListener): Viewer {
    return new Viewer(this.#find(idOrName, "watch"), human, listener, this.terminals, this.pipeline);
  }

  assertMayType(idOrName: string): void {
    this.#find(idOrName, "type");
  }

  /** For when the person who took the keyboard has left. Returns the listing from before the change. */
  returnKeyboard(idOrName: string, human: AnswerSource): OperatorListing {
    const managed = this.#find(idOrName, "type");
    const listing = operatorListingOf(managed);
    returnKeyboardToAgent(managed, human, this.terminals);
    return listing;
  }

  /** Returns the listing from before the kill. A `disconnected` terminal keeps running on its host. */
  async kill(idOrName: string, { by, via }: AnswerSource): Promise<OperatorListing> {
    const agent = this.#findAgent(idOrName);
    if (agent) {
      assertMay(this.person, "stop", agent.client.principal);
      const listing = agent.listing();
      agent.tellHuman(`${by} ended the agent.`);
      await agent.end(`killed by ${by} (${via})`);
      return listing;
    }
    const managed = this.#find(idOrName, "stop");
    const listing = operatorListingOf(managed);
    await this.terminals.close(managed, `killed by ${by} (${via})`);
    return listing;
  }

  #visible(): ManagedTerminal[] {
    return this.terminals.all().filter(({ principal }) => may(this.person, "see", principal));
  }

  #visibleAgents(): WrappedAgent[] {
    return this.wrapped.live().filter(({ client }) => may(this.person, "see", client.principal));
  }

  /** A wrapped agent is found by its name only if nothing else has that name. */
  #findAgent(idOrName: string): WrappedAgent | undefined {
    const agents = this.#visibleAgents();
    const named = [...agents, ...this.#visible()].filter(({ name }) => name === idOrName);
    return agents.find((agent) => agent.id === idOrName || (named.length === 1 && named[0] === agent));
  }

  #find(idOrName: string, right: RightName): ManagedTerminal {
    if (this.#findAgent(idOrName)) {
      throw new GateError("invalid", {
        what: `"${printable(idOrName)}" is a wrapped agent, whose screen only its own user sees.`,
        next: "`ptygate audit log` shows what it does, and `ptygate kill` ends it.",
      });
    }
    const all = this.#visible();
    const named = all.filter(({ name }) => name === idOrName);
    const live = named.filter((managed) => managed.terminal.state !== "exited" || managed.isLost);
    const found = all.find(({ id }) => id === idOrName) ?? (live.length > 1 ? undefined : (live[0] ?? named.at(-1)));
    if (found) assertMay(this.person, right, found.principal);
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
