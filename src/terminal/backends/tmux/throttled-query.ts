import type { TmuxControl, TmuxReply } from "./tmux-control.js";

/** A reply may cost an audit record, so a remote host must not set the pace. */
const PAUSE_MS = 100;

/** A query that tmux's notifications trigger. However many come, one is in flight at a time, and one follows the last. */
export class ThrottledQuery {
  private isBusy = false;
  private isDue = false;

  constructor(
    private readonly control: TmuxControl,
    private readonly words: readonly string[],
    private readonly onReply: (reply: TmuxReply) => void,
  ) {}

  ask(): void {
    this.isDue = this.isBusy;
    if (this.isBusy) return;
    this.isBusy = true;
    this.control.command(this.words, (reply) => {
      if (this.control.hasEnded) return;
      this.onReply(reply);
      setTimeout(() => {
        this.isBusy = false;
        if (this.isDue) this.ask();
      }, PAUSE_MS).unref();
    });
  }
}
