import { rmdirSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { NOBODY, runAsUser } from "../../common/impersonation.js";
import type { UserRuntime } from "../../gateway/registry/user-runtimes.js";
import { isScratchPresent, markScratchUsed, type ScratchRecord } from "../../sandbox/scratch-folders.js";
import type { DaemonContext } from "../context.js";
import { removeTree } from "./directory-tree.js";
import { removeOldShellLocations, removeStaleTempFiles, runDirectoriesIn } from "./leftovers.js";
import { expireScratch } from "./scratch-expiry.js";
import { expireStores } from "./store-expiry.js";

const RUN_INTERVAL_MS = 3_600_000;

/** Removes expired scratch directories and undo stores, and the files that a killed daemon left behind. */
export class Cleanup {
  /** The names of an earlier daemon's run directories, by parent directory. */
  readonly #leftovers = new Map<string, string[]>();

  constructor(private readonly context: DaemonContext) {}

  /** Call it before any client is served: every run directory that exists now is assumed to be an earlier daemon's. */
  async start(): Promise<void> {
    const { locations, gateway, signal } = this.context;
    const runtimes = await gateway.userRuntimes.all().catch(() => []);
    for (const { folder } of [{ folder: locations.run }, ...runtimes])
      this.#leftovers.set(folder, runDirectoriesIn(folder));
    const runAfter = (delayMs: number): void =>
      void setTimeout(() => this.#logErrors(() => this.#run()).then(() => runAfter(RUN_INTERVAL_MS)), delayMs).unref();
    runAfter(0);
    signal.addEventListener("abort", () => this.#markInUse());
  }

  async #run(): Promise<void> {
    const { locations, gateway } = this.context;
    this.#markInUse();
    removeStaleTempFiles(locations);
    removeOldShellLocations(locations);
    if (locations.isService) await this.#logErrors(() => this.#removeServiceLeftovers());
    await this.#logErrors(() => expireStores(this.context));
    // A reboot empties a service's run directory, so users who have scratch directories are included too.
    const owners = gateway.terminals.confiner.scratch.all().flatMap(({ uid }) => uid ?? []);
    for (const runtime of await gateway.userRuntimes.all(owners)) await this.#logErrors(() => this.#cleanUser(runtime));
  }

  /** A service starts no program as root, so the probe's directory, which `nobody` owns, is emptied as `nobody`. */
  async #removeServiceLeftovers(): Promise<void> {
    const { run } = this.context.locations;
    for (const folder of this.#takeLeftovers(run)) {
      await removeTree(NOBODY, folder).catch(() => undefined);
      rmSync(join(folder, "clock"), { force: true });
      rmdirSync(folder);
    }
  }

  async #cleanUser({ account, folder, tmux }: UserRuntime): Promise<void> {
    const { gateway, settings, logger, signal } = this.context;
    // Asks tmux, not the registry: a terminal whose policy does not load, or from a later release, is not recovered.
    const stored = JSON.stringify(await runAsUser(account, () => tmux.records()));
    const isInTmux = (path: string): boolean => stored.includes(`/${basename(path)}`);
    const leftovers = this.#takeLeftovers(folder).filter((path) => !isInTmux(path));
    for (const path of leftovers) await this.#logErrors(() => removeTree(account, path));
    if (leftovers.length > 0)
      logger.info({ folder, count: leftovers.length }, "removed an earlier daemon's run folders");
    const folders = gateway.terminals.confiner.scratch;
    const own = folders.all().filter(({ uid }) => uid === (account?.uid ?? process.geteuid?.()));
    const isInUse = (scratch: ScratchRecord): boolean =>
      signal.aborted || isInTmux(scratch.folder) || this.#isInUse(scratch);
    await expireScratch(own, { folders, account, settings, logger, isInUse });
  }

  #takeLeftovers(folder: string): string[] {
    const names = this.#leftovers.get(folder) ?? [];
    this.#leftovers.delete(folder);
    return names.map((name) => join(folder, name));
  }

  #isInUse({ folder, principal, workspace }: ScratchRecord): boolean {
    const { gateway, clients } = this.context;
    return (
      [...clients].some((client) => client.principal === principal && client.workspace === workspace) ||
      gateway.terminals.live().some(({ spec }) => spec.profile.confinement?.scratch === folder)
    );
  }

  #markInUse(): void {
    const all = this.context.gateway.terminals.confiner.scratch.all();
    for (const scratch of all) if (this.#isInUse(scratch) && isScratchPresent(scratch)) markScratchUsed(scratch);
  }

  #logErrors(work: () => Promise<void>): Promise<void> {
    return work().catch((error) => this.context.logger.warn({ err: error }, "the clean-up failed"));
  }
}
