import { rmdirSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import type { Logger } from "pino";
import { NOBODY, runAsUser } from "../../common/impersonation.js";
import type { Locations } from "../../common/locations.js";
import type { Client } from "../../gateway/client.js";
import type { Gateway } from "../../gateway/gateway.js";
import type { UserRuntime } from "../../gateway/registry/user-runtimes.js";
import type { Settings } from "../../policy/policy.js";
import { isScratchPresent, markScratchUsed, type ScratchRecord } from "../../sandbox/scratch-folders.js";
import { removeTree } from "./directory-tree.js";
import { removeOldShellLocations, removeStaleTempFiles, runDirectoriesIn } from "./leftovers.js";
import { expireScratch } from "./scratch-expiry.js";

const RUN_INTERVAL_MS = 3_600_000;

export interface CleanupParts {
  readonly locations: Locations;
  readonly gateway: Gateway;
  readonly clients: ReadonlySet<Client>;
  readonly settings: () => Settings;
  readonly logger: Logger;
}

/** Removes expired scratch, and what a killed daemon left. */
export class Cleanup {
  /** By the folder that they are in. */
  readonly #leftovers = new Map<string, string[]>();
  #isStopped = false;

  constructor(private readonly parts: CleanupParts) {}

  /** Call it before any client is served: it takes the run folders that are there now for an earlier daemon's. */
  async start(signal: AbortSignal): Promise<void> {
    const { locations, gateway } = this.parts;
    const seats = await gateway.userRuntimes.all().catch(() => []);
    for (const { folder } of [{ folder: locations.run }, ...seats])
      this.#leftovers.set(folder, runDirectoriesIn(folder));
    const runAfter = (delayMs: number): void =>
      void setTimeout(() => this.#guarded(() => this.#run()).then(() => runAfter(RUN_INTERVAL_MS)), delayMs).unref();
    runAfter(0);
    signal.addEventListener("abort", () => {
      this.#markInUse();
      this.#isStopped = true;
    });
  }

  async #run(): Promise<void> {
    const { locations, gateway } = this.parts;
    this.#markInUse();
    removeStaleTempFiles(locations);
    removeOldShellLocations(locations);
    if (locations.isService) await this.#guarded(() => this.#removeServicesOwn());
    // A reboot empties a service's run folder, so the users with scratch are asked for too.
    const owners = gateway.terminals.confiner.scratch.all().flatMap(({ uid }) => uid ?? []);
    for (const seat of await gateway.userRuntimes.all(owners)) await this.#guarded(() => this.#cleanSeat(seat));
  }

  /** A service starts no program as root, so one as nobody empties the trial's folder, which is nobody's. */
  async #removeServicesOwn(): Promise<void> {
    const { run } = this.parts.locations;
    for (const folder of this.#takeLeftovers(run)) {
      await removeTree(NOBODY, folder).catch(() => undefined);
      rmSync(join(folder, "clock"), { force: true });
      rmdirSync(folder);
    }
  }

  async #cleanSeat({ account, folder, tmux }: UserRuntime): Promise<void> {
    const { gateway, settings, logger } = this.parts;
    // Asked of tmux itself: a terminal whose policy does not load, or of a later release, is there and not taken up.
    const stored = JSON.stringify(await runAsUser(account, () => tmux.records()));
    const isInTmux = (path: string): boolean => stored.includes(`/${basename(path)}`);
    const left = this.#takeLeftovers(folder).filter((path) => !isInTmux(path));
    for (const path of left) await this.#guarded(() => removeTree(account, path));
    if (left.length > 0) logger.info({ folder, count: left.length }, "removed an earlier daemon's run folders");
    const folders = gateway.terminals.confiner.scratch;
    const own = folders.all().filter(({ uid }) => uid === (account?.uid ?? process.geteuid?.()));
    const isInUse = (scratch: ScratchRecord): boolean =>
      this.#isStopped || isInTmux(scratch.folder) || this.#isInUse(scratch);
    await expireScratch(own, { folders, account, settings, logger, isInUse });
  }

  #takeLeftovers(folder: string): string[] {
    const names = this.#leftovers.get(folder) ?? [];
    this.#leftovers.delete(folder);
    return names.map((name) => join(folder, name));
  }

  #isInUse({ folder, principal, workspace }: ScratchRecord): boolean {
    const { gateway, clients } = this.parts;
    return (
      [...clients].some((client) => client.principal === principal && client.workspace === workspace) ||
      gateway.terminals.live().some(({ spec }) => spec.profile.confinement?.scratch === folder)
    );
  }

  #markInUse(): void {
    const all = this.parts.gateway.terminals.confiner.scratch.all();
    for (const scratch of all) if (this.#isInUse(scratch) && isScratchPresent(scratch)) markScratchUsed(scratch);
  }

  #guarded(work: () => Promise<void>): Promise<void> {
    return work().catch((error) => this.parts.logger.warn({ err: error }, "the clean-up failed"));
  }
}
