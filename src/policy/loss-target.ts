import type { Span } from "../shell/word.js";

/** A place where a command would destroy work. Paths are absolute host paths, not paths inside a sandbox. */
export type LossTarget = {
  readonly loses: "files" | "changes" | "untracked";
  /** The command may destroy less than this. */
  readonly isUpperBound?: boolean;
  /** An earlier command of the line may change what is there. */
  readonly isProvisional?: boolean;
} & LossExtent;

/** With `deep`, a directory is deleted with its contents. Without it, directories are left alone. */
export type LossExtent =
  | { readonly kind: "path"; readonly path: string; readonly deep: boolean }
  /** A path with gaps, each of which may be any text. */
  | { readonly kind: "pattern"; readonly pattern: string; readonly deep: boolean }
  | { readonly kind: "glob"; readonly glob: string; readonly deep: boolean }
  /** `pattern` covers at least what the search finds, in case it cannot be repeated safely. */
  | {
      readonly kind: "find";
      readonly cwd: string;
      readonly args: readonly string[];
      readonly action: Span;
      readonly pattern: string;
      readonly deep: boolean;
    }
  /** `args` are git's, and absent for another program. `home` is absent if git would not read the configuration there. */
  | { readonly kind: "repository"; readonly cwd: string; readonly home?: string; readonly args?: readonly string[] }
  /** On another host, or not known until the command runs. */
  | { readonly kind: "unknown"; readonly isRemote?: boolean };
