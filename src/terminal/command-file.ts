import { closeSync, openSync, writeSync } from "node:fs";
import { quote } from "shell-quote";
import type { Dialect } from "./shells.js";

/**
 * Carries a command to a driven shell. Typed, it would be edited by the line editor and cut by the kernel.
 * The text ends at a terminator, so the file is overwritten in place and never resized.
 */
export class CommandFile {
  private readonly descriptor: number;

  constructor(path: string) {
    this.descriptor = openSync(path, "w", 0o600);
  }

  put(command: string, dialect: Dialect): void {
    const bytes = Buffer.from(dialect === "sh" ? `__ptygate_text=${quote([command])}\nreturn\n` : `${command}\0`);
    for (let at = 0; at < bytes.length; ) at += writeSync(this.descriptor, bytes, at, bytes.length - at, at);
  }

  close(): void {
    closeSync(this.descriptor);
  }
}
