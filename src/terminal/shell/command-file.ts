import { closeSync, ftruncateSync, writeSync } from "node:fs";
import { quote } from "shell-quote";
import { openRegularFile } from "../../common/fs/regular-files.js";
import type { HookDialect } from "./dialects.js";

/** Up to this size the file is padded instead of shortened, which costs a file system far more. */
const BLOCK_BYTES = 4096;

/**
 * Carries a command to a driven shell. Typed, it would be edited by the line editor and cut by the kernel.
 * The text ends at a terminator. Nothing of an earlier command stays behind it, since that may hold a secret.
 */
export class CommandFile {
  private readonly descriptor: number;
  private usedBytes = 0;

  constructor(path: string) {
    this.descriptor = openRegularFile(path);
  }

  put(command: string, dialect: HookDialect): void {
    const text = dialect === "sh" ? `__ptygate_text=${quote([command])}\nreturn\n` : `${command}\0`;
    const length = Buffer.byteLength(text);
    if (this.usedBytes > BLOCK_BYTES) ftruncateSync(this.descriptor, BLOCK_BYTES);
    const bytes = Buffer.alloc(Math.max(length, Math.min(this.usedBytes, BLOCK_BYTES)), "\n");
    bytes.write(text);
    this.usedBytes = length;
    for (let at = 0; at < bytes.length; ) at += writeSync(this.descriptor, bytes, at, bytes.length - at, at);
  }

  close(empties: boolean): void {
    if (empties) ftruncateSync(this.descriptor);
    closeSync(this.descriptor);
  }
}
