import { z } from "zod";
import { advice, joinMessages, NAME } from "../../common/advice.js";
import { GateError, InputRefusedError } from "../../common/errors.js";

export const HUMAN = "human";

export const keyboardStateSchema = z.object({
  isDetached: z.boolean(),
  /** `human` or a principal: the recipient of a handoff that has not been claimed yet. */
  offeredTo: z.string().optional(),
  /** The person who has taken the keyboard. */
  takenBy: z.string().optional(),
});

export type KeyboardState = z.infer<typeof keyboardStateSchema>;

export interface KeyboardListing {
  readonly holder: "agent" | "human";
  readonly offered_to?: string;
  readonly detached: boolean;
  readonly watchers: number;
}

/** Who may type in a terminal, and whether it stays open for them with no client. */
export class KeyboardOwner {
  #watchers = 0;

  constructor(
    private readonly terminalName: string,
    private current: KeyboardState = { isDetached: false },
  ) {}

  get state(): Readonly<KeyboardState> {
    return this.current;
  }

  get isWatched(): boolean {
    return this.#watchers > 0;
  }

  setState(state: KeyboardState): void {
    this.current = state;
  }

  countWatcher(change: 1 | -1): void {
    this.#watchers += change;
  }

  get keepsOpen(): boolean {
    const { isDetached, offeredTo, takenBy } = this.state;
    return isDetached || offeredTo !== undefined || takenBy !== undefined || this.isWatched;
  }

  assertNotTaken(): void {
    if (this.state.takenBy === undefined) return;
    throw new GateError("busy", {
      what: `Nothing was done to terminal "${this.terminalName}".`,
      why: "A human has taken its keyboard.",
      next: joinMessages("You can still read it.", advice`${NAME.list} shows when it is handed back.`),
    });
  }

  assertAgentMayType(): void {
    this.assertNotTaken();
    if (this.state.offeredTo === undefined) return;
    throw new InputRefusedError("busy", this.terminalName, {
      why: `You have handed it to ${this.state.offeredTo}.`,
      next: advice`Until they claim it, ${NAME.takeBack} takes it back.`,
    });
  }

  listing(): KeyboardListing {
    const { isDetached, offeredTo, takenBy } = this.state;
    const holder = takenBy !== undefined || offeredTo === HUMAN ? HUMAN : "agent";
    return { holder, offered_to: offeredTo, detached: isDetached, watchers: this.#watchers };
  }
}
