import type { AttachRequest } from "../../daemon/sockets/attachment.js";

/** Ctrl+], which few programs use. */
const ESCAPE = "\x1d";

/** One key, with the several characters that an arrow or a function key sends. */
const KEY = /^(?:\x1b(?:\[[0-9;]*|O)[@-~]|.)/su;

export type Move = readonly [right: number, down: number];
export type KeyAction = AttachRequest | { readonly move: Move } | { readonly menu: boolean };

const MOVES: Readonly<Record<string, Move>> = { A: [0, -1], B: [0, 1], C: [1, 0], D: [-1, 0] };

const COMMANDS: Readonly<Record<string, AttachRequest>> = {
  t: { do: "take" },
  g: { do: "give-back" },
  q: { do: "leave" },
  [ESCAPE]: { keys: ESCAPE },
};

/** Separates the keys for the terminal from the commands for `attach` itself. */
export class AttachKeys {
  #isEscaped = false;

  /** When only watching, no key goes to the terminal, so q and Ctrl+C work without the escape. */
  constructor(private readonly onlyWatches: boolean) {}

  *read(text: string): Generator<KeyAction> {
    for (let rest = text; rest; ) {
      if (this.#isEscaped || (this.onlyWatches && !rest.startsWith(ESCAPE))) {
        const [key = rest] = KEY.exec(rest) ?? [];
        rest = rest.slice(key.length);
        yield* this.#command(key);
        continue;
      }
      const [keys = ""] = rest.split(ESCAPE, 1);
      if (keys) yield { keys };
      this.#isEscaped = keys.length < rest.length;
      if (this.#isEscaped) yield { menu: true };
      rest = rest.slice(keys.length + 1);
    }
  }

  *#command(key: string): Generator<KeyAction> {
    const move = key.startsWith("\x1b") ? MOVES[key.slice(-1)] : undefined;
    // The escape stays in force, so that the arrow can be pressed again.
    if (move) return yield { move };
    this.#isEscaped = false;
    yield { menu: false };
    const act = COMMANDS[this.onlyWatches && key === "\x03" ? "q" : key.toLowerCase()];
    if (act) yield act;
  }
}
