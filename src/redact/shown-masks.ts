import { z } from "zod";
import { asService } from "../common/acting.js";
import { sha256 } from "../common/digests.js";
import { replacePrivateFile } from "../common/private-files.js";
import { ifVisible } from "../common/processes.js";
import { readStored } from "../common/stored-json.js";
import { DAY_MS } from "../common/timers.js";
import type { Mask } from "./masks.js";

const MASKS_FORMAT = 1;
const KEPT_DAYS = 30;
const MOST_KEPT = 5000;

/** Oldest first, each with the day on which it was last shown. */
const storeSchema = z.object({ version: z.literal(MASKS_FORMAT), shown: z.array(z.tuple([z.string(), z.number()])) });

const keyOf = (workspace: string, text: string): string => sha256(`${workspace}\0${text}`).slice(0, 16);
const today = (): number => Math.floor(Date.now() / DAY_MS);

/** Where masks have stood in each workspace's output. An agent's memory outlives the daemon, so this is stored, as digests. */
export class ShownMasks {
  #loaded: Map<string, number> | undefined;
  #isSaveDue = false;

  constructor(private readonly file: string) {}

  add(workspace: string, masks: readonly Mask[]): void {
    const day = today();
    for (const text of new Set(masks.flatMap(({ kind, places }) => [...places, kind]))) {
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

  /** Whether one of its kind was shown beside the same word. */
  hasPlace(workspace: string, { places }: Mask): boolean {
    return places.some((place) => this.#has(keyOf(workspace, place)));
  }

  #has(key: string): boolean {
    return (this.#shown.get(key) ?? 0) >= today() - KEPT_DAYS;
  }

  get #shown(): Map<string, number> {
    this.#loaded ??= new Map(readStored(this.file, storeSchema)?.shown);
    return this.#loaded;
  }

  /** Output is still returned on a full disk, and this daemon remembers it all the same. */
  #save(): void {
    this.#isSaveDue = false;
    const shown = [...this.#shown].slice(-MOST_KEPT);
    this.#loaded = new Map(shown);
    asService(() => ifVisible(() => replacePrivateFile(this.file, JSON.stringify({ version: MASKS_FORMAT, shown }))));
  }
}
