import { delimiter, join } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { nodesOf, syntaxOf } from "../../shell/syntax.js";
import { isUsable } from "../../terminal/backends/find-program.js";

/** Some systems also have programs by these names. */
const MAY_CHANGE_DIRECTORY = new Set("cd chdir pushd popd source . eval command builtin".split(" "));
const NEVER_CHANGE_DIRECTORY = new Set(
  "exit logout exec kill wait read echo printf true false : test [ pwd set export unset umask ulimit alias".split(" "),
);

/** Longer text is not parsed, and is assumed to change the directory. */
const MAX_CHARS = 16_384;
const MAX_CACHED_PROGRAMS = 500;

/** Detects commands that may change a shell's directory. A name that is not on PATH may be a function or alias that does. */
export class CdDetector {
  readonly #programs = new Set<string>();
  readonly #pathDirectories: readonly string[];

  constructor(path = "") {
    this.#pathDirectories = path.split(delimiter).filter((directory) => directory.startsWith("/"));
  }

  mayChangeDirectory(text: string): boolean {
    const syntax = text.length > MAX_CHARS ? undefined : tryOrUndefined(() => syntaxOf(text));
    if (!syntax || syntax.error) return true;
    return nodesOf(syntax.script).some(
      (node) => node.type === "Command" && node.name && !this.#keepsDirectory(node.name.value),
    );
  }

  #keepsDirectory(name: string): boolean {
    if (MAY_CHANGE_DIRECTORY.has(name)) return false;
    if (NEVER_CHANGE_DIRECTORY.has(name) || name.includes("/") || this.#programs.has(name)) return true;
    const isProgram = this.#pathDirectories.some((directory) => isUsable(join(directory, name), "isFile"));
    if (isProgram && this.#programs.size < MAX_CACHED_PROGRAMS) this.#programs.add(name);
    return isProgram;
  }
}
