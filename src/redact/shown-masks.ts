import { z } from "zod";
import { sha256 } from "../common/digests.js";
import { tryOrUndefined } from "../common/errors.js";
import { StoredJson } from "../common/fs/stored-json.js";
import { DAY_MS } from "../common/timers.js";
import type { Mask } from "./masks.js";

const RETENTION_DAYS = 30;
const MAX_ENTRIES = 5000;

/** Oldest first, each with the day on which it was last shown. */
const masksJson = new StoredJson({
  version: 1,
  schema: z.object({ shown: z.array(z.tuple([z.string(), z.number()])) }),
  maxBytes: 1024 * 1024,
  finalNewline: false,
});

const keyOf = (workspace: string, text: string): string => sha256(`${workspace}\0${text}`).slice(0, 16);
const today = (): number => Math.floor(Date.now() / DAY_MS);

/** Where masks appeared in each workspace's output. Stored, as digests, since an agent outlives the daemon. */
export class ShownMasks {
  #loaded: Map<string, number> | undefined;
  #isSaveDue = false;

  constructor(private readonly file: string) {}

  add(workspace: string, masks: readonly Mask[]): void {
    const day = today();
    for (const text of new Set(masks.flatMap(({ kind, contexts }) => [...contexts, kind]))) {
      const key = keyOf(workspace, text);
      if (this.#shown.get(key) === day) continue;
      this.#shown.delete(key);
      this.#shown.set(key, day);
      if (!this.#isSaveDue) queueMicrotask(() => this.#save());
      this.#isSaveDue = true;
    }
  }

  hasKind(workspace: string, { kind }: Mask): boolean {
    return this.#has(keyOf(workspace, kind));
  }

  /** Whether a mask of this kind was shown beside the same word. */
  hasContext(workspace: string, { contexts }: Mask): boolean {
    return contexts.some((context) => this.#has(keyOf(workspace, context)));
  }

  #has(key: string): boolean {
    return (this.#shown.get(key) ?? 0) >= today() - RETENTION_DAYS;
  }

  get #shown(): Map<string, number> {
    this.#loaded ??= new Map(masksJson.tryRead(this.file)?.shown);
    return this.#loaded;
  }

  /** A failure is ignored: output must still be returned on a full disk, and this daemon has the masks in memory. */
  #save(): void {
    this.#isSaveDue = false;
    const shown = [...this.#shown].slice(-MAX_ENTRIES);
    this.#loaded = new Map(shown);
    tryOrUndefined(() => masksJson.write(this.file, { shown }));
  }
}
