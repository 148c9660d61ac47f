import { closeSync, ftruncateSync, openSync, readFileSync, writeSync } from "node:fs";

/** The file that installs the hooks. It holds the secrets of the marks, so it is empty unless a shell is to read it. */
export class HooksFile {
  private readonly descriptor: number;
  private readonly text: Buffer;

  constructor(path: string) {
    this.descriptor = openSync(path, "r+");
    this.text = readFileSync(this.descriptor);
  }

  fill(): void {
    writeSync(this.descriptor, this.text, 0, this.text.length, 0);
  }

  empty(): void {
    ftruncateSync(this.descriptor);
  }

  close(): void {
    closeSync(this.descriptor);
  }
}
