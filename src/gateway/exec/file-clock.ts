import { fstatSync, mkdtempSync, openSync, rmSync, writeSync } from "node:fs";
import { join } from "node:path";
import { runAsRoot } from "../../common/impersonation.js";

/** Reads the clock that stamps files, which runs up to a tick behind the system clock. */
export class FileClock {
  #descriptor: number | undefined;

  constructor(private readonly parent: string) {}

  /** Since Linux 6.13, a write after a `stat` gets a fine-grained timestamp, and no later timestamp is below it. */
  now(): bigint {
    this.#descriptor ??= runAsRoot(() => this.#open());
    this.#stamp(this.#descriptor);
    return this.#stamp(this.#descriptor);
  }

  /** In a directory of its own: even after it is deleted, its changes would wake inotify watchers of its directory. */
  #open(): number {
    const directory = mkdtempSync(join(this.parent, "clock-"));
    const descriptor = openSync(join(directory, "clock"), "w", 0o600);
    rmSync(directory, { recursive: true });
    return descriptor;
  }

  #stamp(descriptor: number): bigint {
    writeSync(descriptor, "\n", 0);
    return fstatSync(descriptor, { bigint: true }).ctimeNs;
  }
}
