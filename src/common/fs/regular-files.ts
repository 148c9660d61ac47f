// For paths that a user or an agent controls. Node's own calls would block the daemon on a FIFO or a leased file.
import { closeSync, constants, fstatSync, fsyncSync, openSync, readFileSync, statSync, writeFileSync } from "node:fs";

const { O_CREAT, O_NOCTTY, O_NONBLOCK, O_RDONLY, O_TRUNC, O_WRONLY } = constants;

/** Linux only, and not in Node's `constants`. It opens a file that its mode does not let us read. */
export const O_PATH = 0o10000000;

const notRegularFile = (path: string | Buffer): Error => new Error(`${path} is not a regular file`);

/** The caller closes the descriptor. */
export function openRegularFile(path: string | Buffer, flags: number = O_WRONLY | O_CREAT | O_TRUNC): number {
  // Merely opening a device can have side effects.
  if (statSync(path, { throwIfNoEntry: false })?.isFile() === false) throw notRegularFile(path);
  const descriptor = openSync(path, flags | O_NONBLOCK | O_NOCTTY, 0o600);
  if (fstatSync(descriptor).isFile()) return descriptor;
  closeSync(descriptor);
  throw notRegularFile(path);
}

export function withDescriptor<T>(descriptor: number, work: (descriptor: number) => T): T {
  try {
    return work(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

export const readRegularFile = (path: string | Buffer, maxBytes: number, extraFlags = 0): string =>
  withDescriptor(openRegularFile(path, O_RDONLY | extraFlags), (descriptor) => {
    if (fstatSync(descriptor).size > maxBytes) throw new Error(`${path} has more than ${maxBytes} bytes`);
    return readFileSync(descriptor, "utf8");
  });

/** A new file gets mode 600. */
export const writeRegularFile = (path: string, content: string, { flush = false } = {}): void =>
  withDescriptor(openRegularFile(path), (descriptor) => {
    writeFileSync(descriptor, content);
    if (flush) fsyncSync(descriptor);
  });
