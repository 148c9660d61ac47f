import { closeSync, constants, fstatSync, openSync, readlinkSync } from "node:fs";
import { dirname } from "node:path";
import { GateError } from "../../common/errors.js";
import { tryOrUndefined } from "../../common/process/procfs.js";
import { printable } from "../../common/text/printable.js";
import type { Confinement } from "../confinement.js";
import { isAbsent, statsOf } from "../disk.js";
import { SUPERVISOR } from "../supervisor/binary.js";
import { type PathZone, PathZones, sourceOf } from "../zones.js";
import { encodeMountStep, splitMounts } from "./late-mounts.js";

const BASE_ARGUMENTS = [
  ...["--dev", "/dev", "--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys"],
  // As root, bubblewrap would keep the capabilities with which a mask can be unmounted.
  ...["--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--chdir", "/"],
];

/** Linux's flag for naming a file without opening it, which Node does not list. */
const O_PATH = 0o10000000;

function mountArguments(path: string, zone: PathZone): string[] {
  switch (zone.access) {
    case "read":
      return ["--ro-bind-try", zone.source ?? path, path];
    case "write":
      return [path.startsWith("/dev/") ? "--dev-bind-try" : "--bind-try", path, path];
    case "scratch":
      return ["--bind", zone.source, path];
    case "empty":
      return ["--tmpfs", path];
    case "hidden":
      return zone.isFolder ? ["--tmpfs", path] : ["--ro-bind", "/dev/null", path];
  }
}

/** Inside, root has only what a folder's mode gives it. */
function isClosedToRoot(folder: string): boolean {
  const stats = statsOf(folder);
  if (!stats || stats.uid === 0) return false;
  return (stats.mode & (process.getgroups?.().includes(stats.gid) ? constants.S_IXGRP : constants.S_IXOTH)) === 0;
}

/** Bubblewrap cannot mount in a folder that it cannot enter, so the mask goes over that folder. */
function maskClosedParents(zones: PathZones): void {
  for (const [path] of zones.all().filter(([, { access }]) => access === "hidden")) {
    for (let folder = dirname(path); folder !== "/"; folder = dirname(folder)) {
      if (zones.isVisible(folder) && isClosedToRoot(folder)) zones.hide(folder, true);
    }
  }
}

/** The device and inode of what lies at `path` itself, with no link on the way. */
function identityOf(path: string): string {
  const descriptor = tryOrUndefined(() => openSync(path, O_PATH));
  if (descriptor !== undefined) {
    const { dev, ino } = fstatSync(descriptor, { bigint: true });
    const real = tryOrUndefined(() => readlinkSync(`/proc/self/fd/${descriptor}`));
    closeSync(descriptor);
    if (real === path) return `${dev} ${ino}`;
  }
  throw new GateError("unavailable", {
    what: "Nothing ran.",
    why: `${printable(path)} changed while the sandbox was being made.`,
    next: "Try again.",
  });
}

/** For native/mounts.c, where a program in another terminal could swap the mount's place or its source. */
function mountCheckOf(zones: PathZones, path: string, zone: PathZone): string[] {
  const source = sourceOf(zone);
  if (!source && !["write", "scratch"].includes(zones.accessAt(dirname(path)))) return [];
  return [`${["hidden", "empty"].includes(zone.access) ? "0 0" : identityOf(source ?? path)} ${path}`];
}

/** The command ends by running the supervisor's last stage, which makes the checks, waits for the late mounts and starts the program. */
export function bubblewrapPlan(
  file: string,
  { zones: given, hasNetwork, mayNest }: Confinement,
): { command: string[]; checks: string[]; lateSteps: string[] } {
  const zones = new PathZones(given);
  if (process.geteuid?.() === 0) maskClosedParents(zones);
  zones.allowRead(SUPERVISOR);
  zones.pin();
  const { early, late } = splitMounts(zones);
  // Bubblewrap would create what has vanished since the zones were worked out, or fail on it.
  const mounts = early.filter(([path, zone]) => zone.access === "empty" || !isAbsent(sourceOf(zone) ?? path));
  // Last, since mounts inside a mask are made first. A write to a writable mask would vanish without a word.
  const masks = mounts.filter(([, zone]) => zone.access === "hidden" && zone.isFolder);
  const command = [
    file,
    ...mountArguments(...zones.nearest("/")),
    ...BASE_ARGUMENTS,
    ...(hasNetwork ? [] : ["--unshare-net"]),
    ...(mayNest ? [] : ["--disable-userns"]),
    ...mounts.flatMap(([path, zone]) => mountArguments(path, zone)),
    ...masks.flatMap(([path]) => ["--remount-ro", path]),
    ...["--", SUPERVISOR, "enter"],
  ];
  const checks = mounts.flatMap(([path, zone]) => mountCheckOf(zones, path, zone));
  return { command, checks, lateSteps: late.map(encodeMountStep) };
}
