import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { constants, createReadStream, lstatSync, opendirSync, openSync, readlinkSync, type Stats } from "node:fs";
import { basename, dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { setImmediate as nextTurn } from "node:timers/promises";
import { childStdio } from "../common/children.js";
import { GIT_OPTIONS, GIT_VARIABLES } from "../common/git.js";
import type { Match } from "../policy/verdict.js";

export interface Loss {
  readonly kind: NonNullable<Match["loses"]>;
  files: number;
  /** Those whose present content is not in the last commit. */
  unrestorable: number;
  /** False when the count was cut short, so that the true numbers may be higher. */
  complete: boolean;
}

/** A human is waiting for the request to appear. */
const BUDGET_MS = 1500;

/** Each path's blob id in the last commit. */
type Committed = ReadonlyMap<string, string>;

/** Undefined if git fails, as outside a repository. */
async function gitList(folder: string, args: readonly string[], signal: AbortSignal): Promise<string[] | undefined> {
  const git = spawn("git", ["-C", folder, ...GIT_OPTIONS, "--literal-pathspecs", ...args], {
    stdio: childStdio("ignore", "pipe", "ignore"),
    env: GIT_VARIABLES,
    killSignal: "SIGKILL",
    signal,
  });
  const [output, [status]] = await Promise.all([git.stdout ? text(git.stdout) : "", once(git, "close")]);
  return status === 0 ? output.split("\0").filter(Boolean) : undefined;
}

/** Where git does not know the folder or cannot read it, a count of none would say nothing. */
async function neededList(folder: string, args: readonly string[], loss: Loss, signal: AbortSignal): Promise<string[]> {
  const list = await gitList(folder, args, signal);
  loss.complete &&= list !== undefined;
  return list ?? [];
}

async function committedIn(folder: string, names: readonly string[], signal: AbortSignal): Promise<Committed> {
  const entries = (await gitList(folder, ["ls-tree", "-r", "-z", "HEAD", "--", ...names], signal)) ?? [];
  return new Map(
    entries.map((entry) => {
      const tab = entry.indexOf("\t");
      return [join(folder, entry.slice(tab + 1)), entry.slice(entry.lastIndexOf(" ", tab) + 1, tab)];
    }),
  );
}

async function equalsBlob(path: string, stats: Stats, blob: string | undefined, signal: AbortSignal): Promise<boolean> {
  if (!blob) return false;
  const hash = createHash(blob.length === 40 ? "sha1" : "sha256").update(`blob ${stats.size}\0`);
  if (stats.isSymbolicLink()) hash.update(readlinkSync(path, "buffer"));
  else if (stats.isFile()) {
    // Without blocking, in case a pipe has just taken the file's place.
    const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    for await (const chunk of createReadStream("", { fd, signal })) hash.update(chunk);
  }
  return hash.digest("hex") === blob;
}

/** Not on the thread pool, which on a service would look with root's rights. */
async function statOf(path: string, signal: AbortSignal): Promise<Stats | undefined> {
  await nextTurn();
  signal.throwIfAborted();
  return lstatSync(path, { throwIfNoEntry: false });
}

async function countTree(path: string, committed: Committed, loss: Loss, signal: AbortSignal): Promise<void> {
  const stats = await statOf(path, signal);
  if (stats?.isDirectory()) {
    for await (const { name } of opendirSync(path)) await countTree(join(path, name), committed, loss, signal);
  } else if (stats) {
    loss.files++;
    if (!(await equalsBlob(path, stats, committed.get(path), signal))) loss.unrestorable++;
  }
}

function isBelowAny(path: string, others: ReadonlySet<string>): boolean {
  const parent = dirname(path);
  return parent !== path && (others.has(parent) || isBelowAny(parent, others));
}

async function rootOf(folder: string, loss: Loss, signal: AbortSignal): Promise<string> {
  const answer = await neededList(folder, ["rev-parse", "--show-cdup"], loss, signal);
  // So it is inside `.git`, where no work tree is seen.
  loss.complete &&= answer.length > 0;
  return join(folder, answer.join("").trim());
}

type Counter = (paths: ReadonlySet<string>, loss: Loss, signal: AbortSignal) => Promise<void>;

const COUNTERS: Record<Loss["kind"], Counter> = {
  async files(paths, loss, signal) {
    const namesByFolder = new Map<string, string[]>();
    for (const path of [...paths].filter((path) => !isBelowAny(path, paths))) {
      const names = namesByFolder.get(dirname(path)) ?? [];
      namesByFolder.set(dirname(path), names);
      names.push(basename(path));
    }
    // Asked from the folder above, git knows nothing of a repository that would itself go. Nor could it restore one.
    for (const [folder, names] of namesByFolder) {
      const committed = await committedIn(folder, names, signal);
      for (const name of names) await countTree(join(folder, name), committed, loss, signal);
    }
  },
  async changes(folders, loss, signal) {
    for (const folder of folders) {
      const root = await rootOf(folder, loss, signal);
      const committed = await committedIn(root, [], signal);
      for (const name of await neededList(root, ["ls-files", "-z"], loss, signal)) {
        const path = join(root, name);
        const stats = await statOf(path, signal);
        if (!stats || stats.isDirectory() || (await equalsBlob(path, stats, committed.get(path), signal))) continue;
        loss.unrestorable = ++loss.files;
      }
    }
  },
  async untracked(folders, loss, signal) {
    for (const folder of folders) {
      await rootOf(folder, loss, signal);
      loss.files += (
        await neededList(folder, ["ls-files", "-z", "--others", "--exclude-standard"], loss, signal)
      ).length;
      loss.unrestorable = loss.files;
    }
  },
};

/** What the matched commands would destroy, as far as it can be found within the budget. It never fails. */
export function estimateLoss(rules: readonly Match[], signal = AbortSignal.timeout(BUDGET_MS)): Promise<Loss[]> {
  const kinds = new Set(rules.flatMap(({ loses, paths }) => (loses && paths?.length ? [loses] : [])));
  return Promise.all(
    [...kinds].map(async (kind) => {
      const matches = rules.filter((match) => match.loses === kind);
      const paths = new Set(matches.flatMap((match) => match.paths ?? []));
      const loss: Loss = { kind, files: 0, unrestorable: 0, complete: !matches.some((match) => match.unsettled) };
      await COUNTERS[kind](paths, loss, signal).catch(() => {
        loss.complete = false;
      });
      return loss;
    }),
  );
}
