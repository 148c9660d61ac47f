// Which protected files a git command would write, remove or record wrongly, worked out before it starts.
// `pull`, `bisect` and `submodule` start git again for that part of their work, and that run is judged by itself.
import { join, relative, resolve } from "node:path";
import { sha256 } from "../../common/digests.js";
import { type GitArguments, type GitCommand, parseGitArguments } from "../../policy/git-command.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { namesIn } from "../../sandbox/disk.js";
import { namesInPatch } from "./patches.js";
import { type Files, intersection, type ProtectedFiles, union } from "./protected-files.js";
import type { Repository } from "./repository.js";

interface GitRun {
  readonly args: GitArguments;
  readonly cwd: string;
  readonly files: ProtectedFiles;
  readonly repository: Repository;
  read(path: string): Promise<string | undefined>;
}

interface Subcommand {
  /** The options that take a value. */
  readonly values?: readonly string[];
  /** It changes no file, so only hidden ones matter. */
  readonly onlyReads?: boolean;
  predict(run: GitRun): Promise<Files>;
}

const STRATEGY = ["-X", "--strategy-option", "--strategy"];
const MESSAGE = ["-m", "--message", "-F", "--file", "--cleanup"];
const PATCH = ["-p", "-C", "--directory", "--exclude", "--include", "--whitespace", "--patch-format"];

/** Undefined stands for every path. */
const pathspecsOf = ({ args }: GitRun, operands = args.operands): Files | undefined =>
  args.has("--pathspec-from-file") ? undefined : [...operands, ...(args.paths ?? [])];

const hardReset = ({ files }: GitRun, commit: string | undefined): Promise<Files> =>
  union(files.stagedAgainst(commit), files.stale());

const uncommitted = ({ files }: GitRun): Promise<Files> => union(files.stagedAgainst("HEAD"), files.modified());

async function autostashed(run: GitRun, setting: string): Promise<Files> {
  const { args, repository } = run;
  const stashes = args.has("--autostash") || (!args.has("--no-autostash") && (await repository.isEnabled(setting)));
  return stashes ? uncommitted(run) : [];
}

/** With no source, from the index. */
async function restored(run: GitRun, source: string | undefined, pathspecs: Files | undefined): Promise<Files> {
  return run.files.matching(await hardReset(run, source), pathspecs, ...(source ? [`--with-tree=${source}`] : []));
}

/** A name that is no local branch stands for the remote branch of that name. */
async function branchOf({ repository }: GitRun, name: string): Promise<string | undefined> {
  const remote = async (): Promise<string | undefined> =>
    (await repository.query(["for-each-ref", "--count=1", "--format=%(refname)", `refs/remotes/*/${name}`]))?.trim();
  return (await repository.resolve(name)) ?? repository.resolve((await remote()) || undefined);
}

function switched(run: GitRun, target: string | undefined): Promise<Files> {
  const { args, files } = run;
  if (args.has("-f", "--force", "--discard-changes")) return hardReset(run, target ?? "HEAD");
  return union(files.between("HEAD", target), target && args.has("-m", "--merge") ? uncommitted(run) : []);
}

async function checkout(run: GitRun): Promise<Files> {
  const { args } = run;
  const [first, ...rest] = args.operands;
  const target = first === undefined ? undefined : await branchOf(run, first);
  const pathspecs = pathspecsOf(run, target ? rest : args.operands);
  return pathspecs?.length === 0 && !args.has("-p", "--patch")
    ? switched(run, target)
    : restored(run, target, pathspecs);
}

async function switchBranch(run: GitRun): Promise<Files> {
  const [name] = run.args.operands;
  if (run.args.has("--orphan")) return run.files.tracked();
  return switched(run, name === undefined ? undefined : await branchOf(run, name));
}

async function restore(run: GitRun): Promise<Files> {
  const { args, repository } = run;
  const isStaged = args.has("-S", "--staged");
  if (isStaged && !args.has("-W", "--worktree")) return [];
  const source = args.value("-s", "--source") ?? (isStaged ? "HEAD" : undefined);
  return restored(run, await repository.resolve(source), pathspecsOf(run));
}

