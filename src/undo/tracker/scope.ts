import { PathGlob } from "../../policy/paths/path-glob.js";
import { gitDirectoryAround, isTransientInGit } from "../git-paths.js";
import type { TrackerSettings } from "../protocol.js";
import { pathIn } from "../working-directory.js";
import type { Repositories } from "./repositories.js";

/** What a restore writes before it renames. */
export const RESTORE_TEMPORARY = /^\.ptygate-undo-[0-9a-f]{8}$/;

const NAME_GLOB = /^\*\*\/([\w.*-]+)$/;

/** Which of the workspace's paths are tracked. It is asked about a directory before anything in it. */
export class Scope {
  /** Nearly every disposable glob is `**` and a name, and one expression tests those many times faster. */
  readonly #disposableName: RegExp;
  readonly #disposable: readonly PathGlob[];
  readonly #caches: readonly PathGlob[];
  readonly #own: ReadonlySet<string>;
  #last = { directory: "", isInGit: false };

  constructor(
    private readonly settings: TrackerSettings,
    private readonly repositories: Repositories,
  ) {
    const compile = (glob: string): PathGlob => new PathGlob(glob, settings, false);
    const names = settings.disposable.flatMap((glob) => NAME_GLOB.exec(glob)?.[1] ?? []);
    const patterns = names.map((name) => name.replaceAll(".", "\\.").replace(/\*+/g, ".*"));
    this.#disposableName = new RegExp(`^(?:${patterns.join("|")})$`, "s");
    this.#disposable = settings.disposable.filter((glob) => !NAME_GLOB.test(glob)).map(compile);
    this.#caches = settings.caches.map(compile);
    this.#own = new Set(settings.own);
  }

  /** `disposable`: it is left out only while git tracks nothing in it. */
  exclusionOf(directory: string, name: string, isDirectory: boolean): "disposable" | "always" | undefined {
    if (RESTORE_TEMPORARY.test(name)) return "always";
    // A branch may be named `build`.
    if (this.#isInGit(directory)) return isTransientInGit(directory, name) ? "always" : undefined;
    const path = pathIn(directory, name);
    if (isDirectory && (this.#own.has(path) || this.#caches.some((glob) => glob.test(path)))) return "always";
    // `build` and `tmp` mean folders. A file with such a name is often a script or a note.
    const mayBeNamed = isDirectory || name.includes(".");
    const isNamed = (mayBeNamed && this.#disposableName.test(name)) || this.#disposable.some((glob) => glob.test(path));
    return isNamed && !this.repositories.of(directory)?.tracks(path, isDirectory) ? "disposable" : undefined;
  }

  #isInGit(directory: string): boolean {
    if (this.#last.directory !== directory)
      this.#last = { directory, isInGit: !!gitDirectoryAround(directory, this.settings.workspace) };
    return this.#last.isInGit;
  }
}
