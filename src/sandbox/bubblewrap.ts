import { SUPERVISOR } from "./binary.js";
import type { Confinement } from "./confinement.js";
import { type Zone, Zones } from "./zones.js";

const BASE = [
  ...["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys"],
  // As root, bubblewrap would keep the capabilities with which a mask can be unmounted.
  ...["--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--chdir", "/"],
];

function mountOf(path: string, zone: Zone): string[] {
  switch (zone.access) {
    case "read":
      return ["--ro-bind", zone.source ?? path, path];
    case "write":
      return [path.startsWith("/dev/") ? "--dev-bind" : "--bind", path, path];
    case "scratch":
      return ["--bind", zone.source, path];
    case "empty":
      return ["--tmpfs", path];
    case "hidden":
      // No device opens on such a mount, so a hidden file gives "Permission denied" and never looks empty.
      return zone.isFolder ? ["--tmpfs", path] : ["--ro-bind", "/dev/null", path];
  }
}

/** Ends by running the supervisor's last stage, which starts the program with its own variables. */
export function bubblewrapCommand(file: string, { zones: given, hasNetwork, mayNest }: Confinement): string[] {
  const zones = new Zones(given);
  zones.show(SUPERVISOR);
  zones.pin();
  const mounts = zones.all().slice(1);
  // Last, since mounts inside a mask are made first. A write to a writable mask would vanish without a word.
  const masks = mounts.filter(([, zone]) => zone.access === "hidden" && zone.isFolder);
  return [
    file,
    ...BASE,
    ...(hasNetwork ? [] : ["--unshare-net"]),
    ...(mayNest ? [] : ["--disable-userns"]),
    ...mounts.flatMap(([path, zone]) => mountOf(path, zone)),
    ...masks.flatMap(([path]) => ["--remount-ro", path]),
    ...["--", SUPERVISOR, "enter"],
  ];
}
