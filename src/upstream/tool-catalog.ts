import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../common/errors.js";
import { byExposedName, type Exposed } from "./exposed-names.js";
import { changesBetween, type Offer, type ToolPins } from "./pins.js";
import type { Tool } from "./types.js";

interface CatalogListener {
  onPins(state: "pinned" | "withheld" | "released", tools: string[]): void;
  /** The set of usable tools has changed. */
  onChanged(): void;
}

const TRUST_POLL_MS = 300;

/** A server's tools, checked against their pins. */
export class ToolCatalog {
  /** By the name that clients see, including the withheld ones. */
  tools = new Map<string, Exposed<Tool>>();
  /** Why none of them can be checked. */
  error: string | undefined;
  /** For `ptygate upstream list`. */
  warning: string | undefined;
  #offered: readonly Tool[] = [];
  #withheld: ReadonlySet<string>;
  #shown: unknown = [];
  #stamp: string | undefined;
  #watcher: NodeJS.Timeout | undefined;

  constructor(
    private readonly server: string,
    private readonly pins: ToolPins,
    private readonly listener: CatalogListener,
  ) {
    this.#withheld = new Set(pins.offer()?.withheld);
  }

  update(tools: readonly Tool[]): void {
    this.#offered = [...new Map(tools.map((tool) => [tool.name, tool])).values()];
    this.tools = byExposedName(this.server, this.#offered);
    this.#check();
  }

  /** Rereads the pins first, so that a tool works as soon as `trust` has returned. */
  isWithheld({ name }: Tool): boolean {
    if (this.#withheld.has(name)) this.#recheck();
    return this.#withheld.has(name);
  }

  usable(): [name: string, Exposed<Tool>][] {
    return [...this.tools].filter(([, { item }]) => !this.#withheld.has(item.name));
  }

  /** For `ptygate upstream list`. */
  recordError(message: string): void {
    this.#trySaveOffer(() => ({ tools: [], withheld: [], ...this.pins.offer(), fault: message }));
  }

  close(): void {
    this.#watch(false);
  }

  #changedTools(): string[] {
    const pinned = this.pins.pinned();
    if (pinned) return changesBetween(pinned, this.#offered).map(({ after }) => after.name);
    this.pins.accept(this.#offered);
    this.listener.onPins("pinned", namesOf(this.#offered));
    return [];
  }

  #recheck(): void {
    if (this.pins.stamp() !== this.#stamp) this.#check();
  }

  #check(): void {
    const before = this.#withheld;
    this.#stamp = this.pins.stamp();
    try {
      this.#withheld = new Set(this.#changedTools());
      this.error = undefined;
    } catch (error) {
      this.#withheld = new Set(namesOf(this.#offered));
      this.error = messageOf(error);
    }
    const withheld = [...this.#withheld];
    const added = withheld.filter((name) => !before.has(name));
    const released = namesOf(this.#offered).filter((name) => before.has(name) && !this.#withheld.has(name));
    if (added.length > 0) this.listener.onPins("withheld", added);
    if (released.length > 0) this.listener.onPins("released", released);
    this.#trySaveOffer(() => ({ tools: [...this.#offered], withheld, fault: this.error }));
    this.#watch(withheld.length > 0);
    const shown = this.usable();
    if (isDeepStrictEqual(shown, this.#shown)) return;
    this.#shown = shown;
    this.listener.onChanged();
  }

  #trySaveOffer(offer: () => Offer): void {
    try {
      this.pins.saveOffer({ ...offer(), warning: this.warning });
    } catch {
      // Without the saved offer no tool can be trusted, so withheld tools stay withheld.
    }
  }

  #watch(isWanted: boolean): void {
    clearInterval(this.#watcher);
    this.#watcher = isWanted ? setInterval(() => this.#recheck(), TRUST_POLL_MS).unref() : undefined;
  }
}

const namesOf = (tools: readonly Tool[]): string[] => tools.map(({ name }) => name);
