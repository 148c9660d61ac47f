import { basename, delimiter, dirname, isAbsolute, join } from "node:path";
import picomatch from "picomatch";
import { tryOrUndefined } from "../../common/errors.js";
import { exists } from "../../common/impersonation.js";
import type { Environment } from "../../common/locations.js";
import type { CredentialOwner } from "../../credentials/broker.js";
import { ownVariables } from "../../credentials/own-variables.js";
import { readText } from "../../credentials/tokens/owner-files.js";
import { namesIn } from "../../sandbox/disk.js";

export type SettingsOwner = Pick<CredentialOwner, "home" | "env" | "runFolder" | "trustedProgram" | "agentCanChange">;

function matching(pattern: string): string[] {
  if (!pattern.includes("*")) return [pattern];
  const name = basename(pattern);
  return matching(dirname(pattern)).flatMap((folder) => {
    if (!name.includes("*")) return [join(folder, name)];
    const names = exists(folder) ? namesIn(folder) : [];
    const isMatch = names.length > 0 ? picomatch(name) : undefined;
    return names.flatMap((one) => (isMatch?.(one) ? [join(folder, one)] : [])).sort();
  });
}

/** The user's and the system's settings, without any that the agent can change. */
export class UserFiles {
  readonly env: Environment;

  /** `root` is where the system's files are. */
  constructor(
    readonly owner: SettingsOwner,
    private readonly root = "/",
  ) {
    this.env = ownVariables(owner);
  }

  /**
   * The existing paths that `pattern` stands for. It starts with `/`, `~`, `$VARIABLE`, or `$CONFIG` for the folders
   * that hold a user's settings. A name in it may contain `*`.
   */
  find(pattern: string): string[] {
    const [, start = "", rest = ""] = /^([^/]*)(.*)$/s.exec(pattern) ?? [];
    return this.#foldersOf(start).flatMap((folder) => this.findIn(folder, rest));
  }

  findIn(folder: string, pattern: string): string[] {
    const paths = isAbsolute(folder) ? matching(join(folder, pattern)) : [];
    return paths.filter((path) => exists(path) && !this.owner.agentCanChange(path));
  }

  /** The text of a path that `find` gave. Empty if it cannot be read. */
  read(path: string): string {
    return tryOrUndefined(() => readText(path)) ?? "";
  }

  /** Fills in `$NAME`, `${NAME}`, `${NAME:-default}` and Maven's `${env.NAME}`. An unset one stays as it is. */
  expand(value: string): string {
    return value.replace(
      /\$(?:(\w+)|\{(?:env\.)?(\w+)\??(?::?-([^${}]*))?\})/g,
      (whole, bare, braced, fallback) => this.env[bare ?? braced] || fallback || whole,
    );
  }

  #foldersOf(start: string): string[] {
    const { home } = this.owner;
    if (start === "") return [this.root];
    if (start === "~") return [home];
    if (start !== "$CONFIG") return (start.startsWith("$") && this.env[start.slice(1)]?.split(delimiter)) || [];
    const macOS = ["Library/Application Support", "Library/Preferences"].map((name) => join(home, name));
    return [...new Set([this.env.XDG_CONFIG_HOME ?? "", join(home, ".config"), ...macOS])];
  }
}
