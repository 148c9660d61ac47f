import { closeSync, constants, ftruncateSync, writeSync } from "node:fs";
import { quote } from "shell-quote";
import { openRegularFile } from "../../common/fs/regular-files.js";
import type { HookDialect } from "./dialects.js";

/** Up to this size the command file is padded instead of truncated, which costs a file system far more. */
const BLOCK_BYTES = 4096;

/** The two files that a local driven shell reads. Both can contain secrets, so they are empty unless it is about to. */
export class ShellFiles {
  private readonly commandFd: number;
  private readonly hooksFd: number;
  private usedBytes = 0;

  constructor(
    commandFile: string,
    hooksFile: string,
    private readonly hooksText: string,
  ) {
    this.commandFd = openRegularFile(commandFile);
    this.hooksFd = openRegularFile(hooksFile, constants.O_RDWR);
  }

  /** A typed command would be changed by the line editor and cut by the kernel. This overwrites all of the last one. */
  putCommand(command: string, dialect: HookDialect): void {
    const text = dialect === "sh" ? `__ptygate_text=${quote([command])}\nreturn\n` : `${command}\0`;
    const length = Buffer.byteLength(text);
    if (this.usedBytes > BLOCK_BYTES) ftruncateSync(this.commandFd, BLOCK_BYTES);
    const bytes = Buffer.alloc(Math.max(length, Math.min(this.usedBytes, BLOCK_BYTES)), "\n");
    bytes.write(text);
    this.usedBytes = length;
    for (let at = 0; at < bytes.length; ) at += writeSync(this.commandFd, bytes, at, bytes.length - at, at);
  }

  fillHooks(): void {
    writeSync(this.hooksFd, this.hooksText, 0);
  }

  emptyHooks(): void {
    ftruncateSync(this.hooksFd);
  }

  /** `keepsCommand`: the shell goes on in tmux, and may be about to read its command. */
  close(keepsCommand: boolean): void {
    if (!keepsCommand) ftruncateSync(this.commandFd);
    closeSync(this.commandFd);
    closeSync(this.hooksFd);
  }
}
