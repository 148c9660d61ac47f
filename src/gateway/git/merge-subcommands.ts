// The files that git changes when it merges, replays commits or applies patches.
import { join, relative, resolve } from "node:path";
import { sha256 } from "../../common/digests.js";
import { namesIn } from "../../sandbox/disk.js";
import { type GitRun, MESSAGE_OPTIONS, pathspecsOf, type Subcommand } from "./git-run.js";
import { namesInPatch } from "./patches.js";
import { type Files, intersection, union } from "./protected-files.js";

const STRATEGY = ["-X", "--strategy-option", "--strategy"];
const PATCH = ["-p", "-C", "--directory", "--exclude", "--include", "--whitespace", "--patch-format"];
const FORCES_REBASE = "-i --interactive -f --force-rebase --no-ff -x --exec --autosquash --signoff".split(" ");

async function autostashed(run: GitRun, setting: string): Promise<Files> {
  const { args, repository } = run;
  const stashes = args.has("--autostash") || (!args.has("--no-autostash") && (await repository.isEnabled(setting)));
  return stashes ? run.files.uncommitted() : [];
}

/** When a merge or rebase ends, git applies what it stashed at the start. */
async function autostashReapplied(run: GitRun, ...stateFiles: string[]): Promise<Files> {
  const saved = stateFiles.map((name) => run.repository.state(name)).find(Boolean);
  return saved ? run.files.inStash(saved) : [];
}

async function merge(run: GitRun): Promise<Files> {
  const { args, files, repository } = run;
  if (args.has("--quit")) return [];
  if (args.has("--abort", "--continue"))
    return union(args.has("--abort") ? files.stagedAgainst("HEAD") : [], autostashReapplied(run, "MERGE_AUTOSTASH"));
  const head = await repository.resolve("HEAD");
  const merged = async (name: string): Promise<Files> => {
    const other = await repository.resolve(name);
    if (!head || !other) return [];
    const base = await repository.mergeBase(head, other);
    if (base === other) return [];
    const differing = await files.between(head, other);
    const isFastForward = base === head && !args.has("--no-ff");
    // A true merge first stashes the work tree, to restore it on failure.
    const incoming = base ? intersection(differing, await files.between(base, other)) : differing;
    return union(incoming, isFastForward ? [] : files.hidden());
  };
  const names = args.operands.length > 0 ? args.operands : ["@{upstream}"];
  return union(...names.map(merged), autostashed(run, "merge.autoStash"));
}

function remainingCommits({ files, repository }: GitRun, todo: string): Promise<Files> {
  const lines = repository.state(todo).matchAll(/^[a-z]+ (?:-[cC] )?([0-9a-f]{4,})\b/gm);
  return files.changedBy(Array.from(lines, ([, commit = ""]) => commit));
}

async function patched(run: GitRun, sources: Files, directory: string): Promise<Files> {
  const { args, cwd, files, repository } = run;
  const touched: string[] = [];
  for (const source of sources.length > 0 ? sources : ["-"]) {
    const patch = await run.read(source === "-" ? "/dev/stdin" : resolve(cwd, source));
    if (patch === undefined) return files.tracked();
    repository.inputs.push(sha256(patch));
    for (const name of namesInPatch(patch, Number(args.value("-p") ?? 1))) {
      const path = join(args.value("--directory") ?? "", name);
      // Only git's own format names files relative to the top of the work tree.
      touched.push(/^diff --git /m.test(patch) ? path : join(relative(repository.top, directory), path));
    }
  }
  return touched;
}

/** Continues or aborts a series of patches. */
async function resumedPatches(run: GitRun): Promise<Files> {
  const { args, files, repository } = run;
  if (args.has("--abort")) return files.stagedAgainst(await repository.resolve("ORIG_HEAD"));
  const directory = join(repository.gitDir, "rebase-apply");
  const current = Number(repository.state("rebase-apply/next"));
  const rest = namesIn(directory).filter((name) => /^\d+$/.test(name) && Number(name) > current);
  const patches = rest.map((name) => join(directory, name));
  return union(
    args.has("--skip") ? files.stagedAgainst("HEAD") : [],
    patches.length > 0 ? patched(run, patches, repository.top) : [],
  );
}

