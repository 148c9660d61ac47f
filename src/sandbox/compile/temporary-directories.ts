// What a sandbox has in place of the machine's /tmp and /run.
import { cpSync } from "node:fs";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { tryOrUndefined } from "../../common/process/procfs.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { isDirectory, namesIn, realPathOf, resolveSymlinks } from "../disk.js";
import { SCRATCH_ROOTS, scratchFor } from "../scratch-roots.js";
import type { ConfinementDraft } from "./confinement-draft.js";

/** Programs and settings that some systems keep under /run. */
const NEEDED_FROM_RUN = ["/etc/resolv.conf", "/run/current-system", "/run/opengl-driver"];

const SSH_SETTINGS = "/etc/ssh/ssh_config.d";

/** Inside, root's files seem to be nobody's, and ssh refuses to start if it includes such a file. */
function copySshSettings({ zones, context: site }: ConfinementDraft): void {
  if (process.geteuid?.() === 0 || namesIn(SSH_SETTINGS).length === 0) return;
  const source = join(site.scratch, "ssh-settings");
  tryOrUndefined(() => cpSync(SSH_SETTINGS, source, { recursive: true, dereference: true }));
  if (isDirectory(source)) zones.set(SSH_SETTINGS, { access: "read", source });
}

function showWhatProgramsNeed({ zones, context: site, home }: ConfinementDraft): void {
  const programs = (site.env.PATH ?? "").split(delimiter).filter((path) => path.startsWith("/"));
  // A toolchain that was unpacked in scratch keeps its libraries beside its programs.
  const isInScratch = (path: string): boolean => zones.accessAt(path) === "scratch" && zones.nearest(path)[0] !== path;
  programs.unshift(
    ...programs
      .filter((path) => basename(path) === "bin")
      .map(dirname)
      .filter(isInScratch),
  );
  for (const path of [home, ...NEEDED_FROM_RUN, ...programs.map((path) => resolve(path))]) {
    const source = realPathOf(path);
    if (!source || (!zones.isVisible(source) && zones.nearest(source)[0] === source)) continue;
    zones.allowRead(source);
    // A link that lies in a concealed place is gone too, so its target is mounted under its name.
    if (!zones.isVisible(path)) zones.set(path, { access: "read", source });
  }
}

export function replaceScratch(draft: ConfinementDraft): void {
  const { zones, context: site, home, workspace } = draft;
  for (const root of SCRATCH_ROOTS.filter(isDirectory)) {
    zones.set(root, { access: "scratch", source: scratchFor(root, site.scratch) });
    // What stands beside a home or workspace in there is outside, as it would be anywhere else.
    for (const path of [home, workspace].filter((path) => isWithin(dirname(path), root))) {
      zones.allowRead(join(root, path.slice(root.length).split("/")[1] ?? ""));
    }
  }
  copySshSettings(draft);
  if (isDirectory("/run")) zones.set("/run", { access: "empty" });
  showWhatProgramsNeed(draft);
  if (site.env.XDG_RUNTIME_DIR?.startsWith("/run/")) zones.set(resolve(site.env.XDG_RUNTIME_DIR), { access: "empty" });
}

/** Landlock could hold nothing inside a writable /tmp, so one with home or ptygate's files in it stays read-only. */
export function shareScratch({ zones, context: site, home }: ConfinementDraft): void {
  const guarded = [home, ...site.ownDirectories.map((path) => resolveSymlinks(path).real)];
  const isFree = (root: string): boolean => !guarded.some((path) => isWithin(path, root));
  for (const root of SCRATCH_ROOTS.filter(isDirectory).filter(isFree)) zones.allowWrite(root);
  zones.allowWrite(scratchFor("/tmp", site.scratch));
}