async function reset(run: GitRun): Promise<Files> {
  const { args, files, repository } = run;
  if (!args.has("--hard", "--merge", "--keep")) return [];
  const target = await repository.resolve(args.operands[0] ?? "HEAD");
  if (args.has("--hard")) return hardReset(run, target);
  return args.has("--keep") ? files.between("HEAD", target) : files.stagedAgainst(target);
}

async function unstashed({ files, repository }: GitRun, name = "0"): Promise<Files> {
  const stash = await repository.resolve(/^\d+$/.test(name) ? `stash@{${name}}` : name);
  if (!stash) return [];
  return union(files.between(`${stash}^1`, stash), files.changedBy([`${stash}^3`]));
}

async function stash(run: GitRun): Promise<Files> {
  const { args, files, repository } = run;
  const [action = "push", ...operands] = args.operands;
  if (action === "pop" || action === "apply") return unstashed(run, operands[0]);
  if (action === "create") return files.hidden();
  if (action === "branch") {
    const base = await repository.resolve(`${(operands[1] ?? "stash").replace(/^\d+$/, "stash@{$&}")}^1`);
    return union(unstashed(run, operands[1]), files.between("HEAD", base));
  }
  if (action !== "push" && action !== "save") return [];
  if (args.has("-S", "--staged")) return files.stagedAgainst("HEAD");
  const pathspecs = action === "push" ? pathspecsOf(run, operands) : [];
  const ignoring = args.has("-a", "--all") ? [] : ["--exclude-standard"];
  const untracked = args.has("-a", "--all", "-u", "--include-untracked") ? await files.untracked(...ignoring) : [];
  return union(
    files.matching(await uncommitted(run), pathspecs, "--with-tree=HEAD"),
    files.matching(untracked, pathspecs, "--others", ...ignoring),
  );
}

/** When a merge or rebase ends, git applies what it stashed at the start. */
async function reapplied(run: GitRun, ...stateFiles: string[]): Promise<Files> {
  const saved = stateFiles.map((name) => run.repository.state(name)).find(Boolean);
  return saved ? unstashed(run, saved) : [];
}

async function merge(run: GitRun): Promise<Files> {
  const { args, files, repository } = run;
  if (args.has("--quit")) return [];
  if (args.has("--abort", "--continue"))
    return union(args.has("--abort") ? files.stagedAgainst("HEAD") : [], reapplied(run, "MERGE_AUTOSTASH"));
  const head = await repository.resolve("HEAD");
  const merged = async (name: string): Promise<Files> => {
    const other = await repository.resolve(name);
    if (!head || !other) return [];
    const base = await repository.mergeBase(head, other);
    if (base === other) return [];
    const differing = await files.between(head, other);
    const isFastForward = base === head && !args.has("--no-ff");
    // A true merge first stashes the work tree, to go back to if it fails.
    const incoming = base ? intersection(differing, await files.between(base, other)) : differing;
    return union(incoming, isFastForward ? [] : files.hidden());
  };
  const names = args.operands.length > 0 ? args.operands : ["@{upstream}"];
  return union(...names.map(merged), autostashed(run, "merge.autoStash"));
}

function pending({ files, repository }: GitRun, todo: string): Promise<Files> {
  const lines = repository.state(todo).matchAll(/^[a-z]+ (?:-[cC] )?([0-9a-f]{4,})\b/gm);
  return files.changedBy(Array.from(lines, ([, commit = ""]) => commit));
}

async function patched(run: GitRun, sources: Files, folder: string): Promise<Files> {
  const { args, cwd, files, repository } = run;
  const touched: string[] = [];
  for (const source of sources.length > 0 ? sources : ["-"]) {
    const patch = await run.read(source === "-" ? "/dev/stdin" : resolve(cwd, source));
    if (patch === undefined) return files.tracked();
    repository.inputs.push(sha256(patch));
    for (const name of namesInPatch(patch, Number(args.value("-p") ?? 1))) {
      const path = join(args.value("--directory") ?? "", name);
      // Only git's own format names files from the top.
      touched.push(/^diff --git /m.test(patch) ? path : join(relative(repository.top, folder), path));
    }
  }
  return touched;
}

