import { basename, join, relative } from "node:path";
import { digestOf } from "../../common/digests.js";
import { messageOf } from "../../common/errors.js";
import { exists } from "../../common/impersonation.js";
import {
  isStillRunning,
  type ProcessStatus,
  processArgv,
  processCwd,
  processEnviron,
  processStatus,
} from "../../common/process/procfs.js";
import { printable } from "../../common/text/printable.js";
import { type GitCommand, parseGitCommand } from "../../policy/git-command.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import type { Match } from "../../policy/verdict.js";
import { LiveMounts } from "../../sandbox/backends/live-mounts.js";
import type { HeldExec } from "../../sandbox/supervisor/supervisor.js";
import type { PathZones } from "../../sandbox/zones.js";
import type { Client } from "../client.js";
import type { Confiner, ExecutionProfile } from "../elevation/confiner.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import { hideLateMatches, keepHiding, noteWritingGit } from "./late-masks.js";
import { endAbandonedLift, liftProtection, MAX_PAUSE_MS } from "./lift-protection.js";
import { readPatch } from "./patches.js";
import { predictChanges, workTreeUseOf } from "./predictions.js";
import { ProtectedFiles } from "./protected-files.js";
import { Repository } from "./repository.js";
import { lockUnreachableWorktrees, mayDropWorktrees } from "./worktree-locks.js";

export const PROTECTED_FILES_RULE = "git.protected-files";
const SHOWN_FILES = 3;
const POLL_MS = 10;

/** What has to happen around one run of git. */
export interface GitReview {
  /** Set if a human must approve first. */
  readonly question?: {
    readonly match: Match;
    /** The hooks, settings and variables that get the same access. */
    readonly agentSetup: readonly string[];
    /** Changes if anything that the approval covers changes. */
    readonly digest: string;
  };
  /** Resolves to the function that undoes it after git has exited. */
  prepare(): Promise<() => void>;
}

interface HeldGit {
  readonly client: Client;
  readonly pid: number;
  readonly command: GitCommand;
  readonly profile: ExecutionProfile;
  readonly mounts: LiveMounts;
  readonly zones: PathZones;
}

function matchFor(files: readonly string[], top: string, includesHidden: boolean): Match {
  const more = files.length > SHOWN_FILES ? ` and ${files.length - SHOWN_FILES} more` : "";
  const names = files.slice(0, SHOWN_FILES).map(printable).join(", ") + more;
  return {
    id: PROTECTED_FILES_RULE,
    decision: "ask",
    source: "sandbox",
    reason: includesHidden
      ? `Git needs to read and change ${names}, which the sandbox hides. What git stores, the agent can read.`
      : `Git would change ${names}, which the sandbox keeps read-only.`,
    hint: "Once a human approves, this one run of git gets access. Or name only other paths in the command.",
    paths: files.map((file) => join(top, file)),
    // The next run may bring other content.
    unsettled: true,
  };
}

/** Bubblewrap's pid 1 is the parent of a sandbox's first process, or of a wrapped agent's job monitor. */
function initOf(root: number, bubblewrap: string): ProcessStatus | undefined {
  const parent = processStatus(processStatus(root)?.parent ?? 0);
  const candidates = [parent, processStatus(parent?.parent ?? 0)];
  return candidates.find((status) => status && processArgv(status.pid)[0] === bubblewrap);
}

/** For one terminal or upstream server: keeps its sandbox from damaging a repository, and git from unprotecting a path. */
export class GitGuard {
  /** By the first process of the terminal, or of an elevated command. */
  readonly #sandboxes = new Map<number, LiveMounts>();
  readonly #running = new Map<ProcessStatus, { readonly undo: () => void; readonly accessEndsAt: number }>();

  constructor(
    private readonly confiner: Confiner,
    private readonly pipeline: Pick<Pipeline, "thawed">,
  ) {}

