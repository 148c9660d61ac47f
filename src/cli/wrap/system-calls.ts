import { writeSync } from "node:fs";
import { createRequire } from "node:module";
import { systemCodeOf } from "../../common/errors.js";
import { builtFile } from "../../common/package-info.js";

/** sandbox/native/job/terminal.addon.c. */
interface SystemCalls {
  /** Returns -1 on failure. */
  ioctl(fd: number, request: number, argument: Buffer | number): number;
  poll(fd: number, events: number, timeoutMs: number): number;
  pipe(ends: Buffer): number;
  /** Sends a signal that has its default action in this process. After a stop, it returns once the process continues. */
  killByDefault(pid: number, signal: number): void;
  /** Node's own exit puts back the terminal modes that it found at its start, under a pager or a shell that has set others. */
  exit(code: number): never;
}

let addon: SystemCalls | undefined;

export function system(): SystemCalls {
  addon ??= createRequire(import.meta.url)(
    builtFile(`sandbox/native/job/terminal-${process.arch}.node`),
  ) as SystemCalls;
  return addon;
}

const POLLIN = 1;
const POLLOUT = 4;

export const isReadable = (fd: number, waitMs = 0): boolean => system().poll(fd, POLLIN, waitMs) > 0;

/** Blocks as the program's own write would. Output for a reader that has gone is dropped. */
export function writeFully(fd: number, data: Buffer | string): void {
  for (let rest = typeof data === "string" ? Buffer.from(data) : data; rest.length > 0; ) {
    try {
      rest = rest.subarray(writeSync(fd, rest));
    } catch (error) {
      if (systemCodeOf(error) === "EAGAIN") system().poll(fd, POLLOUT, -1);
      else if (systemCodeOf(error) !== "EINTR") return;
    }
  }
}