async function resumedRebase(run: GitRun): Promise<Files> {
  const { args, files, repository } = run;
  const saved = autostashReapplied(run, "rebase-merge/autostash", "rebase-apply/autostash");
  if (args.has("--abort")) {
    const original = repository.state("rebase-merge/orig-head") || repository.state("rebase-apply/orig-head");
    return union(saved, original ? files.resetTo(await repository.resolve(original)) : []);
  }
  const skipped = args.has("--skip") ? files.resetTo("HEAD") : files.hidden();
  return union(saved, skipped, remainingCommits(run, "rebase-merge/git-rebase-todo"), resumedPatches(run));
}

async function rebase(run: GitRun): Promise<Files> {
  const { args, files, repository } = run;
  if (args.has("--quit", "--edit-todo", "--show-current-patch")) return [];
  if (args.has("--continue", "--skip", "--abort")) return resumedRebase(run);
  const isFromRoot = args.has("--root");
  const [upstreamName = "@{upstream}", branchName = "HEAD"] = isFromRoot ? ["HEAD", ...args.operands] : args.operands;
  const [upstream, branch] = [await repository.resolve(upstreamName), await repository.resolve(branchName)];
  if (!upstream || !branch) return [];
  const base = await repository.mergeBase(upstream, branch);
  const onto = (await repository.resolve(args.value("--onto"))) ?? (args.has("--keep-base") ? base : upstream);
  const isUpToDate = onto === base && !args.has(...FORCES_REBASE) && !isFromRoot;
  const commits = isFromRoot
    ? files.changedBy([branch], "--do-walk")
    : files.changedBy([`${upstream}..${branch}`], "--no-merges");
  return union(
    files.hidden(),
    autostashed(run, "rebase.autoStash"),
    files.between("HEAD", isUpToDate ? branch : onto),
    commits.then((changed) => (isUpToDate ? [] : changed)),
  );
}

async function pick(run: GitRun): Promise<Files> {
  const { args, files, repository } = run;
  if (args.has("--abort"))
    return files.stagedAgainst(await repository.resolve(repository.state("sequencer/head") || "HEAD"));
  if (!args.has("--continue", "--skip"))
    return files.changedBy(args.operands.map((one) => (one === "-" ? "@{-1}" : one)));
  return union(args.has("--skip") ? files.stagedAgainst("HEAD") : [], remainingCommits(run, "sequencer/todo"));
}

async function am(run: GitRun): Promise<Files> {
  const { args, repository } = run;
  if (args.has("--quit", "--show-current-patch")) return [];
  const isResumed = args.has("--abort", "--skip", "--continue", "-r", "--resolved", "--allow-empty");
  return isResumed ? resumedPatches(run) : patched(run, pathspecsOf(run) ?? [], repository.top);
}

async function apply(run: GitRun): Promise<Files> {
  const { args } = run;
  const onlyChecks = args.has("--check", "--stat", "--numstat", "--summary") && !args.has("--apply");
  return onlyChecks || args.has("--cached") ? [] : patched(run, pathspecsOf(run) ?? [], run.cwd);
}

/** With `--rebase`, pull refuses a work tree that looks changed. */
async function pull({ args, files, repository }: GitRun): Promise<Files> {
  const rebases =
    args.has("-r", "--rebase") || (!args.has("--no-rebase") && (await repository.isEnabled("pull.rebase")));
  return rebases ? files.hidden() : [];
}

const PICK: Subcommand = { values: [...STRATEGY, "-m", "--mainline", "--cleanup"], predict: pick };

export const MERGE_SUBCOMMANDS: Record<string, Subcommand> = {
  am: { values: PATCH, predict: am },
  apply: { values: PATCH, predict: apply },
  "cherry-pick": PICK,
  merge: { values: [...STRATEGY, ...MESSAGE_OPTIONS, "-s", "--into-name"], predict: merge },
  pull: { onlyReads: true, predict: pull },
  rebase: { values: [...STRATEGY, "-s", "--onto", "-x", "--exec", "-C", "--empty"], predict: rebase },
  revert: PICK,
};
