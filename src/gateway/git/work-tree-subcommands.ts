// The files that git changes or records when it checks out, resets, stashes, removes or stages.
import { relative, resolve } from "node:path";
import { isWithin } from "../../policy/paths/path-glob.js";
import { type GitRun, MESSAGE_OPTIONS, pathspecsOf, type Subcommand } from "./git-run.js";
import { type Files, union } from "./protected-files.js";

/** With no source, git restores from the index. */
async function restored(run: GitRun, source: string | undefined, pathspecs: Files | undefined): Promise<Files> {
  return run.files.matching(await run.files.resetTo(source), pathspecs, ...(source ? [`--with-tree=${source}`] : []));
}

/** A name that is not a local branch means the remote branch of that name. */
async function branchOf({ repository }: GitRun, name: string): Promise<string | undefined> {
  const remote = async (): Promise<string | undefined> =>
    (await repository.query(["for-each-ref", "--count=1", "--format=%(refname)", `refs/remotes/*/${name}`]))?.trim();
  return (await repository.resolve(name)) ?? repository.resolve((await remote()) || undefined);
}

function switched(run: GitRun, target: string | undefined): Promise<Files> {
  const { args, files } = run;
  if (args.has("-f", "--force", "--discard-changes")) return files.resetTo(target ?? "HEAD");
  return union(files.between("HEAD", target), target && args.has("-m", "--merge") ? files.uncommitted() : []);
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
  if (args.has("--hard")) return files.resetTo(target);
  return args.has("--keep") ? files.between("HEAD", target) : files.stagedAgainst(target);
}

async function stash(run: GitRun): Promise<Files> {
  const { args, files, repository } = run;
  const [action = "push", ...operands] = args.operands;
  if (action === "pop" || action === "apply") return files.inStash(operands[0]);
  if (action === "create") return files.hidden();
  if (action === "branch") {
    const base = await repository.resolve(`${(operands[1] ?? "stash").replace(/^\d+$/, "stash@{$&}")}^1`);
    return union(files.inStash(operands[1]), files.between("HEAD", base));
  }
  if (action !== "push" && action !== "save") return [];
  if (args.has("-S", "--staged")) return files.stagedAgainst("HEAD");
  const pathspecs = action === "push" ? pathspecsOf(run, operands) : [];
  const ignoring = args.has("-a", "--all") ? [] : ["--exclude-standard"];
  const untracked = args.has("-a", "--all", "-u", "--include-untracked") ? await files.untracked(...ignoring) : [];
  return union(
    files.matching(await files.uncommitted(), pathspecs, "--with-tree=HEAD"),
    files.matching(untracked, pathspecs, "--others", ...ignoring),
  );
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
  // Without -d git keeps an untracked directory, which this lists in place of its files.
  const directories = args.has("-d") || pathspecs.length > 0 ? [] : ["--directory"];
  const untracked = await files.untracked(...options);
  return files.matching(untracked, pathspecs.length > 0 ? pathspecs : ["."], "--others", ...options, ...directories);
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
  const kept = given.map((directory) => resolve(cwd, directory));
  // A cone keeps its directories, and the files directly in each directory above them.
  const stays = (file: string): boolean => {
    const parent = resolve(repository.top, file, "..");
    return (
      parent === repository.top || kept.some((directory) => isWithin(parent, directory) || isWithin(directory, parent))
    );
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

/** `all` are the options that include every changed file. */
const staging =
  (...all: string[]) =>
  async (run: GitRun): Promise<Files> => {
    const pathspecs = pathspecsOf(run);
    if (run.args.has("--dry-run") || (pathspecs?.length === 0 && !run.args.has(...all))) return [];
    return run.files.matching(await run.files.hidden(), pathspecs);
  };

async function add(run: GitRun): Promise<Files> {
  const { args, files } = run;
  const onlyTracked = ["-u", "--update", "-p", "--patch"];
  const tracked = await staging("-A", "--all", ...onlyTracked)(run);
  if (args.has(...onlyTracked)) return tracked;
  const ignoring = args.has("-f", "--force") ? [] : ["--exclude-standard"];
  const untracked = await files.untrackedBeside(tracked, ...ignoring);
  return union(tracked, files.matching(untracked, pathspecsOf(run), "--others", ...ignoring));
}

export const WORK_TREE_SUBCOMMANDS: Record<string, Subcommand> = {
  add: { onlyReads: true, predict: add },
  checkout: { values: ["-b", "-B", "--orphan", "--conflict", "--pathspec-from-file"], predict: checkout },
  "checkout-index": { values: ["--prefix"], predict: checkoutIndex },
  clean: { values: ["-e", "--exclude"], predict: clean },
  commit: {
    values: [...MESSAGE_OPTIONS, "-c", "-C", "-t", "--author", "--date", "--fixup", "--squash", "--trailer"],
    onlyReads: true,
    predict: staging("-a", "--all"),
  },
  mv: { predict: move },
  "read-tree": { predict: readTree },
  reset: { predict: reset },
  restore: { values: ["-s", "--source", "--conflict", "--pathspec-from-file"], predict: restore },
  rm: { predict: remove },
  "sparse-checkout": { predict: sparseCheckout },
  stage: { onlyReads: true, predict: add },
  stash: { values: ["-m", "--message", "--pathspec-from-file"], predict: stash },
  switch: { values: ["-c", "-C", "--create", "--force-create", "--orphan", "--conflict"], predict: switchBranch },
};
