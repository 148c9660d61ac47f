import type { Socket } from "node:net";
import { GateError, systemCodeOf } from "../../common/errors.js";
import { printable } from "../../common/text/printable.js";
import type { AttachEvent, AttachMode, AttachRequest } from "../../daemon/sockets/attachment.js";
import { readReply } from "../../daemon/sockets/protocol.js";
import type { DaemonSocket } from "../../daemon/sockets/unix-socket.js";
import type { OperatorListing } from "../../gateway/human/viewer.js";
import { callDaemonStreaming } from "../daemon/human-client.js";
import { AttachKeys } from "./attach-keys.js";
import { PipeDisplay } from "./pipe-display.js";
import { type Display, WindowDisplay } from "./window-display.js";

/** After piped input has ended, output is shown until it pauses for QUIET_MS, and for at most MAX_LINGER_MS. */
const QUIET_MS = 500;
const MAX_LINGER_MS = 5000;

/** Like a lost connection, these do not change who owns the keyboard. */
const EXIT_SIGNALS = ["SIGHUP", "SIGTERM", "SIGQUIT"] as const;

const MENU = "t take keyboard, g give back, q leave, arrows move the view, Ctrl+] sends it";

/** The keys come first, as a narrow window cuts the end. */
function statusOf({ name, taken_by }: OperatorListing, mode: AttachMode): string {
  if (mode === "watch") return `q leaves, arrows move | Only watching ${name}`;
  if (taken_by) return `Ctrl+] then g give back, q leave | ${taken_by} has the keyboard of ${name}`;
  return `Ctrl+] then t take keyboard, q leave | Typing beside the agent in ${name}`;
}

function exitMessage(last: AttachEvent, { terminal }: OperatorListing): string {
  if (last.kind === "ended")
    return last.isLost
      ? `The connection to terminal ${terminal} is lost. It is still running in tmux.`
      : `Terminal ${terminal} has ended, with exit code ${last.exitCode}.`;
  const isAgents = last.kind === "left" && last.listing.holder === "agent";
  return `Left terminal ${terminal}. ${isAgents ? "The agent has the keyboard." : "The keyboard is still a human's."}`;
}

/** One person's attachment to one terminal. */
class AttachSession {
  readonly #keys: AttachKeys;
  #notice: string | undefined;
  #isMenuOpen = false;
  #quiet: NodeJS.Timeout | undefined;

  constructor(
    private readonly socket: Socket,
    private readonly mode: AttachMode,
    private readonly display: Display,
    private listing: OperatorListing,
  ) {
    this.#keys = new AttachKeys(mode === "watch");
    this.#showStatus();
  }

  send(act: AttachRequest): void {
    if (this.socket.writable) this.socket.write(`${JSON.stringify(act)}\n`);
  }

  type(text: string): void {
    this.#notice = undefined;
    for (const action of this.#keys.read(text)) {
      if ("menu" in action) this.#isMenuOpen = action.menu;
      else if ("move" in action) this.display.move?.(action.move);
      else this.send(action);
      if ("keys" in action) this.display.move?.([0, 0]);
    }
    this.#showStatus();
  }

  leaveOnceQuiet(): void {
    const leave = (): void => this.send({ do: "leave" });
    this.#quiet = setTimeout(leave, QUIET_MS).unref();
    setTimeout(leave, MAX_LINGER_MS).unref();
  }

  /** Resolves to the daemon's final message, or to undefined if it sent none. A slow display slows the reading. */
  async follow(): Promise<AttachEvent | undefined> {
    const unfinished: string[] = [];
    for await (const chunk of this.socket.setEncoding("utf8")) {
      const lines: string[] = chunk.split("\n");
      const rest = lines.pop() ?? "";
      if (lines.length > 0) lines[0] = unfinished.splice(0).join("") + lines[0];
      unfinished.push(rest);
      const last = await this.#show(lines.map((line) => readReply<AttachEvent>(line)));
      if (last) return last;
    }
    return undefined;
  }

  async #show(batch: readonly AttachEvent[]): Promise<AttachEvent | undefined> {
    const { display } = this;
    let output = "";
    for (const [at, message] of batch.entries()) {
      if (message.kind === "output") output += message.text;
      if (message.kind === "output" && batch[at + 1]?.kind === "output") continue;
      if (output) await display.output(output);
      output = "";
      if (message.kind === "screen") await display.screen(message.text, message);
      if (message.kind === "notice") this.#notice = message.text;
      if (message.kind === "listing") {
        this.listing = message.listing;
        display.resize?.(message.listing);
      }
      if (message.kind === "ended" || message.kind === "left") return message;
      this.#showStatus();
    }
    this.#quiet?.refresh();
    return undefined;
  }

  #showStatus(): void {
    this.display.status(this.#isMenuOpen ? MENU : (this.#notice ?? statusOf(this.listing, this.mode)));
  }
}

function readKeys(session: AttachSession, socket: Socket): void {
  const { stdin } = process;
  if (stdin.isTTY) {
    stdin.setRawMode(true).setEncoding("utf8");
    stdin.on("data", (text: string) => session.type(text));
    return;
  }
  // The decoder drops a byte order mark.
  const decoder = new TextDecoder();
  let endedInReturn = false;
  stdin.on("data", (bytes: Buffer) => {
    const text = decoder.decode(bytes, { stream: true });
    session.type((endedInReturn ? text.replace(/^\n/, "") : text).replace(/\r?\n/g, "\r"));
    endedInReturn = text.endsWith("\r");
    if (socket.writableNeedDrain) stdin.pause();
  });
  socket.on("drain", () => stdin.resume());
  stdin.once("end", () => session.leaveOnceQuiet());
}

export async function attachTo(socket: DaemonSocket, id: string, mode: AttachMode): Promise<void> {
  const { listing } = await callDaemonStreaming(socket, { op: "attach", id, mode });
  const { stdin, stdout } = process;
  const display: Display = stdin.isTTY && stdout.isTTY ? new WindowDisplay(stdout) : new PipeDisplay();
  const restore = (keepsScreen?: boolean): void => {
    if (stdin.isTTY) stdin.on("error", () => undefined).setRawMode(false);
    display.close(keepsScreen);
  };
  process.once("exit", () => display.close());
  for (const signal of EXIT_SIGNALS) {
    process.once(signal, () => {
      restore();
      process.kill(process.pid, signal);
    });
  }
  const session = new AttachSession(socket, mode, display, listing);
  process.once("SIGINT", () => session.send({ do: "leave" }));
  if (stdin.isTTY || mode !== "watch") readKeys(session, socket);

  let last: AttachEvent | undefined;
  try {
    last = await session.follow();
  } catch (error) {
    if (!systemCodeOf(error) || error instanceof GateError) throw error;
  } finally {
    restore(last?.kind === "ended");
    stdin.destroy();
  }
  const next = "`ptygate ls` shows whether the terminal is still running in tmux, and who has its keyboard.";
  if (!last) throw new GateError("unavailable", { what: "The daemon has stopped.", next });
  process.stderr.write(`${stdout.isTTY && !stdin.isTTY ? "\n" : ""}${printable(exitMessage(last, listing))}\n`);
}
