// `ptygate attach`, as the daemon serves it: JSON lines both ways on the human socket.
import type { Socket } from "node:net";
import { StringDecoder } from "node:string_decoder";
import { z } from "zod";
import type { Human } from "../../approval/approval.js";
import { messageOf } from "../../common/errors.js";
import { onLines } from "../../common/line-reader.js";
import type { OperatorTerminals } from "../../gateway/human/operator-terminals.js";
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

/** A viewer who is further behind than this skips to the present screen. */
const MAX_UNSENT_BYTES = 1024 * 1024;

/** Far above one read of keys, with each escaped. */
const MAX_LINE_BYTES = 1024 * 1024;

class Attachment implements ViewListener {
  readonly #viewer: Viewer;
  #decoder = new StringDecoder();
  #turn: Promise<void> = Promise.resolve();
  #isBehind = false;
  /** The keyboard was taken here. Someone who only looks in must not hand back what another window holds. */
  #holds = false;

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
    socket.once("close", () => this.#inTurn(() => this.#viewer.leave())).on("drain", () => this.#catchUp());
    if (mode === "take" || (mode === "beside" && waitsForHuman)) this.#take();
    this.#show({ kind: "listing", listing: this.#viewer.listing });
    onLines(
      socket,
      (line) => {
        // What is piped in waits in its pipe, and not here.
        socket.pause();
        this.#inTurn(() => this.#act(requestSchema.parse(JSON.parse(line))));
      },
      { maxBytes: MAX_LINE_BYTES },
    );
    socket.resume();
  }

  screen(text: string, size: { cols: number; rows: number }): void {
    this.#decoder = new StringDecoder();
    this.#show({ kind: "screen", text, ...size });
  }

  output(bytes: Uint8Array): boolean {
    this.#show({ kind: "output", text: this.#decoder.write(bytes) });
    return !this.#isBehind;
  }

  change(listing: OperatorListing): void {
    if (listing.taken_by === undefined) this.#holds = false;
    if (listing.offered_to === HUMAN && this.mode !== "watch") this.#inTurn(() => this.#take());
    if (!this.#isBehind) this.#show({ kind: "listing", listing });
  }

  notice(text: string): void {
    if (!this.#isBehind) this.#show({ kind: "notice", text });
  }

  ended({ exitCode, isLost = false }: Parameters<ViewListener["ended"]>[0]): void {
    this.#show({ kind: "ended", exitCode, isLost });
    this.socket.end();
  }

  async #act(act: AttachRequest): Promise<void> {
    if ("do" in act && act.do === "leave") return this.#leave();
    if (this.mode === "watch") return this.notice("You only watch. Attach without --watch to type.");
    if ("keys" in act) return this.#viewer.type(act.keys);
    return act.do === "take" ? this.#take() : this.#viewer.returnKeyboard();
  }

  #take(): void {
    this.#viewer.takeKeyboard();
    this.#holds = true;
  }

  #leave(): void {
    try {
      if (this.#holds) this.#viewer.returnKeyboard();
      this.#show({ kind: "left", listing: this.#viewer.listing });
      this.socket.end();
    } catch (error) {
      this.socket.end(errorLine(error));
    }
  }

  #catchUp(): void {
    if (!this.#isBehind) return;
    this.#isBehind = false;
    this.#show({ kind: "listing", listing: this.#viewer.listing });
    void this.#viewer.catchUp();
  }

  /** In order, so that the keyboard goes back only after the keys that came first. */
  #inTurn(work: () => void | Promise<void>): void {
    const turn: Promise<void> = this.#turn
      .then(work)
      .catch((error) => this.notice(messageOf(error)))
      .then(() => void (this.#turn === turn && this.socket.resume()));
    this.#turn = turn;
  }

  #show(shown: AttachEvent): void {
    if (this.socket.writable) this.socket.write(replyLine(shown));
    this.#isBehind ||= this.socket.writableLength > MAX_UNSENT_BYTES;
  }
}

/** Throws if there is no such terminal. */
export function serveAttachment(
  socket: Socket,
  terminals: OperatorTerminals,
  { id, mode }: { readonly id: string; readonly mode: AttachMode },
  human: Human,
): void {
  if (!socket.destroyed) new Attachment(socket, mode, (listener) => terminals.watch(id, human, listener)).start();
}