/** Goes on with, or gives up, a series of patches. */
async function resumedPatches(run: GitRun): Promise<Files> {
  const { args, files, repository } = run;
  if (args.has("--abort")) return files.stagedAgainst(await repository.resolve("ORIG_HEAD"));
  const folder = join(repository.gitDir, "rebase-apply");
  const current = Number(repository.state("rebase-apply/next"));
  const rest = namesIn(folder).filter((name) => /^\d+$/.test(name) && Number(name) > current);
  const patches = rest.map((name) => join(folder, name));
  return union(
    args.has("--skip") ? files.stagedAgainst("HEAD") : [],
    patches.length > 0 ? patched(run, patches, repository.top) : [],
  );
}

async function resumedRebase(run: GitRun): Promise<Files> {
  const { args, files, repository } = run;
  const saved = reapplied(run, "rebase-merge/autostash", "rebase-apply/autostash");
  if (args.has("--abort")) {
    const original = repository.state("rebase-merge/orig-head") || repository.state("rebase-apply/orig-head");
    return union(saved, original ? hardReset(run, await repository.resolve(original)) : []);
  }
  const skipped = args.has("--skip") ? hardReset(run, "HEAD") : files.hidden();
  return union(saved, skipped, pending(run, "rebase-merge/git-rebase-todo"), resumedPatches(run));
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
  const isForced = args.has(
    "-i",
    "--interactive",
    "-f",
    "--force-rebase",
    "--no-ff",
    "-x",
    "--exec",
    "--autosquash",
    "--signoff",
  );
  const isUpToDate = onto === base && !isForced && !isFromRoot;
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
  return union(args.has("--skip") ? files.stagedAgainst("HEAD") : [], pending(run, "sequencer/todo"));
}

async function am(run: GitRun): Promise<Files> {
  const { args, repository } = run;
  if (args.has("--quit", "--show-current-patch")) return [];
  const isResumed = args.has("--abort", "--skip", "--continue", "-r", "--resolved", "--allow-empty");
  return isResumed ? resumedPatches(run) : patched(run, pathspecsOf(run) ?? [], repository.top);
}

async function apply(run: GitRun): Promise<Files> {
  const { args } = run;
  const onlyLooks = args.has("--check", "--stat", "--numstat", "--summary") && !args.has("--apply");
  return onlyLooks || args.has("--cached") ? [] : patched(run, pathspecsOf(run) ?? [], run.cwd);
}

async function clean(run: GitRun): Promise<Files> {
  const { args, files } = run;
  if (args.has("-n", "--dry-run")) return [];
  const pathspecs = pathspecsOf(run) ?? [];
  const excluded = args.value("-e", "--exclude");
  const options = [
    ...(args.has("-x") ? [] : ["--exclude-standard"]),
    ...(args.has("-X") ? ["--ignored"] : []),
    ...(excluded ? [`--exclude=${excluded}`] : []),
  ];
  // Without -d git keeps an untracked folder, which this lists in place of its files.
  const folders = args.has("-d") || pathspecs.length > 0 ? [] : ["--directory"];
  const untracked = await files.untracked(...options);
  return files.matching(untracked, pathspecs.length > 0 ? pathspecs : ["."], "--others", ...options, ...folders);
}

async function remove(run: GitRun): Promise<Files> {
  const { args, files } = run;
  return args.has("--cached", "-n", "--dry-run") ? [] : files.matching(await files.tracked(), pathspecsOf(run));
}

async function move(run: GitRun): Promise<Files> {
  const { args, cwd, files, repository } = run;
  const paths = (pathspecsOf(run) ?? []).map((path) => relative(repository.top, resolve(cwd, path)));
  const sources = paths.slice(0, -1);
  const moved = files.roots.filter((root) => sources.some((source) => isWithin(`/${root}`, `/${source}`)));
  return args.has("-n", "--dry-run") ? [] : [...paths, ...moved];
}

async function sparseCheckout({ args, cwd, files, repository }: GitRun): Promise<Files> {
  const [action = "", ...given] = args.operands;
  if (!["set", "init", "reapply"].includes(action)) return [];
  const isCone = !args.has("--no-cone");
  const kept = given.map((folder) => resolve(cwd, folder));
  // A cone keeps its folders, and the files directly in each folder above them.
  const stays = (file: string): boolean => {
    const parent = resolve(repository.top, file, "..");
    return parent === repository.top || kept.some((folder) => isWithin(parent, folder) || isWithin(folder, parent));
  };
  return (await files.tracked()).filter((file) => !(isCone && stays(file)));
}

