// policies/autorun.toml, compiled.
import picomatch from "picomatch";
import { type AutorunTable, autorunTable } from "../../policy/tables/autorun-table.js";
import { alternativesOf } from "../../shell/word-glob.js";

/** Who reads a file, and which of its settings matter. With neither `runs` nor `harmless`, every byte does. */
export interface Role {
  readonly id: string;
  readonly by: string;
  /** The folder that its reader was started in. Git's roles have none. */
  readonly project?: string;
  readonly format?: "json" | "toml" | "text" | "git";
  readonly runs?: RegExp;
  readonly harmless?: RegExp;
  readonly routine?: RegExp;
  readonly restricts?: RegExp;
}

/** One test for each name in a path. `**` is any number of folders or, at the end, any file below. */
export type Pattern = readonly (RegExp | "**")[];

export interface Catalog {
  readonly files: readonly { readonly role: Role; readonly pattern: Pattern }[];
  readonly gitConfig: Role;
  readonly gitHook: Role;
  /** A `.git` file, `commondir`, or the `HEAD` that makes a folder a bare repository. */
  readonly gitPointer: Role;
  readonly hookName: RegExp;
  /** The names that make their folder worth a look. */
  readonly marker: RegExp;
  /** The first names of the listed paths, as globs. */
  readonly topNames: readonly string[];
}

// macOS ignores case in file names.
const NAME_FLAGS = process.platform === "darwin" ? "si" : "s";

const nameTest = (globs: readonly string[]): RegExp =>
  new RegExp(globs.map((glob) => picomatch.makeRe(glob, { dot: true }).source).join("|"), NAME_FLAGS);

const anyOf = (patterns: readonly string[] | undefined): RegExp | undefined =>
  patterns && new RegExp(patterns.join("|"), "is");

type Entry = Omit<AutorunTable["file"][number], "paths" | "doc" | "format"> & Pick<Role, "format">;

const roleOf = (id: string, { by, format, runs, harmless, routine, restricts }: Entry): Role => ({
  id,
  by,
  format,
  runs: anyOf(runs),
  harmless: anyOf(harmless),
  routine: anyOf(routine),
  restricts: anyOf(restricts),
});

function compile({ git, file }: AutorunTable): Catalog {
  const files = file.flatMap((entry) => {
    const role = roleOf(entry.paths.join(), entry);
    return entry.paths.flatMap(alternativesOf).map((path) => ({ role, names: path.split("/") }));
  });
  const topNames = [...new Set(files.map(({ names: [first = ""] }) => first))];
  return {
    topNames,
    files: files.map(({ role, names }) => ({
      role,
      pattern: names.map((name) => (name === "**" ? name : nameTest([name]))),
    })),
    gitConfig: roleOf("git config", { ...git, by: "git", format: "git" }),
    gitHook: { id: "git hook", by: "git" },
    gitPointer: { id: "git directory", by: "git" },
    hookName: nameTest(git.hooks.flatMap(alternativesOf)),
    marker: nameTest([".git", "HEAD", ...topNames]),
  };
}

let compiled: Catalog | undefined;

export function catalog(): Catalog {
  compiled ??= compile(autorunTable());
  return compiled;
}
