import { ReplayFilter } from "../audit/replay-filter.js";
import type { Display } from "./attach-window.js";
import { say, write } from "./output.js";

/** Output as it comes, for a pipe or a file. That may end on a terminal, so only what draws is passed on. */
export class AttachPipe implements Display {
  #filter = new ReplayFilter();
  #status = "";
  #hasBegun = false;

  async screen(drawing: string): Promise<void> {
    if (this.#hasBegun) {
      await write(`${this.#filter.end()}\r\n`);
      this.#filter = new ReplayFilter();
      this.status("Output came faster than it was read. Some is left out, and the present screen follows.");
    }
    this.#hasBegun = true;
    await this.output(drawing);
  }

  output(text: string): Promise<void> {
    return write(this.#filter.write(text));
  }

  status(text: string): void {
    if (text !== this.#status) say(text);
    this.#status = text;
  }

  close(): void {
    process.stdout.write(this.#filter.end());
    this.#filter = new ReplayFilter();
  }
}
