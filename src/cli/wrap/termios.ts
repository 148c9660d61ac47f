// Linux's terminal ioctls. Their numbers and structures are the same on x86-64 and arm64.
import { constants, openSync, readFileSync } from "node:fs";
import { GateError, tryOrUndefined } from "../../common/errors.js";
import type { TerminalSize } from "../../common/terminal-size.js";
import { system } from "./system-calls.js";

const TCGETS = 0x5401;
const TCSETSW = 0x5403;
const TIOCGPGRP = 0x540f;
const TIOCGWINSZ = 0x5413;
const TIOCSWINSZ = 0x5414;
const TIOCGPTPEER = 0x5441;
const TIOCSPTLCK = 0x40045431;
const TIOCGDEV = 0x80045432;
const O_CLOEXEC = 0o2000000;

const TERMIOS_BYTES = 36;
const OFFSETS = { input: 0, output: 4, local: 12, interrupt: 17, endOfFile: 21, time: 22, minimum: 23 };
/** IGNBRK, BRKINT, PARMRK, ISTRIP, INLCR, IGNCR, ICRNL and IXON. */
const INPUT_PROCESSING = 0o2753;
/** ISIG, ICANON, ECHO, ECHONL and IEXTEN. */
const LINE_EDITING = 0o100113;
const ICANON = 0o2;
const ECHO = 0o10;
const OPOST = 0o1;
const ONLCR = 0o4;

/** The kernel's `struct termios`. */
export type Modes = Buffer;

/** Zeros if the terminal has hung up. */
function query(fd: number, request: number, bytes: number): Buffer {
  const result = Buffer.alloc(bytes);
  system().ioctl(fd, request, result);
  return result;
}

const hasFlags = (modes: Modes, offset: number, flags: number): boolean =>
  (modes.readUInt32LE(offset) & flags) === flags;

export const modesOf = (fd: number): Modes => query(fd, TCGETS, TERMIOS_BYTES);
export const setModes = (fd: number, modes: Modes): void => void system().ioctl(fd, TCSETSW, modes);
export const isCanonical = (modes: Modes): boolean => hasFlags(modes, OFFSETS.local, ICANON);
export const isEchoingLines = (modes: Modes): boolean => hasFlags(modes, OFFSETS.local, ICANON | ECHO);
export const addsCarriageReturns = (modes: Modes): boolean => hasFlags(modes, OFFSETS.output, OPOST | ONLCR);
export const keyOf = (modes: Modes, name: "interrupt" | "endOfFile"): number => modes.readUInt8(OFFSETS[name]);

export function rawModes(modes: Modes, keepsOutputProcessing: boolean): Modes {
  const raw = Buffer.from(modes);
  const clear = (offset: number, flags: number): number => raw.writeInt32LE(raw.readInt32LE(offset) & ~flags, offset);
  clear(OFFSETS.input, INPUT_PROCESSING);
  clear(OFFSETS.local, LINE_EDITING);
  if (!keepsOutputProcessing) clear(OFFSETS.output, OPOST);
  raw[OFFSETS.minimum] = 1;
  raw[OFFSETS.time] = 0;
  return raw;
}

/** A serial line may have no size. */
export function sizeOf(fd: number): TerminalSize {
  const size = query(fd, TIOCGWINSZ, 8);
  return { rows: size.readUInt16LE(0) || 24, cols: size.readUInt16LE(2) || 80 };
}

export const copySize = (from: number, to: number): void =>
  void system().ioctl(to, TIOCSWINSZ, query(from, TIOCGWINSZ, 8));

/** The same for /dev/tty and the terminal that it stands for. */
export const deviceOf = (fd: number): number => query(fd, TIOCGDEV, 4).readUInt32LE();

export const isControlling = (fd: number): boolean => system().ioctl(fd, TIOCGPGRP, Buffer.alloc(4)) === 0;

/** Whether another job has this process's controlling terminal. It needs no addon, so that the daemon can explain a lack. */
export function isInBackground(): boolean {
  const stat = tryOrUndefined(() => readFileSync("/proc/self/stat", "latin1")) ?? "";
  const [, , group, , , foreground = "-1"] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return foreground !== "-1" && foreground !== group;
}

/** The master does not block. No child inherits either side. */
export function openPtyPair(): { master: number; slave: number } {
  const flags = constants.O_RDWR | constants.O_NOCTTY;
  const master = tryOrUndefined(() => openSync("/dev/ptmx", flags | constants.O_NONBLOCK)) ?? -1;
  system().ioctl(master, TIOCSPTLCK, Buffer.alloc(4));
  const slave = system().ioctl(master, TIOCGPTPEER, flags | O_CLOEXEC);
  if (slave >= 0) return { master, slave };
  throw new GateError("unavailable", {
    what: "Nothing ran.",
    why: "No PTY could be opened.",
    next: "Close terminals that are not needed, and check that /dev/ptmx and /dev/pts exist.",
  });
}
