import type { Wiring } from "./wiring.js";

/** Far more than a paste. */
const MAX_WAITING_CHARS = 1024 * 1024;
const UP_TO_SUBMIT = /^[^\r\n\x03\x0f]*[\r\n\x03\x0f]?/;

/** A person's keys. They go in as they come, except for the moments in which ptygate and the shell are talking. */
export class HumanKeys {
  private waiting = "";
  private release: (() => void) | undefined;

  constructor(private readonly parts: Wiring) {}

  type(text: string): void {
    if (text.includes("\x03")) this.waiting = "";
    if (this.waiting.length + this.parts.channel.unsentBytes < MAX_WAITING_CHARS) this.waiting += text;
    this.advance();
  }

  advance(): void {
    if (!this.waiting && !this.release) return;
    const { shell, typist, watch, ending } = this.parts;
    if (ending) this.waiting = "";
    if (this.waiting && shell?.phase === "prompt") {
      const [piece = ""] = UP_TO_SUBMIT.exec(this.waiting) ?? [];
      this.waiting = this.waiting.slice(piece.length);
      shell.type(piece);
    }
    const isStuck = shell?.phase === "ending" && this.waiting === "\x03" && shell.ageMs > 1000;
    if (this.waiting && (!shell || shell.phase === "running" || isStuck)) {
      typist.typeNow(this.waiting);
      this.waiting = "";
    }
    // Where a mark does not come, only a look tells that the shell has moved on.
    if (this.waiting) this.release ??= watch.hold();
    else {
      this.release?.();
      this.release = undefined;
    }
  }
}
