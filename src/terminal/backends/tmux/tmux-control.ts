// tmux's control mode: commands go in as lines, and replies and each pane's output come back as they happen.
//
// Callers change a server one at a time, because tmux crashes, and ends all its panes, if it announces a change while a
// control client is connecting, or if a session loses its last two windows at once.
import { deferred } from "../../../common/timers.js";

export interface TmuxReply {
  readonly isError: boolean;
  readonly lines: readonly string[];
}

interface PaneListener {
  /** The buffer is reused after the call. */
  output(bytes: Buffer): void;
  notice(name: string): void;
}

interface PendingCommand {
  readonly settle: (reply: TmuxReply) => void;
  /** For a reply that contains a program's text, which could forge the `%end` line. It ends only at this random line. */
  readonly sentinel?: string;
}

const LINE_FEED = 0x0a;
const SPACE = 0x20;
const BACKSLASH = 0x5c;
const OUTPUT = Buffer.from("%output ");
/** Far above a full scrollback. A remote host that sends more in one line or reply is not tmux. */
const MAX_BUFFERED_BYTES = 64 * 1024 * 1024;
/** Each line, and each piece of an unfinished one, costs memory however short it is. */
const MAX_BUFFERED_PIECES = 200_000;
/** Far above what the panes of a session have in flight at once. */
const MAX_PENDING_COMMANDS = 20_000;
const DISCONNECTED: TmuxReply = { isError: true, lines: ["the connection to tmux has ended"] };

/** Nothing but letters and digits is left to tmux's parser, so no argument becomes a command or a variable. */
const quoted = (word: string): string =>
  /^[\w-]+$/.test(word)
    ? word
    : `"${Buffer.from(word)
        .toString("latin1")
        .replace(/[^\w]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`)}"`;

/** Decodes in place. tmux sends each control character and backslash as a backslash and three octal digits. */
function unescaped(bytes: Buffer): Buffer {
  let length = 0;
  for (let at = 0; at < bytes.length; at++) {
    let byte = bytes[at] ?? 0;
    if (byte === BACKSLASH) {
      byte = (((bytes[at + 1] ?? 0) & 7) << 6) | (((bytes[at + 2] ?? 0) & 7) << 3) | ((bytes[at + 3] ?? 0) & 7);
      at += 3;
    }
    bytes[length++] = byte;
  }
  return bytes.subarray(0, length);
}

export class TmuxControl {
  readonly panes = new Map<string, PaneListener>();
  private readonly attachment = deferred<boolean>();
  /** Resolves to whether the client attached to its session. */
  readonly attached: Promise<boolean> = this.attachment.promise;
  /** The last text from tmux or its transport that was not part of the protocol. */
  lastError = "";
  hasEnded = false;
  private readonly pending: PendingCommand[] = [];
  private block: { guard: string; lines: string[]; bytes: number } | undefined;
  private unfinished: Buffer[] = [];
  private unfinishedBytes = 0;
  private batch = "";

  constructor(private readonly send: (text: string) => void) {}

  /** `settle` is called in the order of the stream, before any output that followed. */
  command(words: readonly string[], settle: PendingCommand["settle"] = () => undefined, sentinel?: string): void {
    if (this.pending.length >= MAX_PENDING_COMMANDS) this.end();
    if (this.hasEnded) {
      settle(DISCONNECTED);
      return;
    }
    this.pending.push({ settle, sentinel });
    // Commands of one tick go in one write, and tmux then runs them with no output in between.
    if (!this.batch) queueMicrotask(() => this.flush());
    this.batch += `${words.map(quoted).join(" ")}\n${sentinel ? `display-message -p ${sentinel}\n` : ""}`;
  }

  ask(words: readonly string[]): Promise<TmuxReply> {
    return new Promise((resolve) => this.command(words, resolve));
  }

  receive(chunk: Buffer): void {
    let from = 0;
    for (let end = chunk.indexOf(LINE_FEED); end >= 0 && !this.hasEnded; end = chunk.indexOf(LINE_FEED, from)) {
      const part = chunk.subarray(from, end);
      const line = this.unfinished.length > 0 ? Buffer.concat([...this.unfinished, part]) : part;
      this.unfinished = [];
      this.unfinishedBytes = 0;
      from = end + 1;
      this.handleLine(line);
    }
    if (from === chunk.length || this.hasEnded) return;
    this.unfinished.push(Buffer.from(chunk.subarray(from)));
    this.unfinishedBytes += chunk.length - from;
    if (this.unfinishedBytes > MAX_BUFFERED_BYTES || this.unfinished.length > MAX_BUFFERED_PIECES) this.end();
  }

  end(): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.block = undefined;
    this.unfinished = [];
    this.attachment.resolve(false);
    for (const { settle } of this.pending.splice(0)) settle(DISCONNECTED);
    for (const pane of [...this.panes.values()]) pane.notice("%exit");
  }

  private flush(): void {
    const { batch } = this;
    this.batch = "";
    if (!this.hasEnded) this.send(batch);
  }

  private handleLine(bytes: Buffer): void {
    if (!this.block && OUTPUT.equals(bytes.subarray(0, OUTPUT.length))) {
      const gap = bytes.indexOf(SPACE, OUTPUT.length);
      this.panes.get(bytes.toString("latin1", OUTPUT.length, gap))?.output(unescaped(bytes.subarray(gap + 1)));
      return;
    }
    const line = bytes.toString();
    const [name = ""] = line.split(" ", 1);
    if (this.block) this.continueReply(line, this.block);
    else if (name === "%begin") this.block = { guard: line.slice(name.length), lines: [], bytes: 0 };
    else if (name === "%session-changed") this.attachment.resolve(true);
    else if (name === "%exit") this.end();
    else if (!name.startsWith("%")) this.lastError = line.trim() || this.lastError;
    else for (const pane of [...this.panes.values()]) pane.notice(name);
  }

  private continueReply(line: string, block: NonNullable<TmuxControl["block"]>): void {
    // The last field is 0 for the command that started this client.
    const isOurs = block.guard.endsWith(" 1");
    const sentinel = isOurs ? this.pending[0]?.sentinel : undefined;
    const isEnd = (text: string): boolean => text === `%end${block.guard}` || text === `%error${block.guard}`;
    const isOver = sentinel ? block.lines.at(-1) === sentinel : isEnd(line);
    block.lines.push(line);
    block.bytes += line.length + 1;
    if (block.bytes > MAX_BUFFERED_BYTES || block.lines.length > MAX_BUFFERED_PIECES) this.end();
    if (!isOver) return;
    this.block = undefined;
    const end = block.lines.findLastIndex(isEnd);
    const reply = { isError: !block.lines[end]?.startsWith("%end"), lines: block.lines.slice(0, end) };
    if (isOurs) this.pending.shift()?.settle(reply);
    else if (reply.isError) this.lastError = reply.lines.join(" ");
  }
}
