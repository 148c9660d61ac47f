import { join } from "node:path";
import { isWithin } from "../../policy/paths/path-glob.js";
import { PACKAGE_MANAGER_FILES } from "../../redact/package-manager-secrets.js";
import { realPathOf } from "../disk.js";
import type { PathZones } from "../zones.js";
import { SecretFiles } from "./secret-files.js";
import { sharedByKey, TreeWatcher } from "./tree-watcher.js";

function otherProjectsOf({ patterns }: PathZones): SecretFiles | undefined {
  const { home, own: [workspace] = [] } = patterns.stored.otherProjects ?? {};
  return home && workspace ? SecretFiles.inHome(home, workspace) : undefined;
}

/** The real paths of the secret files in other projects under home, of which the sandbox could read any. */
export function otherProjectsFiles(zones: PathZones): string[] {
  const { otherProjects } = zones.patterns.stored;
  if (!otherProjects) return [];
  const { home, own } = otherProjects;
  const writable = zones.pathsWith("write");
  // Tools such as direnv and dotenv also read the files in the directories above a project.
  const isOwn = (path: string): boolean => {
    const directory = join(path, "..");
    const isAbove = directory !== home && own.some((project) => isWithin(project, directory));
    return isAbove || [...own, ...writable].some((project) => isWithin(path, project));
  };
  return (otherProjectsOf(zones)?.paths ?? [])
    .filter((path) => !isOwn(path) && !PACKAGE_MANAGER_FILES.some((name) => path === join(home, name)))
    .flatMap((path) => realPathOf(path) ?? [])
    .filter((real) => isWithin(real, home) && !isOwn(real) && zones.nearest(real)[0] !== real && zones.isVisible(real));
}

/** The paths that the patterns match now. Sandboxes with the same patterns and roots share one. */
class PatternWatcher {
  revision = 0;
  readonly tree: TreeWatcher;

  constructor(zones: PathZones) {
    const { patterns } = zones;
    const roots = [...zones.pathsWith("read"), ...zones.pathsWith("write")];
    const hasVisible = (path: string): boolean => zones.isVisible(path) || roots.some((root) => isWithin(root, path));
    this.tree = new TreeWatcher({
      root: "/",
      enters: (directory) => patterns.leadThrough(directory) && hasVisible(directory),
      wants: (path) => patterns.hide(path),
      onFound: () => this.revision++,
    });
  }
}

const shared = sharedByKey<PatternWatcher>();

/** Notices the hidden paths that appear where no mirror keeps them out: in writable directories, and under `**`. */
export class LateMatches {
  readonly #patterns: PatternWatcher;
  readonly #projects: SecretFiles | undefined;
  #revision = -1;

  constructor(private readonly zones: PathZones) {
    const { stored } = zones.patterns;
    const layout = zones.all().filter(([, zone]) => zone.access !== "hidden" || zone.isFolder);
    const key = JSON.stringify([stored, layout.map(([path, { access }]) => [path, access])]);
    this.#patterns = shared(key, () => new PatternWatcher(zones));
    this.#projects = otherProjectsOf(zones);
  }

  /** Whether a path has appeared or been replaced since the last call. */
  update(): boolean {
    this.#patterns.tree.update();
    this.#projects?.update();
    const revision = this.#patterns.revision + (this.#projects?.revision ?? 0);
    const hasChanged = revision !== this.#revision;
    this.#revision = revision;
    return hasChanged;
  }

  /** The real paths to hide that have no zone. */
  paths(): string[] {
    const { zones } = this;
    const writable = zones.pathsWith("write");
    const matches = [...this.#patterns.tree.found].flatMap((path) => {
      const real = zones.isHiddenByPattern(path) ? realPathOf(path) : undefined;
      if (!real || real === path) return real ?? [];
      // An agent may have made a symlink in a writable directory, to hide anything from the other terminals.
      const isUsers = zones.accessAt(path) !== "write" && !writable.some((root) => isWithin(root, real));
      return isUsers && zones.isVisible(real) && !isWithin(real, "/usr") ? real : [];
    });
    return [...matches, ...otherProjectsFiles(zones)];
  }
}
