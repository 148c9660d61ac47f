import { dirname } from "node:path/posix";
import { escapeGlob } from "../../shell/pathname-globs.js";
import { hasGap, knownRuns } from "../../shell/word.js";
import type { CommandAnalyzer } from "../analyze/command-analyzer.js";
import { applicableEntries } from "../analyze/invocation.js";
import type { RequestStep } from "../analyze/step.js";
import type { Facts } from "../facts.js";
import type { LossExtent, LossTarget } from "../loss-target.js";
import type { PathUse } from "../paths/place-classifier.js";
import { listOf } from "../rules/rule-schema.js";
import { tablesFor } from "../tables/tables.js";
import type { Match } from "../verdict.js";

const UNKNOWN_EXTENT: LossExtent = { kind: "unknown" };
const REMOTE_EXTENT: LossExtent = { kind: "unknown", isRemote: true };

/** Settings that change git's work tree, or which files it ignores. */
const REDIRECTING_SETTING = /(^|')(core\.(worktree|excludesfile)|include(if)?\.)/i;
/** Variables that change git's index or its pathspec matching. Hooks are given the default index, which is exempt. */
const REDIRECTING_VARIABLE = /^GIT_(INDEX_FILE=(?!(.*\/)?\.git\/index$)|ICASE_PATHSPECS=)/;
/** Shell options that change what a glob matches. */
const GLOB_OPTION = /^(dotglob|no_?case_?glob|glob_?dots|GLOBIGNORE(=.*)?)$/i;

function isRedirected({ program, args, variables }: RequestStep): boolean {
  const given = [...args.options.map(({ name }) => name), ...variables().map(([name]) => name)];
  return (
    tablesFor(program).repository.some(({ elsewhere }) => listOf(elsewhere).some((name) => given.includes(name))) ||
    args.options.some(({ value }) => REDIRECTING_SETTING.test(value?.text ?? "")) ||
    variables().some(
      ([name, value]) =>
        REDIRECTING_VARIABLE.test(`${name}=${value}`) ||
        (name.startsWith("GIT_CONFIG_") && REDIRECTING_SETTING.test(value)),
    )
  );
}

/** Whether git would read the user's configuration, and so their list of ignored files. */
function readsSettingsIn(home: string, { variables }: RequestStep): boolean {
  const given = new Map(variables());
  return (
    (given.get("HOME") ?? home) === home &&
    (given.get("XDG_CONFIG_HOME") || `${home}/.config`) === `${home}/.config` &&
    !given.has("GIT_CONFIG_GLOBAL")
  );
}

const changesGlobs = ({ words, variables }: RequestStep): boolean =>
  words.some(({ text }) => GLOB_OPTION.test(text)) || variables().some(([name]) => name === "GLOBIGNORE");

/** The path, or the directory before its first gap. */
const knownPartOf = (path: string): string => (hasGap(path) ? dirname(`${knownRuns(path)[0]}_`) : path);

/** Finds where a request's commands would destroy work, for the count that an approval request shows. */
export class LossTargetCollector {
  readonly #noted = new Map<string, { loses: LossTarget["loses"]; steps: Set<RequestStep> }>();
  readonly #matchedUses = new Set<PathUse>();
  readonly #losingSteps = new Set<RequestStep>();
  #hasExecdir: boolean | undefined;
  #ofLine: { readonly files: readonly LossTarget[]; readonly provisional: ReadonlySet<RequestStep> } | undefined;

  constructor(
    private readonly facts: Facts,
    private readonly analysis: CommandAnalyzer,
  ) {}

  /** Records that a rule with `loses` matched `step`. `key` identifies the match. */
  note(key: string, loses: LossTarget["loses"], step: RequestStep, uses: readonly PathUse[]): void {
    const noted = this.#noted.get(key) ?? { loses, steps: new Set() };
    this.#noted.set(key, noted);
    noted.steps.add(step);
    if (loses === "files") for (const use of uses) this.#matchedUses.add(use);
    else this.#losingSteps.add(step);
  }

  attach(key: string, match: Match): Match {
    const noted = this.#noted.get(key);
    if (!noted) return match;
    this.#ofLine ??= this.#readLine();
    const { files, provisional } = this.#ofLine;
    const { loses, steps } = noted;
    if (loses === "files") return { ...match, targets: files.length > 0 ? files : [{ loses, ...UNKNOWN_EXTENT }] };
    const repositories = [...steps].flatMap((step) =>
      step.cwds.map((cwd) => ({
        loses,
        ...this.#repositoryOf(step, cwd),
        isUpperBound: step.cwds.length > 1 || (loses === "untracked" && !readsSettingsIn(this.facts.home, step)),
        isProvisional: provisional.has(step),
      })),
    );
    // Otherwise `git reset --hard; rm notes.md` would be shown to lose nothing.
    const hasFilesMatch = [...this.#noted.values()].some((other) => other.loses === "files");
    return { ...match, targets: hasFilesMatch ? repositories : [...repositories, ...files] };
  }

  /** Every deletion counts, even one that no rule asks about, because one approval lets the whole line run. */
  #readLine(): { files: LossTarget[]; provisional: Set<RequestStep> } {
    const { steps, places, diagnostics } = this.analysis;
    const files = new Map<unknown, LossTarget>();
    const provisional = new Set<RequestStep>();
    let isProvisional = false;
    const hasGlobOptions = steps.some(changesGlobs);
    /** The files that the line has written so far, and their parent directories. */
    const written = new Set<string>();
    for (const [at, step] of steps.entries()) {
      if (isProvisional || step.cwds.some((cwd) => written.has(cwd))) provisional.add(step);
      const entries = applicableEntries(tablesFor(step.program).paths, step.args).map(({ entry }) => entry);
      const isUpperBound = step.cwds.length > 1 || !!step.scope.tentative || entries.some(({ partly }) => partly);
      // `find -delete` removes a directory only if it is empty.
      const isShallow = entries.some(({ searches }) => searches);
      for (const use of step.paths) {
        // With glob options set, rely on the pattern, which is also among the paths and covers dot files and either
        // case.
        const listing = hasGlobOptions && use.listing?.kind === "glob" ? undefined : use.listing;
        const isThrowaway = (): boolean => !use.unknown && /^(scratch|disposable)$/.test(places.zoneOf(use));
        if (!this.#matchedUses.has(use) && (use.access !== "delete" || isThrowaway())) continue;
        const isPlaced = listing?.kind === "find" || use.from === undefined || !this.#runsWhereFound(step);
        const extent = isPlaced ? this.#extentOf({ ...use, listing }, use.deep && !isShallow) : UNKNOWN_EXTENT;
        const isWidened = listing?.kind === "glob" && !listing.isExact;
        const target: LossTarget = {
          loses: "files",
          ...extent,
          isUpperBound: isUpperBound || isWidened,
          isProvisional: isProvisional || written.has(knownPartOf(use.path)),
        };
        files.set(extent.kind === "path" ? use : JSON.stringify(target), target);
      }
      isProvisional ||= !this.#isPassive(step, steps[at + 1]);
      if (this.#losingSteps.has(step)) continue;
      for (const { path, access } of step.paths) {
        if (access === "write") for (let above = path; !written.has(above); above = dirname(above)) written.add(above);
      }
    }
    if (diagnostics.length > 0) files.set(undefined, { loses: "files", ...UNKNOWN_EXTENT });
    return { files: [...files.values()], provisional };
  }

  #isPassive(step: RequestStep, next: RequestStep | undefined): boolean {
    const { kind, program, args, scope, paths } = step;
    const isWrapper = next !== undefined && next.scope.via.length > scope.via.length;
    const onlyDeletes = paths.length > 0 && paths.every(({ access }) => access === "delete");
    if (kind !== "command" || program === "" || scope.host !== undefined || isWrapper || onlyDeletes) return true;
    // A step that destroys uncommitted work writes only what comes from a commit.
    return this.#losingSteps.has(step) || applicableEntries(tablesFor(program).passive, args).length > 0;
  }

  /** `find -execdir` starts its command in the directory of each match. */
  #runsWhereFound({ scope }: RequestStep): boolean {
    this.#hasExecdir ??= this.analysis.steps.some(({ args }) =>
      args.words.some(({ text }) => /^-(exec|ok)dir$/.test(text)),
    );
    return this.#hasExecdir && scope.via.length > 0;
  }

  #extentOf({ path, from = "/", listing, unknown, remote }: PathUse, deep: boolean): LossExtent {
    if (unknown || remote) return remote ? REMOTE_EXTENT : UNKNOWN_EXTENT;
    const hostPath = this.#onHost(path);
    if (listing && !hasGap(from)) {
      const cwd = this.#onHost(from);
      if (listing.kind === "find")
        return { kind: "find", cwd, args: listing.args, action: listing.action, pattern: hostPath, deep };
      const { glob } = listing;
      // Whether `**` recurses depends on the shell's options.
      if (!hasGap(glob) && !glob.includes("**"))
        return { kind: "glob", glob: glob.startsWith("/") ? glob : `${escapeGlob(cwd)}/${glob}`, deep };
    }
    return hasGap(path) ? { kind: "pattern", pattern: hostPath, deep } : { kind: "path", path: hostPath, deep };
  }

  #repositoryOf(step: RequestStep, cwd: string): LossExtent {
    if (step.scope.host !== undefined) return REMOTE_EXTENT;
    if (hasGap(cwd) || isRedirected(step) || this.#runsWhereFound(step)) return UNKNOWN_EXTENT;
    const args = step.program === "git" ? step.args.words.map(({ text }) => text) : undefined;
    const { home } = this.facts;
    return { kind: "repository", cwd: this.#onHost(cwd), home: readsSettingsIn(home, step) ? home : undefined, args };
  }

  #onHost(path: string): string {
    return this.facts.files.onHost?.(path) ?? path;
  }
}