async function readTree(run: GitRun): Promise<Files> {
  const { args, files, repository } = run;
  if (!args.has("-u") || args.has("-n", "--dry-run")) return [];
  const trees = await Promise.all(args.operands.map((tree) => repository.resolve(tree)));
  return union(...trees.map((tree) => files.stagedAgainst(tree)), args.has("--reset") ? files.stale() : []);
}

async function checkoutIndex(run: GitRun): Promise<Files> {
  const { args } = run;
  return args.has("-f", "--force") && !args.has("--prefix", "--temp") ? restored(run, undefined, pathspecsOf(run)) : [];
}

/** `all` are the options that take in every changed file. */
const staging =
  (...all: string[]) =>
  async (run: GitRun): Promise<Files> => {
    const pathspecs = pathspecsOf(run);
    if (run.args.has("--dry-run") || (pathspecs?.length === 0 && !run.args.has(...all))) return [];
    return run.files.matching(await run.files.hidden(), pathspecs);
  };

/** With `--rebase`, it refuses a work tree that looks changed. */
async function pull({ args, files, repository }: GitRun): Promise<Files> {
  const rebases =
    args.has("-r", "--rebase") || (!args.has("--no-rebase") && (await repository.isEnabled("pull.rebase")));
  return rebases ? files.hidden() : [];
}

async function add(run: GitRun): Promise<Files> {
  const { args, files } = run;
  const onlyTracked = ["-u", "--update", "-p", "--patch"];
  const tracked = await staging("-A", "--all", ...onlyTracked)(run);
  if (args.has(...onlyTracked)) return tracked;
  const ignoring = args.has("-f", "--force") ? [] : ["--exclude-standard"];
  const untracked = await files.untrackedBeside(tracked, ...ignoring);
  return union(tracked, files.matching(untracked, pathspecsOf(run), "--others", ...ignoring));
}

const ADD: Subcommand = { onlyReads: true, predict: add };
const PICK: Subcommand = { values: [...STRATEGY, "-m", "--mainline", "--cleanup"], predict: pick };

const SUBCOMMANDS = new Map<string, Subcommand>(
  Object.entries({
    add: ADD,
    am: { values: PATCH, predict: am },
    apply: { values: PATCH, predict: apply },
    checkout: { values: ["-b", "-B", "--orphan", "--conflict", "--pathspec-from-file"], predict: checkout },
    "checkout-index": { values: ["--prefix"], predict: checkoutIndex },
    "cherry-pick": PICK,
    clean: { values: ["-e", "--exclude"], predict: clean },
    commit: {
      values: [...MESSAGE, "-c", "-C", "-t", "--author", "--date", "--fixup", "--squash", "--trailer"],
      onlyReads: true,
      predict: staging("-a", "--all"),
    },
    merge: { values: [...STRATEGY, ...MESSAGE, "-s", "--into-name"], predict: merge },
    mv: { predict: move },
    pull: { onlyReads: true, predict: pull },
    "read-tree": { predict: readTree },
    rebase: { values: [...STRATEGY, "-s", "--onto", "-x", "--exec", "-C", "--empty"], predict: rebase },
    reset: { predict: reset },
    restore: { values: ["-s", "--source", "--conflict", "--pathspec-from-file"], predict: restore },
    revert: PICK,
    rm: { predict: remove },
    "sparse-checkout": { predict: sparseCheckout },
    stage: ADD,
    stash: { values: ["-m", "--message", "--pathspec-from-file"], predict: stash },
    switch: {
      values: ["-c", "-C", "--create", "--force-create", "--orphan", "--conflict"],
      predict: switchBranch,
    },
  }),
);

/** How a subcommand uses the files of the work tree, if that can matter. */
export function workTreeUseOf({ subcommand }: GitCommand): "reads" | "writes" | undefined {
  const known = SUBCOMMANDS.get(subcommand);
  return known && (known.onlyReads ? "reads" : "writes");
}

/** May list files that are not protected, too. */
export async function predictChanges(command: GitCommand, files: ProtectedFiles, read: GitRun["read"]): Promise<Files> {
  const known = SUBCOMMANDS.get(command.subcommand);
  const args = parseGitArguments(command.args, known?.values ?? []);
  if (!known || args.has("-h", "--help")) return [];
  return known.predict({ args, cwd: command.cwd, files, repository: files.repository, read });
}
