// Decides which mounts are left to native/late-mounts.c, which tolerates paths that change concurrently.
import { dirname } from "node:path";
import { mountPointsOf } from "../../common/process/procfs.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { isPin, type PathZone, type PathZones, sourceOf } from "../zones.js";

export type Mount = [path: string, zone: PathZone];

export const encodeMountStep = ([path, zone]: Mount): string =>
  (zone.access === "hidden" ? "h" : zone.access === "read" ? "r" : isPin(zone) ? "p" : "w") + path;

/**
 * A mount is late if it only changes the access to a path that is already visible in the sandbox. Bubblewrap makes the
 * other mounts, and therefore also the mounts above them.
 */
export function splitMounts(zones: PathZones): { early: Mount[]; late: Mount[] } {
  const mounts = zones.all().slice(1);
  const hostMounts = [...mountPointsOf("self").keys()];
  const needsBubblewrap = ([path, zone]: Mount): boolean =>
    !["read", "write"].includes(zones.nearest(dirname(path))[1].access) ||
    sourceOf(zone) !== undefined ||
    zone.access === "empty" ||
    isWithin(path, "/dev") ||
    // Only bubblewrap can still see which of the host's mounts below this path are writable.
    (zone.access === "write" && hostMounts.some((other) => other !== path && isWithin(other, path)));
  const early = new Set<string>();
  for (const [path] of mounts.filter(needsBubblewrap)) {
    for (let above = path; above !== "/"; above = dirname(above)) early.add(above);
  }
  const changesAccess = ([path, { access }]: Mount): boolean =>
    access !== "read" || zones.nearest(dirname(path))[1].access !== "read";
  return {
    early: mounts.filter(([path]) => early.has(path)),
    late: mounts.filter(([path]) => !early.has(path)).filter(changesAccess),
  };
}
