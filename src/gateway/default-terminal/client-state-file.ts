import { closeSync, constants, fstatSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import { digestOf } from "../../common/digests.js";
import { tryOrUndefined } from "../../common/errors.js";
import { openRegularFile } from "../../common/fs/regular-files.js";
import { StoredJson } from "../../common/fs/stored-json.js";
import { exists, runAsRoot } from "../../common/impersonation.js";
import { isTokenSubject } from "../../identity/principal.js";
import type { Client } from "../client.js";

const clientJson = new StoredJson({
  version: 1,
  schema: z.object({ value: z.unknown().optional() }),
  maxBytes: 1024 * 1024,
  finalNewline: false,
});

/** Pads with spaces instead of truncating, since truncation makes ext4 start a disk write that takes a millisecond. */
function overwrite(file: string, json: string): void {
  const descriptor = openRegularFile(file, constants.O_WRONLY | constants.O_CREAT);
  try {
    const padding = Math.max(0, fstatSync(descriptor).size - Buffer.byteLength(json));
    writeFileSync(descriptor, json + " ".repeat(padding));
  } finally {
    closeSync(descriptor);
  }
}

/** One value for a client, stored in the state directory, since a relay and a token both outlive the daemon. */
export class ClientStateFile<T> {
  readonly #file: string | undefined;
  #written: string | undefined;

  constructor(state: string, { principal, workspace, relay }: Client, topic: string) {
    const name = `${digestOf([principal, workspace, relay?.id])}.${topic}.json`;
    this.#file = relay || isTokenSubject(principal) ? join(state, "shells", name) : undefined;
  }

  get exists(): boolean {
    return runAsRoot(() => this.#file !== undefined && exists(this.#file));
  }

  read(schema: z.ZodType<T>): T | undefined {
    const stored = this.#file ? clientJson.tryRead(this.#file) : undefined;
    return stored && schema.safeParse(stored.value).data;
  }

  /** Writes in place without fsync, since a command waits for it. A failed write deletes the outdated file. */
  write(value: T): void {
    const file = this.#file;
    const content = clientJson.serialize({ value });
    if (!file || content === this.#written) return;
    const save = (): string => {
      if (!this.#written) mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
      overwrite(file, content);
      return content;
    };
    this.#written = runAsRoot(() => tryOrUndefined(save));
    if (!this.#written) runAsRoot(() => tryOrUndefined(() => rmSync(file)));
  }
}
