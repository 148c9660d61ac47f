import type { Channel, Foreground, LineModes, Pane, Size } from "./channel.js";

/** A terminal's own channel, which can lend the keyboard and the foreground to a guest on another. */
export class LendingChannel implements Channel {
  guest: Channel | undefined;

  constructor(
    private readonly own: Channel,
    public size: Size,
  ) {}

  private get front(): Channel {
    return this.guest ?? this.own;
  }

  get pid(): number {
    return this.own.pid;
  }

  get pane(): Pane | undefined {
    return this.own.pane;
  }

  get isConnecting(): boolean | undefined {
    return this.own.isConnecting;
  }

  get mayCutLines(): boolean | undefined {
    return this.own.mayCutLines;
  }

  get flushed(): Channel["flushed"] {
    return this.front.flushed?.bind(this.front);
  }

  get sendBreak(): Channel["sendBreak"] {
    return this.own.sendBreak?.bind(this.own);
  }

  get unsentBytes(): number {
    return this.front.unsentBytes;
  }

  write(text: string): void {
    this.front.write(text);
  }

  discardInput(unread: boolean): void {
    this.front.discardInput(unread);
  }

  takeUnread(): string {
    return this.front.takeUnread?.() ?? "";
  }

  drain(): void {
    this.own.drain();
    this.guest?.drain();
  }

  setPaused(paused: boolean): void {
    this.own.setPaused(paused);
    this.guest?.setPaused(paused);
  }

  resize(cols: number, rows: number): void {
    this.size = { cols, rows };
    this.own.resize(cols, rows);
    this.guest?.resize(cols, rows);
  }

  signal(name: NodeJS.Signals): Promise<void> {
    return this.front.signal(name);
  }

  foreground(): Foreground {
    return this.guest ? { ...this.guest.foreground(), root: "behind" } : this.own.foreground();
  }

  image(): string | undefined {
    return this.own.image();
  }

  directory(of: "foreground" | "root"): string | undefined {
    return (of === "root" ? this.own : this.front).directory(of);
  }

  lineModes(): Promise<LineModes | undefined> {
    return this.front.lineModes();
  }

  async close(): Promise<void> {
    await Promise.all([this.guest?.close(), this.own.close()]);
  }
}
