import { statSync } from "node:fs";
import { z } from "zod";
import { tryOrUndefined } from "../../common/errors.js";
import { SCRATCH_ROOTS } from "../../sandbox/scratch-roots.js";
import type { PathZones } from "../../sandbox/zones.js";
import { isUsable } from "../../terminal/backends/find-program.js";

export const locationSchema = z.object({
  directory: z.string(),
  /** Tells that directory from another under the same path. Absent if it was gone already. */
  identity: z.string().optional(),
  /** False while a command is under way that may change it. */
  isCertain: z.boolean(),
});

/** Where an agent takes its own shell to be. */
export type ShellLocation = z.infer<typeof locationSchema>;

export const UNKNOWN_LOCATION: ShellLocation = { directory: "", isCertain: false };

/** Of the directory that a sandbox with these `zones` has at `path`. A device's number may change with a reboot. */
export function directoryIdentityOf(path: string, zones: PathZones | undefined): string | undefined {
  const isScratch = zones?.accessAt(path) === "scratch";
  // An empty one is made anew by each daemon.
  if (isScratch && SCRATCH_ROOTS.includes(path)) return path;
  if (zones && !isScratch && !zones.isVisible(path)) return undefined;
  const onHost = zones?.hostPath(path) ?? path;
  const stats = tryOrUndefined(() => statSync(onHost, { bigint: true }));
  return stats && isUsable(onHost, "isDirectory") ? `${stats.ino} ${stats.birthtimeNs}` : undefined;
}
