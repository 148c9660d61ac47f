import { join } from "node:path";
import { namesIn } from "../disk.js";
import { PathZones } from "../zones.js";
import { GuardedListings } from "./guarded-listings.js";

/** The rest of /dev includes block devices, through which root could bypass every rule. */
const DEVICES = ["null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts"].map((name) => `/dev/${name}`);

/**
 * Landlock can only allow, and only whole trees. So the siblings of a hidden path are allowed one by one, as are the
 * entries of a directory that can gain one. A rule is bound to an inode, so what appears there later is not readable.
 */
export function landlockRules(given: PathZones): { read: string[]; write: string[] } {
  const zones = new PathZones(given);
  zones.set("/dev", { access: "hidden", isFolder: true });
  const hidden = zones.pathsWith("hidden");
  // No mask can be added later to make up for a directory that is allowed whole.
  const listings = new GuardedListings(zones, Infinity);
  const readable = (path: string, hiddenPaths: readonly string[]): string[] => {
    if (hiddenPaths.includes(path) || zones.isHiddenByPattern(path)) return [];
    const below = hiddenPaths.filter((other) => other.startsWith(join(path, "/")));
    const names = below.length > 0 ? namesIn(path) : listings.of(path)?.map(({ name }) => name);
    return names?.flatMap((name) => readable(join(path, name), below)) ?? [path];
  };
  const read = zones.pathsWith("read").flatMap((path) => readable(path, hidden));
  return { read, write: [...DEVICES, ...zones.pathsWith("write")] };
}

/** The restrictions inside a writable tree, which Landlock cannot enforce. */
export function unenforceableByLandlock(zones: PathZones): string[] {
  const inside = zones.pathsWith("write").flatMap((path) => zones.inside(path));
  return [...new Set(inside.filter(([, { access }]) => access !== "write").map(([path]) => path))];
}
