import { messageOf } from "../../../common/errors.js";
import type { OperatorListing } from "../../../gateway/human/viewer.js";
import type { WatchEvent } from "../../protocol.js";
import { daemon } from "../daemon-connection.js";
import { Store } from "../store.js";
import { Screen } from "./screen.js";

/** Keeps a message within the daemon's limit, and a pair of surrogates together. */
const INPUT_CHUNK = /[\s\S]{1,16384}/gu;
const MAX_PASTE_CHARS = 1024 * 1024;

export interface TerminalViewState {
  readonly listing?: OperatorListing;
  readonly notice?: string;
  readonly error?: string;
}

let lastWatchId = 0;

/** A live terminal on a screen. It lasts across lost connections, which keep what was last shown. */
export class TerminalView {
  readonly state = new Store<TerminalViewState>({});
  readonly screen: Screen;
  #watch = 0;
  /** Output before the first screen is that of the terminal watched before. */
  #hasScreen = false;
  #mayType = false;

  constructor(
    private readonly id: string,
    box: HTMLElement,
  ) {
    this.screen = new Screen(box, {
      type: (keys) => this.#type(keys),
      usesMouse: () => this.state.value.listing?.taken_by !== undefined,
    });
  }

  /** Returns the function that ends it. */
  start(): () => void {
    const watch = ++lastWatchId;
    this.#watch = watch;
    this.#hasScreen = false;
    const stopListening = daemon.listen((message) => {
      if (message instanceof Uint8Array) this.#draw(message);
      else if ("watch" in message && message.watch === watch) this.#hear(message);
    });
    daemon.call({ op: "watch", id: this.id, watch }).then(
      () => this.#update({ error: undefined }),
      (error) => this.state.set({ error: messageOf(error) }),
    );
    return () => {
      stopListening();
      // A lost connection has ended it already.
      daemon.call({ op: "unwatch", watch }).catch(() => undefined);
    };
  }

  keyboard(op: "take" | "give-back"): Promise<unknown> {
    return daemon.call({ op, watch: this.#watch });
  }

  allowTyping(mayType: boolean): void {
    this.#mayType = mayType;
  }

  #type(keys: string): void {
    if (!this.#mayType) return;
    if (keys.length > MAX_PASTE_CHARS) {
      this.#update({ notice: "Nothing was typed: a paste may have at most 1,048,576 characters." });
      return;
    }
    for (const [piece] of keys.matchAll(INPUT_CHUNK)) {
      daemon
        .call({ op: "type", watch: this.#watch, keys: piece })
        .catch((error) => this.#update({ notice: messageOf(error) }));
    }
  }

  #draw(bytes: Uint8Array): void {
    if (!this.#hasScreen) return;
    const drawn = { op: "drawn", watch: this.#watch, bytes: bytes.length } as const;
    this.screen.write(bytes, () => daemon.call(drawn).catch(() => undefined));
  }

  #hear(message: WatchEvent): void {
    if (message.event === "screen") {
      this.#hasScreen = true;
      this.screen.clear();
      this.screen.resize(message.cols, message.rows);
      this.screen.write(message.drawing);
    } else if (message.event === "listing") {
      this.screen.resize(message.listing.cols, message.listing.rows);
      this.#update({ listing: message.listing });
    } else this.#update({ notice: message.text });
  }

  #update(change: TerminalViewState): void {
    this.state.set({ ...this.state.value, ...change });
  }
}
