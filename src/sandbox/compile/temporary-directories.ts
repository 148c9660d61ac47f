// The compile steps that replace or share the host's /tmp and /run.
import { cpSync } from "node:fs";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { isDirectory, namesIn, realPathOf, resolveSymlinks } from "../disk.js";
import { SCRATCH_ROOTS, scratchFor } from "../scratch-roots.js";
import type { ConfinementDraft } from "./confinement-draft.js";

/** Programs and settings that some systems keep under /run. */
const NEEDED_FROM_RUN = ["/etc/resolv.conf", "/run/current-system", "/run/opengl-driver"];

const SSH_SETTINGS = "/etc/ssh/ssh_config.d";

/** In a user namespace root's files appear to be nobody's, and ssh refuses to include such a file. */
function copySshSettings({ zones, context }: ConfinementDraft): void {
  if (process.geteuid?.() === 0 || namesIn(SSH_SETTINGS).length === 0) return;
  const source = join(context.scratch, "ssh-settings");
  tryOrUndefined(() => cpSync(SSH_SETTINGS, source, { recursive: true, dereference: true }));
  if (isDirectory(source)) zones.set(SSH_SETTINGS, { access: "read", source });
}

function showWhatProgramsNeed({ zones, context, home }: ConfinementDraft): void {
  const programs = (context.env.PATH ?? "").split(delimiter).filter((path) => path.startsWith("/"));
  // A toolchain that was unpacked in /tmp has its libraries beside its `bin`.
  const isInScratch = (path: string): boolean => zones.accessAt(path) === "scratch" && zones.nearest(path)[0] !== path;
  const prefixes = programs.filter((path) => basename(path) === "bin").map(dirname);
  programs.unshift(...prefixes.filter(isInScratch));
  for (const path of [home, ...NEEDED_FROM_RUN, ...programs.map((path) => resolve(path))]) {
    const source = realPathOf(path);
    if (!source || (!zones.isVisible(source) && zones.nearest(source)[0] === source)) continue;
    zones.allowRead(source);
    // A symlink in a concealed directory is invisible too, so its target is mounted at its path.
    if (!zones.isVisible(path)) zones.set(path, { access: "read", source });
  }
}

export function replaceScratch(draft: ConfinementDraft): void {
  const { zones, context, home, workspace } = draft;
  for (const root of SCRATCH_ROOTS.filter(isDirectory)) {
    zones.set(root, { access: "scratch", source: scratchFor(root, context.scratch) });
    // If home or the workspace is in there, its siblings stay visible and read-only, as they would anywhere else.
    for (const path of [home, workspace].filter((path) => isWithin(dirname(path), root))) {
      zones.allowRead(join(root, path.slice(root.length).split("/")[1] ?? ""));
    }
  }
  copySshSettings(draft);
  if (isDirectory("/run")) zones.set("/run", { access: "empty" });
  showWhatProgramsNeed(draft);
  if (context.env.XDG_RUNTIME_DIR?.startsWith("/run/"))
    zones.set(resolve(context.env.XDG_RUNTIME_DIR), { access: "empty" });
}

/** Landlock protects nothing in a writable /tmp, so one that contains home or ptygate's files stays read-only. */
export function shareScratch({ zones, context, home }: ConfinementDraft): void {
  const protectedPaths = [home, ...context.ownDirectories.map((path) => resolveSymlinks(path).real)];
  const canBeWritable = (root: string): boolean => !protectedPaths.some((path) => isWithin(path, root));
  for (const root of SCRATCH_ROOTS.filter(isDirectory).filter(canBeWritable)) zones.allowWrite(root);
  zones.allowWrite(scratchFor("/tmp", context.scratch));
}
