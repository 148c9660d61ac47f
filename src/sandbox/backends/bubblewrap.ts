import { closeSync, constants, fstatSync, openSync, readlinkSync } from "node:fs";
import { dirname } from "node:path";
import { GateError, tryOrUndefined } from "../../common/errors.js";
import { O_PATH } from "../../common/fs/regular-files.js";
import { printable } from "../../common/text/printable.js";
import type { Confinement } from "../confinement.js";
import { isAbsent, statsOf } from "../disk.js";
import { SUPERVISOR } from "../supervisor/binary.js";
import { type PathZone, PathZones, sourceOf } from "../zones.js";
import { mirrorSteps } from "./mirrors.js";
import { encodeMountStep, splitMounts } from "./split-mounts.js";

const BASE_ARGUMENTS = [
  ...["--dev", "/dev", "--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys"],
  // As root, bubblewrap would keep the capabilities that can unmount a mask.
  ...["--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--chdir", "/"],
];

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

/** Root has no capabilities in the sandbox, so a directory's mode applies to it. */
function isClosedToRoot(directory: string): boolean {
  const stats = statsOf(directory);
  if (!stats || stats.uid === 0) return false;
  return (stats.mode & (process.getgroups?.().includes(stats.gid) ? constants.S_IXGRP : constants.S_IXOTH)) === 0;
}

/** Bubblewrap cannot mount inside a directory that it cannot enter, so that whole directory is masked instead. */
function maskClosedParents(zones: PathZones): void {
  for (const path of zones.pathsWith("hidden")) {
    for (let directory = dirname(path); directory !== "/"; directory = dirname(directory)) {
      if (zones.isVisible(directory) && isClosedToRoot(directory)) zones.hide(directory, true);
    }
  }
}

/** The device and inode of `path`. Throws if it is missing or goes through a symlink. */
function inodeOf(path: string): string {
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

/** An item for native/verify-mounts.c, if a program in another terminal could swap the mount point or its source. */
function mountCheckOf(zones: PathZones, path: string, zone: PathZone): string[] {
  const source = sourceOf(zone);
  if (!source && !["write", "scratch"].includes(zones.accessAt(dirname(path)))) return [];
  return [`${["hidden", "empty"].includes(zone.access) ? "0 0" : inodeOf(source ?? path)} ${path}`];
}

/** The command runs `supervisor enter`, which verifies the mounts, waits for the late ones and starts the program. */
export function bubblewrapPlan(
  file: string,
  { zones: given, hasNetwork, mayNest }: Confinement,
): { command: string[]; checks: string[]; lateSteps: string[] } {
  const zones = new PathZones(given);
  if (process.geteuid?.() === 0) maskClosedParents(zones);
  zones.allowRead(SUPERVISOR);
  zones.pin();
  const { early, late } = splitMounts(zones);
  // Bubblewrap would recreate, or fail on, a path that has vanished since the zones were computed.
  const mounts = early.filter(([path, zone]) => zone.access === "empty" || !isAbsent(sourceOf(zone) ?? path));
  // Made read-only last, after the mounts inside them. A write to a writable mask would be silently lost.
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
  return { command, checks, lateSteps: [...mirrorSteps(zones, mounts), ...late.map(encodeMountStep)] };
}