  get sandboxes(): LiveMounts[] {
    return [...this.#sandboxes.values()];
  }

  /** Undefined without bubblewrap: Landlock neither protects a path in a work tree nor makes one look absent. */
  #mountsOf(root: number, { confinement }: ExecutionProfile, zones?: PathZones): LiveMounts | undefined {
    if (confinement?.sandbox.kind !== "bubblewrap") return undefined;
    const init = this.#sandboxes.has(root) ? undefined : initOf(root, confinement.sandbox.file);
    if (init) {
      for (const [other, mounts] of this.#sandboxes) if (!isStillRunning(mounts.init)) this.#sandboxes.delete(other);
      const mounts = new LiveMounts(init, zones ?? confinement.zones, confinement.compiledAt);
      this.#sandboxes.set(root, mounts);
      keepHiding(mounts);
    }
    return this.#sandboxes.get(root);
  }

  /** Registers a sandbox, so that an approved git in another one pauses and repairs it too. `zones` are as launched. */
  watch(root: number, profile: ExecutionProfile, zones?: PathZones): void {
    const work = async (): Promise<void> => {
      const mounts = this.#mountsOf(root, profile, zones);
      const { thawed } = this.pipeline;
      if (thawed) await thawed;
      if (mounts) endAbandonedLift(mounts);
    };
    work().catch((error) => process.emitWarning(messageOf(error)));
  }

  /** Throws if a protected path cannot be protected again. */
  repair(): void {
    for (const mounts of this.#sandboxes.values()) mounts.refresh();
  }

  /** Throws as `repair` does. */
  beforeCommand(client: Client, root: number, profile: ExecutionProfile): void {
    // A git that was suspended or left in the background must not keep a path open for later commands.
    this.cleanUpFinished(
      (git, accessEndsAt) =>
        performance.now() > accessEndsAt || (accessEndsAt < Infinity && processStatus(git.pid)?.state === "T"),
    );
    const mounts = this.#mountsOf(root, profile);
    if (mounts?.mayBeOutdated) {
      this.#adoptNewFiles(client, profile, mounts);
      mounts.mayBeOutdated = false;
    }
    mounts?.refresh();
  }

  #adoptNewFiles(client: Client, profile: ExecutionProfile, mounts: LiveMounts): void {
    const newer = !profile.placement && this.confiner.profileFor(client).confinement;
    if (newer) mounts.adopt(newer.zones);
  }

  /** Cleans up after each run of git that has exited. */
  cleanUpFinished(isCutShort?: (git: ProcessStatus, accessEndsAt: number) => boolean): void {
    for (const [git, { undo, accessEndsAt }] of this.#running) {
      if (isStillRunning(git) && !isCutShort?.(git, accessEndsAt)) continue;
      this.#running.delete(git);
      try {
        undo();
      } catch (error) {
        process.emitWarning(messageOf(error));
      }
    }
  }

  /** Undefined, at once, for nearly every program. `parent` is the git that started this one for a part of its work. */
  review(
    client: Client,
    exec: HeldExec,
    profile: ExecutionProfile,
    parent?: readonly string[],
  ): Promise<GitReview | undefined> | undefined {
    this.cleanUpFinished();
    const mounts = this.#mountsOf(exec.root, profile);
    const zones = profile.confinement?.zones;
    if (mounts) hideLateMatches(mounts);
    // A copy of git that an agent could have made gets no extra access.
    if (!mounts || !zones || exec.isTraced || !isGit(exec)) return undefined;
    const command = zones.accessAt(exec.file) === "read" && parseGitCommand(exec.argv, exec.cwd);
    if (!command) return undefined;
    const held = { client, pid: exec.pid, command, profile, mounts, zones };
    if (mayDropWorktrees(command)) return reviewWorktrees(held);
    const use = workTreeUseOf(command);
    if (use === "writes") for (const sandbox of this.#sandboxes.values()) sandbox.mayBeOutdated = true;
    if (use === "writes") noteWritingGit(exec.pid, command.cwd);
    const parentCommand = parent && parseGitCommand(parent, exec.cwd);
    const isPredicted =
      parentCommand && workTreeUseOf(parentCommand) === "writes" && !command.location.length && isSameDirectory(exec);
    const isAffected = mounts.protectedPaths.some(([, { access }]) => use === "writes" || (use && access === "hidden"));
    return isAffected && !isPredicted ? this.#reviewFiles(held) : undefined;
  }

  /** Call before git is allowed to start. */
  async prepare(review: GitReview, { pid }: HeldExec): Promise<void> {
    const git = processStatus(pid);
    if (!git) return;
    const undo = await review.prepare();
    this.#running.set(git, { undo, accessEndsAt: review.question ? performance.now() + MAX_PAUSE_MS : Infinity });
    const timer = setInterval(() => {
      this.cleanUpFinished();
      if (!this.#running.has(git)) clearInterval(timer);
    }, POLL_MS).unref();
  }

  async #reviewFiles(held: HeldGit): Promise<GitReview | undefined> {
    const { client, pid, command, profile, mounts, zones } = held;
    const repository = await repositoryOf(held);
    if (!repository?.top) return undefined;
    const { top } = repository;
    const inTree = mounts.protectedPaths.filter(([path]) => path !== top && isWithin(path, top));
    if (inTree.length === 0) return undefined;
    const hidden = inTree.filter(([, { access }]) => access === "hidden");
    const fromTop = (list: typeof inTree): string[] => list.map(([path]) => relative(top, path));
    const known = new ProtectedFiles(repository, fromTop(inTree), fromTop(hidden));
    const predicted = await predictChanges(command, known, (path) => readPatch(path, pid, zones));
    const isProtected = (file: string): boolean => inTree.some(([path]) => isWithin(join(top, file), path));
    const files = [...new Set(predicted)].filter(isProtected).sort();
    if (files.length === 0) return undefined;

    const touched = inTree.filter(([path]) => files.some((file) => isWithin(join(top, file), path)));
    const paths = touched.map(([path]) => path);
    const agentSetup = this.#agentSetupFor(held, top);
    const includesHidden = touched.some((entry) => hidden.includes(entry));
    return {
      question: {
        match: matchFor(files, top, includesHidden),
        agentSetup,
        digest: digestOf([files, agentSetup, repository.inputs.toSorted()]),
      },
      prepare: async () => {
        const end = await liftProtection(mounts, paths, pid, () => this.pipeline.thawed);
        return () => {
          // Git may have moved one of them.
          for (const sandbox of LiveMounts.protecting(paths)) sandbox.mayBeOutdated = true;
          try {
            this.#adoptNewFiles(client, profile, mounts);
          } finally {
            end();
          }
        };
      },
    };
  }

  #agentSetupFor({ client, profile, pid }: HeldGit, top: string): string[] {
    const influential = Object.entries(processEnviron(pid) ?? {}).filter(([name]) =>
      /^(?:GIT_|LD_|(?:PATH|HOME|XDG_CONFIG_HOME|EDITOR|VISUAL|SSH_ASKPASS|BASH_ENV)$)/.test(name),
    );
    // Every terminal is given that pager.
    const variables = { start: { ...client.keptEnv, GIT_PAGER: "cat" }, now: Object.fromEntries(influential) };
    const request = { kind: "run", tool: "terminal_run", command: "git" } as const;
    return this.confiner.agentSetup(client, profile, request, top, variables);
  }
}

/** Git's `git-NAME` programs are the same file under other names. */
const isGit = ({ file, argv: [name = ""] }: HeldExec): boolean =>
  basename(file) === "git" || (basename(file) === basename(name) && basename(name).startsWith("git-"));

/** Git starts itself in another directory for a submodule. */
const isSameDirectory = ({ pid, cwd }: HeldExec): boolean => processCwd(processStatus(pid)?.parent ?? 0) === cwd;

/** A repository in scratch has no protected paths, and the daemon sees other files at its path. */
async function repositoryOf({ client, pid, command, zones }: HeldGit): Promise<Repository | undefined> {
  if (!zones.isVisible(command.cwd) || !exists(command.cwd)) return undefined;
  // Git's settings in a hidden home do not apply inside.
  const home = zones.isVisible(client.home) ? client.home : "/nonexistent";
  return Repository.of(command, processEnviron(pid) ?? {}, home);
}

async function reviewWorktrees(held: HeldGit): Promise<GitReview | undefined> {
  const found = await repositoryOf(held);
  return (
    found && { prepare: async () => lockUnreachableWorktrees(found.commonDir, held.command, held.pid, held.zones) }
  );
}
