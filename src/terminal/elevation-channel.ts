import type { TerminalSize } from "../common/terminal-size.js";
import type { Channel, Foreground, LineModes, Pane } from "./channel.js";

/** Wraps a supervised terminal's channel. While an elevated command runs on a PTY of its own, input goes there. */
export class ElevationChannel implements Channel {
  elevated: Channel | undefined;

  constructor(
    private readonly own: Channel,
    public size: TerminalSize,
  ) {}

  private get active(): Channel {
    return this.elevated ?? this.own;
  }

  get pid(): number {
    return this.own.pid;
  }

  get pane(): Pane | undefined {
    return this.own.pane;
  }

  get flushed(): Channel["flushed"] {
    return this.active.flushed?.bind(this.active);
  }

  get unsentBytes(): number {
    return this.active.unsentBytes;
  }

  write(text: string): void {
    this.active.write(text);
  }

  discardInput(unread: boolean): void {
    this.active.discardInput(unread);
  }

  takeUnread(): string {
    return this.active.takeUnread?.() ?? "";
  }

  drain(): void {
    this.own.drain();
    this.elevated?.drain();
  }

  setPaused(paused: boolean): void {
    this.own.setPaused(paused);
    this.elevated?.setPaused(paused);
  }

  resize(cols: number, rows: number): void {
    this.size = { cols, rows };
    this.own.resize(cols, rows);
    this.elevated?.resize(cols, rows);
  }

  signal(name: NodeJS.Signals): Promise<void> {
    return this.active.signal(name);
  }

  foreground(): Foreground {
    return this.elevated ? { ...this.elevated.foreground(), root: "background" } : this.own.foreground();
  }

  image(): string | undefined {
    return this.own.image();
  }

  directory(of: "foreground" | "root"): string | undefined {
    return (of === "root" ? this.own : this.active).directory(of);
  }

  lineModes(): Promise<LineModes | undefined> {
    return this.active.lineModes();
  }

  async close(): Promise<void> {
    await Promise.all([this.elevated?.close(), this.own.close()]);
  }
}
