import { constants, realpathSync, statSync } from "node:fs";
import { isatty } from "node:tty";
import type { SerialPort } from "serialport";
import { GateError, messageOf, tryOrUndefined } from "../../common/errors.js";
import { exists, impersonatedAccount, mayAccess } from "../../common/impersonation.js";
import { allProcesses, HAS_PROC } from "../../common/process/procfs.js";
import { printable } from "../../common/text/printable.js";
import type { Channel, ChannelListener, ExitDetails } from "../channel.js";
import { RemoteChannel } from "./remote-channel.js";

const LINE_ENDINGS = { cr: "\r", lf: "\n", crlf: "\r\n" } as const;

export interface SerialSettings {
  readonly baud: number;
  /** Data bits, parity and stop bits, such as 8N1. */
  readonly framing: string;
  readonly lineEnding: keyof typeof LINE_ENDINGS;
  readonly flowControl: "none" | "hardware" | "software";
}

const PARITIES = { N: "none", E: "even", O: "odd" } as const;
/** The majors of Linux's pseudo-terminals, which sysfs does not list. */
const PTY_MAJORS = [136, 143] as const;
/** Small, so that Ctrl+C can drop the rest of a long text on a slow line. */
const WRITE_BYTES = 256;
const BREAK_MS = 250;
/** The library reads for ever from a line that hung up between two reads. */
const HANGUP_POLL_MS = 500;
const UNPLUGGED: ExitDetails = { note: "The device was unplugged, or its other end closed. The port is free again." };

const OPEN_ERRORS: readonly (readonly [RegExp, string, string])[] = [
  [/Permission denied/, "This user may not use it.", "Ask the user to join its group, usually dialout or uucp."],
  [/lock port|busy/i, "Another program or terminal has it open.", "Close that one first."],
  [/./, "The system refused it.", "Check that it is plugged in, and can do that baud and framing."],
];

/** Directories in which no user can replace a device with another file. */
const SYSTEM_DEVICE = /^\/dev\/(pts\/)?[^/]+$/;

const cannotUse = (device: string, why: string, next: string): GateError =>
  new GateError("unavailable", { fault: "serial_open", what: `${printable(device)} was not opened.`, why, next });

/** The device's real path. Throws unless it is a serial line, since merely opening another device can have effects. */
export function serialDeviceAt(path: string): string {
  const device = tryOrUndefined(() => realpathSync(path));
  if (!device) {
    throw cannotUse(path, "There is no such device.", "Ask the user to plug it in, and look in /dev/serial/by-id.");
  }
  const stats = statSync(device);
  const [major, minor] = [(stats.rdev >> 8) & 0xfff, (stats.rdev & 0xff) | ((stats.rdev >> 12) & 0xfff00)];
  const isLine = HAS_PROC
    ? (major >= PTY_MAJORS[0] && major <= PTY_MAJORS[1]) ||
      (exists(`/sys/dev/char/${major}:${minor}/device`) &&
        tryOrUndefined(() => realpathSync(`/sys/dev/char/${major}:${minor}/subsystem`).endsWith("/tty")))
    : /^\/dev\/(?:cu\.|tty\.|ttys\d)/.test(device);
  if (!stats.isCharacterDevice() || !isLine) {
    throw cannotUse(path, "It is not a serial line.", "Give a device such as /dev/ttyUSB0.");
  }
  // Its reader would get what a person, or another agent, types there.
  if (allProcesses().some(({ terminal }) => terminal === stats.rdev)) {
    throw cannotUse(path, "It is the terminal of a program that is running.", "Give the device's own port.");
  }
  return device;
}

export async function openPort(device: string, { baud, framing, flowControl }: SerialSettings): Promise<SerialPort> {
  const { SerialPort: Port } = await import("serialport");
  const [dataBits, parity = "N", stopBits] = framing.toUpperCase();
  // The library opens it on the thread pool, which on a service is root.
  const isPermitted =
    mayAccess(device, constants.R_OK | constants.W_OK) && (!impersonatedAccount() || SYSTEM_DEVICE.test(device));
  const port = new Port({
    path: device,
    baudRate: baud,
    dataBits: Number(dataBits) as 5 | 6 | 7 | 8,
    parity: PARITIES[parity as keyof typeof PARITIES],
    stopBits: Number(stopBits) as 1 | 2,
    rtscts: flowControl === "hardware",
    xon: flowControl === "software",
    xoff: flowControl === "software",
    autoOpen: false,
  });
  const error = isPermitted
    ? await new Promise<Error | null>((resolve) => port.open(resolve))
    : new Error("Permission denied");
  if (!error) return port;
  const [, why = "", next = ""] = OPEN_ERRORS.find(([pattern]) => pattern.test(error.message)) ?? [];
  throw cannotUse(device, `${why} (${printable(messageOf(error))})`, next);
}

/** A serial line. It has no size, and no program that could end. */
export class SerialChannel extends RemoteChannel implements Channel {
  private unsent: Buffer = Buffer.alloc(0);
  private isWriting = false;
  private isClosing = false;
  private readonly exited: Promise<void>;

  constructor(
    private readonly port: SerialPort,
    private readonly lineEnding: SerialSettings["lineEnding"],
    listener: ChannelListener,
  ) {
    super();
    const descriptor = (port.port as { fd?: number } | undefined)?.fd ?? -1;
    const hangupPoll = setInterval(() => isatty(descriptor) || this.hangUp(), HANGUP_POLL_MS).unref();
    port.on("data", listener.data).on("error", () => this.hangUp());
    this.exited = new Promise((resolve) => {
      port.once("close", () => {
        clearInterval(hangupPoll);
        this.discardInput();
        listener.exit(this.isClosing ? 0 : 1, this.isClosing ? undefined : UNPLUGGED);
        resolve();
      });
    });
  }

  get unsentBytes(): number {
    return this.unsent.length;
  }

  write(text: string): void {
    const bytes = Buffer.from(text.replace(/\r\n?|\n/g, LINE_ENDINGS[this.lineEnding]));
    this.unsent = Buffer.concat([this.unsent, bytes]);
    this.send();
  }

  private send(): void {
    if (this.isWriting || this.unsent.length === 0 || !this.port.isOpen) return;
    const part = this.unsent.subarray(0, WRITE_BYTES);
    this.unsent = this.unsent.subarray(part.length);
    this.isWriting = true;
    this.port.write(part, () => {
      this.isWriting = false;
      this.send();
    });
  }

  async sendBreak(): Promise<void> {
    const set = (brk: boolean): Promise<Error | null> => new Promise((resolve) => this.port.set({ brk }, resolve));
    const error = await set(true);
    await new Promise((resolve) => setTimeout(resolve, BREAK_MS));
    await set(false);
    if (!error) return;
    throw new GateError("unavailable", {
      what: "The break may not have been sent.",
      why: `The device refused it: ${printable(error.message)}.`,
      next: "Use an adapter that has control lines. A pseudo-terminal has none.",
    });
  }

  discardInput(): void {
    this.unsent = Buffer.alloc(0);
  }

  drain(): void {}

  setPaused(paused: boolean): void {
    this.port[paused ? "pause" : "resume"]();
  }

  resize(): void {}

  private hangUp(): void {
    // A port that fails to close has still released its descriptor.
    if (this.port.isOpen) this.port.close((error) => error && this.port.emit("close"));
  }

  async close(): Promise<void> {
    this.isClosing ||= this.port.isOpen;
    // The kernel would wait for unsent bytes, on a line that may never take them.
    if (this.port.isOpen) await new Promise((resolve) => this.port.flush(resolve));
    this.hangUp();
    await this.exited;
  }
}
