import type { AnswerSource } from "../approval/approval-request.js";
import type { OperatorTerminals } from "../gateway/human/operator-terminals.js";
import type { Viewer } from "../gateway/human/viewer.js";
import type { WatchEvent } from "./protocol.js";

/** Flow control. A browser accepts data however slowly it draws, so the page reports how much it has drawn. */
const MAX_UNDRAWN_BYTES = 256 * 1024;

/** Streams one terminal to one page. A page that falls behind skips ahead to the current screen. */
export class TerminalStream {
  readonly viewer: Viewer;
  #undrawnBytes = 0;

  constructor(
    readonly watch: number,
    terminal: string,
    terminals: OperatorTerminals,
    human: AnswerSource,
    send: (message: WatchEvent | Uint8Array) => void,
  ) {
    this.viewer = terminals.watch(terminal, human, {
      screen: (drawing, { cols, rows }) => send({ watch, event: "screen", drawing, cols, rows }),
      output: (bytes) => {
        send(bytes);
        this.#undrawnBytes += bytes.length;
        return this.#undrawnBytes < MAX_UNDRAWN_BYTES;
      },
      change: (listing) => send({ watch, event: "listing", listing }),
      notice: (text) => send({ watch, event: "notice", text }),
      ended: () => send({ watch, event: "listing", listing: this.viewer.listing }),
    });
    send({ watch, event: "listing", listing: this.viewer.listing });
  }

  async drawn(bytes: number): Promise<void> {
    this.#undrawnBytes = Math.max(0, this.#undrawnBytes - bytes);
    if (this.#undrawnBytes === 0) await this.viewer.catchUp();
  }
}
