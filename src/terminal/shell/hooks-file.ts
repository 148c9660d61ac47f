import { closeSync, constants, ftruncateSync, writeSync } from "node:fs";
import { openRegularFile } from "../../common/fs/regular-files.js";

/** The file that installs the hooks. It holds the secrets of the marks, so it is empty unless a shell is to read it. */
export class HooksFile {
  private readonly descriptor: number;

  constructor(
    path: string,
    private readonly text: string,
  ) {
    this.descriptor = openRegularFile(path, constants.O_RDWR);
  }

  fill(): void {
    writeSync(this.descriptor, this.text, 0);
  }

  empty(): void {
    ftruncateSync(this.descriptor);
  }

  close(): void {
    closeSync(this.descriptor);
  }
}
