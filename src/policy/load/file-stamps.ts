import { lstatSync, type Stats, statSync } from "node:fs";
import { systemCodeOf } from "../../common/errors.js";
import { type Account, impersonatedAccount, runAsUser } from "../../common/impersonation.js";

const QUIETLY = { throwIfNoEntry: false } as const;

// Timestamps advance in ticks, so two saves in one tick can look the same. Some file systems tick in seconds.
const FINE_TICK_MS = 50;
const COARSE_TICK_MS = 2000;

interface Snapshot {
  readonly stamp: string;
  readonly changedMs: number;
}

const stampOf = (stats: Stats | undefined): string =>
  stats ? `${stats.dev} ${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}` : "";

function snapshot(path: string): Snapshot {
  try {
    const own = lstatSync(path, QUIETLY);
    if (!own?.isSymbolicLink()) return { stamp: stampOf(own), changedMs: own?.ctimeMs ?? 0 };
    const target = statSync(path, QUIETLY);
    return { stamp: `${stampOf(own)} > ${stampOf(target)}`, changedMs: target?.ctimeMs ?? 0 };
  } catch (error) {
    // The code that reads the path next reports the error.
    const code = systemCodeOf(error);
    return { stamp: code === "ENOTDIR" ? "" : `${code}`, changedMs: 0 };
  }
}

/** The stat(2) results of the paths that a load depended on, taken just before it read them. */
export class FileStamps {
  readonly #stamps = new Map<string, { stamp: string; reader: Account | undefined }>();
  #recent = false;

  /** Records `path`, and returns whether it exists. A dangling symlink counts. */
  exists(path: string): boolean {
    const now = Date.now();
    const { stamp, changedMs } = snapshot(path);
    this.#stamps.set(path, { stamp, reader: impersonatedAccount() });
    this.#recent ||= Math.abs(now - changedMs) < (changedMs % 1000 === 0 ? COARSE_TICK_MS : FINE_TICK_MS);
    return stamp !== "";
  }

  mayHaveChanged(): boolean {
    if (this.#recent) return true;
    for (const [path, { stamp, reader }] of this.#stamps) {
      if (runAsUser(reader, () => snapshot(path)).stamp !== stamp) return true;
    }
    return false;
  }
}
