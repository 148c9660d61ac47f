import { messageOf } from "../../../common/errors.js";
import type { OperatorListing } from "../../../gateway/human/viewer.js";
import type { WatchEvent } from "../../protocol.js";
import { daemon } from "../daemon-connection.js";
import { Store } from "../store.js";
import { BrowserScreen } from "./browser-screen.js";

/** Keeps a message within the daemon's size limit, without splitting a surrogate pair. */
const INPUT_CHUNK = /[\s\S]{1,16384}/gu;
const MAX_PASTE_CHARS = 1024 * 1024;

export interface TerminalViewState {
  readonly listing?: OperatorListing;
  readonly notice?: string;
  readonly error?: string;
}

let lastWatchId = 0;

/** Shows a live terminal on a `Screen`. When the connection is lost, the last contents stay. */
export class TerminalView {
  readonly state = new Store<TerminalViewState>({});
  readonly screen: BrowserScreen;
  #watchId = 0;
  /** Output that arrives before the first `screen` event belongs to the previously watched terminal. */
  #hasScreen = false;
  #mayType = false;

  constructor(
    private readonly id: string,
    box: HTMLElement,
  ) {
    this.screen = new BrowserScreen(box, {
      type: (keys) => this.#type(keys),
      usesMouse: () => this.state.value.listing?.taken_by !== undefined,
    });
  }

  /** Returns the function that stops watching. */
  start(): () => void {
    const watch = ++lastWatchId;
    this.#watchId = watch;
    this.#hasScreen = false;
    const stopListening = daemon.listen((message) => {
      if (message instanceof Uint8Array) this.#draw(message);
      else if ("watch" in message && message.watch === watch) this.#onEvent(message);
    });
    daemon.call({ op: "watch", id: this.id, watch }).then(
      () => this.state.update({ error: undefined }),
      (error) => this.state.set({ error: messageOf(error) }),
    );
    return () => {
      stopListening();
      // If the connection is lost, the daemon has already stopped the stream.
      daemon.call({ op: "unwatch", watch }).catch(() => undefined);
    };
  }

  keyboard(op: "take" | "give-back"): Promise<unknown> {
    return daemon.call({ op, watch: this.#watchId });
  }

  allowTyping(mayType: boolean): void {
    this.#mayType = mayType;
  }

  #type(keys: string): void {
    if (!this.#mayType) return;
    if (keys.length > MAX_PASTE_CHARS) {
      this.state.update({ notice: "Nothing was typed: a paste may have at most 1,048,576 characters." });
      return;
    }
    for (const [chunk] of keys.matchAll(INPUT_CHUNK)) {
      daemon
        .call({ op: "type", watch: this.#watchId, keys: chunk })
        .catch((error) => this.state.update({ notice: messageOf(error) }));
    }
  }

  #draw(bytes: Uint8Array): void {
    if (!this.#hasScreen) return;
    const drawn = { op: "drawn", watch: this.#watchId, bytes: bytes.length } as const;
    this.screen.write(bytes, () => daemon.call(drawn).catch(() => undefined));
  }

  #onEvent(message: WatchEvent): void {
    if (message.event === "screen") {
      this.#hasScreen = true;
      this.screen.clear();
      this.screen.resize(message.cols, message.rows);
      this.screen.write(message.drawing);
    } else if (message.event === "listing") {
      this.screen.resize(message.listing.cols, message.listing.rows);
      this.state.update({ listing: message.listing });
    } else this.state.update({ notice: message.text });
  }
}
