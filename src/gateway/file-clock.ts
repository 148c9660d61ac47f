import { fstatSync, openSync, rmSync, writeSync } from "node:fs";
import { asService } from "../common/acting.js";

/** The time by the clock that stamps files, which runs up to a tick behind the system's. */
export class FileClock {
  #descriptor: number | undefined;

  constructor(private readonly file: string) {}

  /** Since Linux 6.13, a file that is changed again after its time was read gets an exact one, and no later stamp is below it. */
  now(): bigint {
    this.#descriptor ??= asService(() => this.#open());
    this.#stamp(this.#descriptor);
    return this.#stamp(this.#descriptor);
  }

  /** With no name, its changes wake nobody who watches the folder. */
  #open(): number {
    const descriptor = openSync(this.file, "w", 0o600);
    rmSync(this.file);
    return descriptor;
  }

  #stamp(descriptor: number): bigint {
    writeSync(descriptor, "\n", 0);
    return fstatSync(descriptor, { bigint: true }).ctimeNs;
  }
}
