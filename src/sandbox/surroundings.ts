// What a sandbox has in place of the machine's /tmp and /run.
import { cpSync } from "node:fs";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { ifVisible } from "../common/processes.js";
import { isWithin } from "../policy/judging/path-glob.js";
import { isFolder, namesIn, realPathOf, routeOf } from "./disk.js";
import type { Draft } from "./draft.js";
import { SCRATCH_ROOTS, scratchFor } from "./scratch.js";

/** Programs and settings that some systems keep under /run. */
const NEEDED_FROM_RUN = ["/etc/resolv.conf", "/run/current-system", "/run/opengl-driver"];

const SSH_SETTINGS = "/etc/ssh/ssh_config.d";

/** Inside, root's files seem to be nobody's, and ssh refuses to start if it includes such a file. */
function copySshSettings({ zones, site }: Draft): void {
  if (process.geteuid?.() === 0 || namesIn(SSH_SETTINGS).length === 0) return;
  const source = join(site.scratch, "ssh-settings");
  ifVisible(() => cpSync(SSH_SETTINGS, source, { recursive: true, dereference: true }));
  if (isFolder(source)) zones.set(SSH_SETTINGS, { access: "read", source });
}

function showWhatProgramsNeed({ zones, site, home }: Draft): void {
  const programs = (site.env.PATH ?? "").split(delimiter).filter((path) => path.startsWith("/"));
  // A toolchain that was unpacked in scratch keeps its libraries beside its programs.
  const isInScratch = (path: string): boolean => zones.accessAt(path) === "scratch" && zones.over(path)[0] !== path;
  programs.unshift(
    ...programs
      .filter((path) => basename(path) === "bin")
      .map(dirname)
      .filter(isInScratch),
  );
  for (const path of [home, ...NEEDED_FROM_RUN, ...programs.map((path) => resolve(path))]) {
    const source = realPathOf(path);
    if (!source || (!zones.shows(source) && zones.over(source)[0] === source)) continue;
    zones.show(source);
    // A link that lies in a concealed place is gone too, so its target is mounted under its name.
    if (!zones.shows(path)) zones.set(path, { access: "read", source });
  }
}

export function replaceScratch(draft: Draft): void {
  const { zones, site, home, workspace } = draft;
  for (const root of SCRATCH_ROOTS.filter(isFolder)) {
    zones.set(root, { access: "scratch", source: scratchFor(root, site.scratch) });
    // What stands beside a home or workspace in there is outside, as it would be anywhere else.
    for (const path of [home, workspace].filter((path) => isWithin(dirname(path), root))) {
      zones.show(join(root, path.slice(root.length).split("/")[1] ?? ""));
    }
  }
  copySshSettings(draft);
  if (isFolder("/run")) zones.set("/run", { access: "empty" });
  showWhatProgramsNeed(draft);
  if (site.env.XDG_RUNTIME_DIR?.startsWith("/run/")) zones.set(resolve(site.env.XDG_RUNTIME_DIR), { access: "empty" });
}

/** Landlock could hold nothing inside a writable /tmp, so one with home or ptygate's files in it stays read-only. */
export function shareScratch({ zones, site, home }: Draft): void {
  const guarded = [home, ...site.own.map((path) => routeOf(path).real)];
  const isFree = (root: string): boolean => !guarded.some((path) => isWithin(path, root));
  for (const root of SCRATCH_ROOTS.filter(isFolder).filter(isFree)) zones.open(root);
  zones.open(scratchFor("/tmp", site.scratch));
}
