import { statSync } from "node:fs";
import { z } from "zod";
import { tryOrUndefined } from "../../common/errors.js";
import { isTokenSubject } from "../../identity/principal.js";
import type { InputRequest, RunRequest } from "../../policy/request.js";
import { SCRATCH_ROOTS } from "../../sandbox/scratch-roots.js";
import type { PathZones } from "../../sandbox/zones.js";
import { isUsable } from "../../terminal/backends/find-program.js";
import type { Client } from "../client.js";
import type { Plan, Planner } from "../pipeline/plan.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import { CdDetector } from "./cd-detector.js";
import { ClientStateFile } from "./client-state-file.js";
import { WrongDirectoryError } from "./wrong-directory-error.js";

const locationSchema = z.object({
  directory: z.string(),
  /** Distinguishes the directory from a later one at the same path. Absent if it was already deleted. */
  identity: z.string().optional(),
  /** False while a command that may change the directory is running. */
  isCertain: z.boolean(),
});

/** The directory that an agent expects its default terminal to be in. */
type ShellLocation = z.infer<typeof locationSchema>;

const UNKNOWN_LOCATION: ShellLocation = { directory: "", isCertain: false };

/** Identifies the directory at `path` in a sandbox. The device number is left out, since a reboot may change it. */
function directoryIdentityOf(path: string, zones: PathZones | undefined): string | undefined {
  const isScratch = zones?.accessAt(path) === "scratch";
  // Each daemon recreates an empty scratch root.
  if (isScratch && SCRATCH_ROOTS.includes(path)) return path;
  if (zones && !isScratch && !zones.isVisible(path)) return undefined;
  const onHost = zones?.hostPath(path) ?? path;
  const stats = tryOrUndefined(() => statSync(onHost, { bigint: true }));
  return stats && isUsable(onHost, "isDirectory") ? `${stats.ino} ${stats.birthtimeNs}` : undefined;
}

const STATE_LOST = "Its variables, functions and background jobs are not carried over.";

/** Refuses commands while one client's default terminal is in another directory than its agent expects. */
export class DirectoryGuard {
  /** The client's latest default terminal, which may have ended. */
  managed: ManagedTerminal | undefined;
  /** How the previous terminal ended, until that has been reported to the agent. */
  #endReason: string | undefined;
  #notice: string | undefined;
  #refusal: WrongDirectoryError | undefined;
  #location: ShellLocation | undefined;
  /** The location comes from an earlier connection with the same token, which may have been another agent's. */
  #isInherited: boolean;
  readonly #file: ClientStateFile<ShellLocation>;
  readonly #cdDetector: CdDetector;

  constructor(
    private readonly client: Client,
    stateDirectory: string,
  ) {
    this.#file = new ClientStateFile(stateDirectory, client, "location");
    this.#cdDetector = new CdDetector(client.keptEnv.PATH);
    const hadShell = client.relay?.hadShell || this.#file.exists;
    this.#location = hadShell ? (this.#file.read(locationSchema) ?? UNKNOWN_LOCATION) : undefined;
    this.#isInherited = this.#location !== undefined && isTokenSubject(client.principal);
  }

  get hasHadShell(): boolean {
    return this.#location !== undefined;
  }

