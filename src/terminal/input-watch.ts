import { basename } from "node:path";
import type { Channel, Foreground } from "./channel.js";
import type { Output } from "./output.js";
import { hostsTerminal } from "./shells.js";

/** A quick command is over before the first look, and so never pays for one. */
const FIRST_LOOK_MS = 8;
const SECOND_LOOK_MS = 2;
const SLOWEST_LOOK_MS = 200;
/** Input that wakes nobody and has no echo, such as half a password, has surely arrived after this. */
const ARRIVAL_MS = 200;
/** Where only the output tells, a prompt must have stood for this long. */
const GUESS_AFTER_MS = 300;

/** They read the keyboard all the time, for a program on another terminal. */
const RELAYS = /^(?:ssh|mosh-client|telnet|socat|sudo|su|docker|podman|kubectl)$/;

/** Finds out whether a program waits for the keyboard. It looks only while somebody wants to know, ever more rarely. */
export class InputWatch {
  /** Two looks in a row saw a reader, and nothing has happened since. */
  waiting = false;
  private suspected = false;
  /** Counts output and writes. */
  private events = 0;
  /** The count up to which nothing is still on its way. */
  private flushedAt = -1;
  private watchers = 0;
  private timer: NodeJS.Timeout | undefined;
  private pauseMs = FIRST_LOOK_MS;
  private outputSinceLook = false;
  private quietSince = 0;
  private lookedAt = 0;
  private lastWrite: { at: number; wakeups: string | undefined } | undefined;

  constructor(
    private readonly channel: Channel,
    private readonly output: Output,
    private readonly onLook: (foreground: Foreground) => void,
    /** The guess, for a reader that cannot be seen. */
    private readonly seemsToWait: () => boolean,
  ) {}

  /** Keeps it looking until the returned function is called. */
  hold(): () => void {
    if (this.watchers++ === 0) {
      this.waiting = this.suspected = false;
      this.lookedAt = performance.now();
      this.lookIn(FIRST_LOOK_MS);
    }
    return () => {
      if (--this.watchers === 0) clearTimeout(this.timer);
    };
  }

  noteOutput(): void {
    this.waiting = this.suspected = false;
    this.events++;
    this.outputSinceLook = true;
    this.lastWrite = undefined;
    if (this.watchers > 0 && this.pauseMs > FIRST_LOOK_MS) this.lookIn(FIRST_LOOK_MS);
  }

  /** `wakeups` are those of the reader just ahead of the write. */
  noteWrite(wakeups?: string): void {
    this.waiting = this.suspected = false;
    this.events++;
    this.quietSince = performance.now();
    this.lastWrite = { at: this.quietSince, wakeups };
    if (this.watchers > 0 && (wakeups !== undefined || this.pauseMs > FIRST_LOOK_MS)) this.lookIn(SECOND_LOOK_MS);
  }

  /** Whether the terminal has been silent for so long that a program which cannot be seen may be waiting. */
  get longQuiet(): boolean {
    return !this.outputSinceLook && performance.now() - this.quietSince >= GUESS_AFTER_MS;
  }

  /** One look, for a call that cannot wait for a second. */
  glance(): boolean {
    return this.waiting || this.isReading(this.channel.foreground());
  }

  private lookIn(pauseMs: number): void {
    clearTimeout(this.timer);
    this.pauseMs = pauseMs;
    this.timer = setTimeout(() => this.look(), pauseMs);
  }

  private look(): void {
    const flowing = this.outputSinceLook;
    this.outputSinceLook = false;
    const now = performance.now();
    if (flowing) this.quietSince = now;
    if (flowing && now - this.lookedAt < SLOWEST_LOOK_MS) {
      this.lookIn(Math.min(this.pauseMs + 1, FIRST_LOOK_MS));
      return;
    }
    this.lookedAt = now;
    const foreground = this.channel.foreground();
    const reading = this.isReading(foreground);
    if (this.watchers === 0) return;
    this.waiting = reading && this.suspected && (!this.channel.flushed || this.flushedAt === this.events);
    if (reading && !this.suspected) void this.flush();
    this.suspected = reading;
    this.lookIn(reading && !this.waiting ? SECOND_LOOK_MS : Math.min(this.pauseMs * 1.5, SLOWEST_LOOK_MS));
    this.onLook(foreground);
  }

  private async flush(): Promise<void> {
    const { events } = this;
    this.flushedAt = -1;
    await this.channel.flushed?.();
    this.flushedAt = events;
  }

  private isReading({ activity, programs, wakeups }: Foreground): boolean {
    // The client of a multiplexer hands the keyboard to its server, which cannot be seen.
    const hosted = programs.some(hostsTerminal);
    if (activity === "busy" && !hosted) return false;
    // What the program printed before it blocked belongs to this state.
    const { end } = this.output.transcript;
    this.channel.drain();
    if (this.output.transcript.end !== end || this.output.screen.busy || this.channel.unsentBytes > 0) return false;
    if (activity === "unseen" || hosted || programs.some(([program = ""]) => RELAYS.test(basename(program)))) {
      return this.longQuiet && this.seemsToWait();
    }
    // The kernel hands input over a moment after the write, and until then the reader still seems to wait.
    const write = this.lastWrite;
    return !write || (write.wakeups ?? wakeups) !== wakeups || performance.now() - write.at > ARRIVAL_MS;
  }
}
