import { resolve } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { readRegularFile } from "../../common/fs/regular-files.js";
import { expandHome } from "../../common/locations.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import type { Mask } from "../../redact/masks.js";
import { realPathOf, statsOf } from "../../sandbox/disk.js";
import type { PathZones } from "../../sandbox/zones.js";
import type { Client } from "../client.js";

/** The daemon waits for these. Past them a file counts as unknown, never as free of secrets. */
const MAX_LOOKUPS = 5000;
const MAX_READ_BYTES = 4 * 1024 * 1024;

export interface ExistingFile {
  readonly path: string;
  /** What redaction would make of it. Undefined if it could not be read. */
  readonly masks: readonly Mask[] | undefined;
}

/** The local files that `names` lead to, from any of `folders`. What the sandbox hides has no effect on them. */
export function findExistingFiles(
  names: readonly string[],
  folders: readonly string[],
  { home, upstreamRedactor }: Client,
  zones: PathZones | undefined,
): { files: ExistingFile[]; isComplete: boolean } {
  const fitting = Math.floor(MAX_LOOKUPS / folders.length);
  const paths = new Set(
    names.slice(0, fitting).flatMap((name) => folders.map((at) => resolve(at, expandHome(name, home)))),
  );
  const scratch = zones?.all().flatMap(([, zone]) => (zone.access === "scratch" ? zone.source : [])) ?? [];
  const isShown = (real: string): boolean =>
    !zones || zones.isVisible(real) || scratch.some((at) => isWithin(real, at));
  let bytesLeft = MAX_READ_BYTES;
  const files = [...paths].flatMap((path): ExistingFile[] => {
    if (zones?.accessAt(path) === "hidden") return [{ path, masks: undefined }];
    const real = realPathOf(zones?.hostPath(path) ?? path);
    if (!real || !isShown(real) || !statsOf(real)?.isFile()) return [];
    const content = tryOrUndefined(() => readRegularFile(real, bytesLeft));
    bytesLeft -= content?.length ?? 0;
    return [{ path, masks: content === undefined ? undefined : upstreamRedactor.masksFor(content) }];
  });
  return { files, isComplete: names.length <= fitting };
}
