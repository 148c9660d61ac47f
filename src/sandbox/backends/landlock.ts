import { join } from "node:path";
import { namesIn } from "../disk.js";
import { PathZones } from "../zones.js";

/** The rest of /dev has whole disks, which root could read past every rule. */
const DEVICES = ["null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts"].map((name) => `/dev/${name}`);

/** Landlock can only allow, and whole trees at that. So around a hidden path, each neighbour is allowed by itself. */
export function landlockRules(given: PathZones): { read: string[]; write: string[] } {
  const zones = new PathZones(given);
  zones.set("/dev", { access: "hidden", isFolder: true });
  const all = zones.all();
  const hidden = all.flatMap(([path, { access }]) => (access === "hidden" ? [path] : []));
  const readable = (path: string, near: readonly string[]): string[] => {
    if (near.includes(path)) return [];
    const below = near.filter((other) => other.startsWith(join(path, "/")));
    return below.length === 0 ? [path] : namesIn(path).flatMap((name) => readable(join(path, name), below));
  };
  return {
    read: all.flatMap(([path, { access }]) => (access === "read" ? readable(path, hidden) : [])),
    write: [...DEVICES, ...all.flatMap(([path, { access }]) => (access === "write" ? [path] : []))],
  };
}

/** The restrictions that lie inside a writable tree, where Landlock cannot hold them. */
export function unenforceableByLandlock(zones: PathZones): string[] {
  const writable = zones.all().filter(([, { access }]) => access === "write");
  const inside = writable.flatMap(([path]) => zones.inside(path).filter(([, { access }]) => access !== "write"));
  return [...new Set(inside.map(([path]) => path))];
}