  /** Where a new shell should start, in a sandbox with those zones. */
  startingDirectory(zones: () => PathZones | undefined): string {
    const { workspace } = this.client;
    const { directory = workspace, identity } = this.#location ?? {};
    if (directory === workspace || !identity || this.#isInherited) return workspace;
    return directoryIdentityOf(directory, zones()) === identity ? directory : workspace;
  }

  replaceWith(managed: ManagedTerminal, endReason: string): void {
    this.managed = managed;
    this.#refusal = undefined;
    if (this.#location) this.#endReason ??= endReason;
  }

  /** For `policy_check`: why the next command would be refused, if it were to run in `directory`. */
  mismatchHint(directory: string): string | undefined {
    const location = this.#location;
    if (!location || (location.isCertain && location.directory === directory)) return undefined;
    return `Your last shell is gone. ${this.#whyNotRestored(location)} This verdict is for ${this.client.mask(directory)}.`;
  }

  /** Makes `planner` throw if the shell is in an unexpected directory, and track where its command moves the shell. */
  wrap<R extends RunRequest | InputRequest>(planner: Planner<R>): Planner<R> {
    return (): Plan<R> => {
      const plan = planner();
      const { managed } = plan;
      if (managed !== this.managed) return plan;
      this.#assertExpectedDirectory();
      return {
        ...plan,
        act: (verdict, wait, { basis, recordOutcome }) => {
          if (this.#location && this.#mayChangeDirectory(verdict.request))
            this.#save({ ...this.#location, isCertain: false });
          return plan.act(verdict, wait, {
            basis,
            recordOutcome: (outcome) => {
              if (managed === this.managed) this.acceptLocation();
              recordOutcome(outcome);
            },
          });
        },
      };
    };
  }

  /** Returns, once, the notice that the directory was restored. */
  takeNotice(): string | undefined {
    const notice = this.#notice;
    this.#notice = undefined;
    return notice;
  }

  /** Takes the current directory as expected: a result has reported it, or the agent's own command has led there. */
  acceptLocation(): void {
    const current = this.#endReason || this.#refusal ? undefined : this.#currentLocation();
    if (current) this.#save(current);
  }

  /** Known only at a prompt. */
  #currentLocation(): ShellLocation | undefined {
    const { terminal, spec } = this.managed ?? {};
    const directory = terminal?.state === "ready" ? terminal.shellDirectory : undefined;
    if (!terminal || directory === undefined) return undefined;
    return {
      directory,
      identity: directoryIdentityOf(terminal.cwd, spec?.profile.confinement?.zones),
      isCertain: true,
    };
  }

  #save(location: ShellLocation): void {
    this.#location = location;
    this.#isInherited = false;
    this.#file.write(location);
  }

  #mayChangeDirectory(request: RunRequest | InputRequest): boolean {
    if (request.kind === "run") return this.#cdDetector.mayChangeDirectory(request.command);
    return request.edited || this.#cdDetector.mayChangeDirectory(request.submitted);
  }

  #assertExpectedDirectory(): void {
    if (this.#refusal) throw this.#refusal;
    const [expected, current] = [this.#location, this.#currentLocation()];
    if (!current) return;
    const { mask, workspace } = this.client;
    if (expected && this.#endReason) {
      const isSame =
        expected.directory === current.directory &&
        (expected.identity === current.identity || current.directory === workspace);
      if (!expected.isCertain || !isSame)
        this.#refuse(current, `Your last shell ${this.#endReason}. ${this.#whyNotRestored(expected)} ${STATE_LOST}`);
      this.#notice = `Your last shell ${this.#endReason}, so this is a new one in the same directory, ${mask(current.directory)}. ${STATE_LOST}`;
      this.#endReason = undefined;
    } else if (expected?.isCertain && expected.directory !== current.directory) {
      this.#refuse(current, `A human or another client has taken your shell out of ${mask(expected.directory)}.`);
    }
    this.#save(current);
  }

  #whyNotRestored({ directory, isCertain }: ShellLocation): string {
    const shown = this.client.mask(directory);
    if (directory === "") return "Its directory is not known.";
    if (!isCertain) return `It was in ${shown}, and then got a command that may have changed its directory.`;
    if (this.#isInherited) return `It was in ${shown}, under an earlier connection with this token.`;
    return `It was in ${shown}, which is gone or replaced, or where a new shell cannot start.`;
  }

  #refuse(current: ShellLocation, why: string): never {
    const refusal = new WrongDirectoryError(why, `Your shell is now in ${this.client.mask(current.directory)}.`, () => {
      if (this.#refusal !== refusal) return;
      this.#refusal = this.#endReason = undefined;
      this.#save(current);
    });
    this.#refusal = refusal;
    throw refusal;
  }
}
