import { join } from "node:path/posix";
import { Budget } from "../../shell/budget.js";
import { LIMITS } from "../../shell/limits.js";
import { escapeGlob, Globber } from "../../shell/pathname-globs.js";
import { alternativesOf } from "../../shell/word-glob.js";
import type { Facts } from "../facts.js";
import { PathGlob } from "../paths/path-glob.js";
import { SimulatedDisk } from "../paths/simulated-disk.js";
import type { Remote } from "../request.js";
import { coversHost } from "../ssh-host-pattern.js";

/** Whether `glob` matches the real path `device`, or a symlink to it. */
export function coversDevice(glob: string, device: string, { files, home }: Facts): boolean {
  if (new PathGlob(glob, { home, workspace: "/" }, false).test(device)) return true;
  const disk = new SimulatedDisk(files);
  const budget = new Budget(LIMITS, 0, { isExact: true, summarizesNumbers: false });
  const globber = new Globber((directory) => files.names(disk.resolve(directory) ?? directory), budget);
  return alternativesOf(glob.startsWith("~/") ? join(escapeGlob(home), glob.slice(2)) : glob).some((one) =>
    globber.matches(one, []).paths.some((path) => disk.resolve(path) === device),
  );
}

export function isListed(remote: Remote, facts: Facts): boolean {
  const { ssh, serial } = facts.policy.settings;
  return remote.kind === "ssh"
    ? ssh.hosts.some((entry) => coversHost(entry, remote))
    : serial.devices.some((entry) => coversDevice(entry, remote.device, facts));
}
