// The daemon's side of `ptygate attach`: JSON lines in both directions on the human socket.
import type { Socket } from "node:net";
import { StringDecoder } from "node:string_decoder";
import { z } from "zod";
import { messageOf } from "../../common/errors.js";
import { onLines } from "../../common/line-reader.js";
import type { OperatorListing, Viewer, ViewListener } from "../../gateway/human/viewer.js";
import { HUMAN } from "../../gateway/registry/keyboard-owner.js";
import { errorLine, replyLine } from "./protocol.js";

export const ATTACH_MODES = ["beside", "take", "watch"] as const;
export type AttachMode = (typeof ATTACH_MODES)[number];

const requestSchema = z.union([
  z.object({ keys: z.string() }),
  z.object({ do: z.enum(["take", "give-back", "leave"]) }),
]);

export type AttachRequest = z.infer<typeof requestSchema>;

export type AttachEvent =
  | { readonly kind: "listing" | "left"; readonly listing: OperatorListing }
  | { readonly kind: "screen"; readonly text: string; readonly cols: number; readonly rows: number }
  | { readonly kind: "output" | "notice"; readonly text: string }
  | { readonly kind: "ended"; readonly exitCode: number; readonly isLost: boolean };

/** A viewer who is further behind than this skips to the current screen. */
const MAX_UNSENT_BYTES = 1024 * 1024;

/** Far more than one read of keys, even with every byte escaped. */
const MAX_LINE_BYTES = 1024 * 1024;

export class Attachment implements ViewListener {
  readonly #viewer: Viewer;
  #decoder = new StringDecoder();
  #queue: Promise<void> = Promise.resolve();
  #isBehind = false;
  /** This attachment took the keyboard. One that did not must not return a keyboard that another window has taken. */
  #hasKeyboard = false;

  constructor(
    private readonly socket: Socket,
    private readonly mode: AttachMode,
    watch: (listener: ViewListener) => Viewer,
  ) {
    this.#viewer = watch(this);
  }

  start(): void {
    const { socket, mode } = this;
    const { holder, watchers, offered_to } = this.#viewer.listing;
    const waitsForHuman = offered_to === HUMAN || (holder === HUMAN && watchers === 1);
    socket.once("close", () => this.#enqueue(() => this.#viewer.leave())).on("drain", () => this.#catchUp());
    if (mode === "take" || (mode === "beside" && waitsForHuman)) this.#takeKeyboard();
    this.#send({ kind: "listing", listing: this.#viewer.listing });
    onLines(
      socket,
      (line) => {
        // Backpressure: piped input waits in its pipe, not in the daemon's memory.
        socket.pause();
        this.#enqueue(() => this.#handle(requestSchema.parse(JSON.parse(line))));
      },
      { maxBytes: MAX_LINE_BYTES },
    );
    socket.resume();
  }

  screen(text: string, size: { cols: number; rows: number }): void {
    this.#decoder = new StringDecoder();
    this.#send({ kind: "screen", text, ...size });
  }

  output(bytes: Uint8Array): boolean {
    this.#send({ kind: "output", text: this.#decoder.write(bytes) });
    return !this.#isBehind;
  }

  change(listing: OperatorListing): void {
    if (listing.taken_by === undefined) this.#hasKeyboard = false;
    if (listing.offered_to === HUMAN && this.mode !== "watch") this.#enqueue(() => this.#takeKeyboard());
    if (!this.#isBehind) this.#send({ kind: "listing", listing });
  }

  notice(text: string): void {
    if (!this.#isBehind) this.#send({ kind: "notice", text });
  }

  ended({ exitCode, isLost = false }: Parameters<ViewListener["ended"]>[0]): void {
    this.#send({ kind: "ended", exitCode, isLost });
    this.socket.end();
  }

  async #handle(request: AttachRequest): Promise<void> {
    if ("do" in request && request.do === "leave") return this.#leave();
    if (this.mode === "watch") return this.notice("You only watch. Attach without --watch to type.");
    if ("keys" in request) return this.#viewer.type(request.keys);
    return request.do === "take" ? this.#takeKeyboard() : this.#viewer.returnKeyboard();
  }

  #takeKeyboard(): void {
    this.#viewer.takeKeyboard();
    this.#hasKeyboard = true;
  }

  #leave(): void {
    try {
      if (this.#hasKeyboard) this.#viewer.returnKeyboard();
      const { listing } = this.#viewer;
      // Before the reply, so that whoever has seen it finds this watcher gone.
      this.#viewer.leave();
      this.#send({ kind: "left", listing });
      this.socket.end();
    } catch (error) {
      this.socket.end(errorLine(error));
    }
  }

  #catchUp(): void {
    if (!this.#isBehind) return;
    this.#isBehind = false;
    this.#send({ kind: "listing", listing: this.#viewer.listing });
    void this.#viewer.catchUp();
  }

  /** Runs work in order, so that the keyboard is returned only after the keys that were typed first. */
  #enqueue(work: () => void | Promise<void>): void {
    const queued: Promise<void> = this.#queue
      .then(work)
      .catch((error) => this.notice(messageOf(error)))
      .then(() => void (this.#queue === queued && this.socket.resume()));
    this.#queue = queued;
  }

  #send(event: AttachEvent): void {
    if (this.socket.writable) this.socket.write(replyLine(event));
    this.#isBehind ||= this.socket.writableLength > MAX_UNSENT_BYTES;
  }
}
