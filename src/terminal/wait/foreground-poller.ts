import { basename } from "node:path";
import type { Channel, Foreground } from "../channel.js";
import type { Output } from "../output/output.js";
import { isMultiplexer } from "../shell/dialects.js";

/** A quick command is over before the first poll, and so never pays for one. */
const FIRST_POLL_MS = 8;
const CONFIRM_POLL_MS = 2;
const SLOWEST_POLL_MS = 200;
/** Input that wakes nobody and has no echo, such as half a password, has surely arrived after this. */
const ARRIVAL_MS = 200;
/** Where only the output is visible, a prompt must have been unchanged for this long. */
const GUESS_AFTER_MS = 300;
/** Enter and the signal keys nearly always get a response, so silence after one is more likely a slow connection. */
const GETS_RESPONSE = /[\r\n\x03\x1a\x1c]/;
const RESPONSE_MS = 2000;

/** These programs read the keyboard all the time, for a program on another terminal. */
const RELAYS = /^(?:ssh|mosh-client|telnet|socat|sudo|su|docker|podman|kubectl)$/;

/** Finds out whether a program waits for the keyboard. It polls, with backoff, only while it is retained. */
export class ForegroundPoller {
  /** Two polls in a row saw a reader, and nothing has happened since. */
  waiting = false;
  private suspected = false;
  /** Counts output and writes. */
  private events = 0;
  /** The value of `events` when the channel was last flushed. */
  private flushedAt = -1;
  private retainCount = 0;
  private timer: NodeJS.Timeout | undefined;
  private pauseMs = FIRST_POLL_MS;
  private outputSincePoll = false;
  private quietSince = 0;
  private responseDueAt = 0;
  private polledAt = 0;
  private lastWrite: { at: number; wakeups: string | undefined } | undefined;

  constructor(
    private readonly channel: Channel,
    private readonly output: Output,
    private readonly onPoll: (foreground: Foreground) => void,
    /** A guess from the output, for a reader that cannot be seen. */
    private readonly seemsToWait: () => boolean,
  ) {}

  /** Keeps polling until the returned function is called. */
  retain(): () => void {
    if (this.retainCount++ === 0) {
      this.waiting = this.suspected = false;
      this.polledAt = performance.now();
      this.schedulePoll(FIRST_POLL_MS);
    }
    return () => {
      if (--this.retainCount === 0) clearTimeout(this.timer);
    };
  }

  noteOutput(): void {
    this.waiting = this.suspected = false;
    this.events++;
    this.outputSincePoll = true;
    this.lastWrite = undefined;
    this.responseDueAt = 0;
    if (this.retainCount > 0 && this.pauseMs > FIRST_POLL_MS) this.schedulePoll(FIRST_POLL_MS);
  }

  /** `wakeups` are those of the reader just before `keys` were written. */
  noteWrite(keys = "", wakeups?: string): void {
    this.waiting = this.suspected = false;
    this.events++;
    this.quietSince = performance.now();
    this.lastWrite = { at: this.quietSince, wakeups };
    if (GETS_RESPONSE.test(keys) && this.output.screen.paintedSince === undefined) {
      this.responseDueAt = this.quietSince + RESPONSE_MS;
    }
    if (this.retainCount > 0 && (wakeups !== undefined || this.pauseMs > FIRST_POLL_MS))
      this.schedulePoll(CONFIRM_POLL_MS);
  }

  /** Whether the terminal has been silent for so long that a program which cannot be seen may be waiting. */
  get longQuiet(): boolean {
    return !this.outputSincePoll && performance.now() - this.quietSince >= GUESS_AFTER_MS;
  }

  /** Polls once, for a call that cannot wait for a second poll to confirm. */
  isWaitingNow(): boolean {
    return this.waiting || this.isReading(this.channel.foreground());
  }

  private schedulePoll(pauseMs: number): void {
    clearTimeout(this.timer);
    this.pauseMs = pauseMs;
    this.timer = setTimeout(() => this.poll(), pauseMs);
  }

  private poll(): void {
    const flowing = this.outputSincePoll;
    this.outputSincePoll = false;
    const now = performance.now();
    if (flowing) this.quietSince = now;
    if (flowing && now - this.polledAt < SLOWEST_POLL_MS) {
      this.schedulePoll(Math.min(this.pauseMs + 1, FIRST_POLL_MS));
      return;
    }
    this.polledAt = now;
    const foreground = this.channel.foreground();
    const reading = this.isReading(foreground);
    if (this.retainCount === 0) return;
    this.waiting = reading && this.suspected && (!this.channel.flushed || this.flushedAt === this.events);
    if (reading && !this.suspected) void this.flush();
    this.suspected = reading;
    this.schedulePoll(reading && !this.waiting ? CONFIRM_POLL_MS : Math.min(this.pauseMs * 1.5, SLOWEST_POLL_MS));
    this.onPoll(foreground);
  }

  private async flush(): Promise<void> {
    const { events } = this;
    this.flushedAt = -1;
    await this.channel.flushed?.();
    this.flushedAt = events;
  }

  private isReading({ activity, programs, wakeups }: Foreground): boolean {
    // The client of a multiplexer hands the keyboard to its server, which cannot be seen.
    const isMultiplexed = programs.some(isMultiplexer);
    if (activity === "busy" && !isMultiplexed) return false;
    // What the program printed before it blocked belongs to this state.
    const { end } = this.output.transcript;
    this.channel.drain();
    if (this.output.transcript.end !== end || this.output.screen.busy || this.channel.unsentBytes > 0) return false;
    if (activity === "unseen" || isMultiplexed || programs.some(([program = ""]) => RELAYS.test(basename(program)))) {
      return this.longQuiet && performance.now() >= this.responseDueAt && this.seemsToWait();
    }
    // The kernel hands input over a moment after the write, and until then the reader still seems to wait.
    const write = this.lastWrite;
    return !write || (write.wakeups ?? wakeups) !== wakeups || performance.now() - write.at > ARRIVAL_MS;
  }
}
