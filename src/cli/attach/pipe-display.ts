import { ReplayFilter } from "../../audit/recording/replay-filter.js";
import { printStderr, writeStdout } from "../../common/output.js";
import type { Display } from "./window-display.js";

/** Output as it comes, for a pipe or a file. It may still reach a terminal, so only drawing sequences pass. */
export class PipeDisplay implements Display {
  #filter = new ReplayFilter();
  #status = "";
  #hasBegun = false;

  async screen(drawing: string): Promise<void> {
    if (this.#hasBegun) {
      await writeStdout(`${this.#filter.end()}\r\n`);
      this.#filter = new ReplayFilter();
      this.status("Output came faster than it was read. Some is left out, and the present screen follows.");
    }
    this.#hasBegun = true;
    await this.output(drawing);
  }

  output(text: string): Promise<void> {
    return writeStdout(this.#filter.write(text));
  }

  status(text: string): void {
    if (text !== this.#status) printStderr(text);
    this.#status = text;
  }

  close(): void {
    process.stdout.write(this.#filter.end());
    this.#filter = new ReplayFilter();
  }
}
