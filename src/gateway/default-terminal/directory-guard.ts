import { isTokenSubject } from "../../identity/principal.js";
import type { InputRequest, RunRequest } from "../../policy/request.js";
import type { PathZones } from "../../sandbox/zones.js";
import type { Client } from "../client.js";
import type { Plan, Planner } from "../pipeline/plan.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import { CdDetector } from "./cd-detector.js";
import { ClientStateFile } from "./client-state-file.js";
import { directoryIdentityOf, locationSchema, type ShellLocation, UNKNOWN_LOCATION } from "./shell-location.js";
import { WrongDirectoryError } from "./wrong-directory-error.js";

const STATE_LOST = "Its variables, functions and background jobs are not carried over.";

/** One client's shell, and where its agent takes that to be. Nothing runs in it while the two differ. */
export class DirectoryGuard {
  /** The last one that it had, which may have ended. */
  managed: ManagedTerminal | undefined;
  /** What became of the one before, until the agent has been told. */
  #loss: string | undefined;
  #notice: string | undefined;
  #refusal: WrongDirectoryError | undefined;
  #location: ShellLocation | undefined;
  /** The location is of an earlier connection with the same token, which may have been another agent's. */
  #isInherited: boolean;
  readonly #file: ClientStateFile<ShellLocation>;
  readonly #changes: CdDetector;

  constructor(
    private readonly client: Client,
    state: string,
  ) {
    this.#file = new ClientStateFile(state, client, "location");
    this.#changes = new CdDetector(client.keptEnv.PATH);
    const hadOne = client.relay?.hadShell || this.#file.exists;
    this.#location = hadOne ? (this.#file.read(locationSchema) ?? UNKNOWN_LOCATION) : undefined;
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

  replaceWith(managed: ManagedTerminal, loss: string): void {
    this.managed = managed;
    this.#refusal = undefined;
    if (this.#location) this.#loss ??= loss;
  }

  /** For `policy_check`: why the next command would be refused, if it were to run in `directory`. */
  mismatchHint(directory: string): string | undefined {
    const location = this.#location;
    if (!location || (location.isCertain && location.directory === directory)) return undefined;
    return `Your last shell is gone. ${this.#whyNotRestored(location)} This verdict is for ${this.client.mask(directory)}.`;
  }

  /** `planner`, but it throws if the shell is not where the agent left it, and follows where the command takes it. */
  guard<R extends RunRequest | InputRequest>(planner: Planner<R>): Planner<R> {
    return (): Plan<R> => {
      const plan = planner();
      const { managed } = plan;
      if (managed !== this.managed) return plan;
      this.#assertInPlace();
      return {
        ...plan,
        act: (verdict, wait, { basis, recordOutcome }) => {
          if (this.#location && this.#mayMove(verdict.request)) this.#keep({ ...this.#location, isCertain: false });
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

  /** That the directory was restored, once. */
  takeNotice(): string | undefined {
    const notice = this.#notice;
    this.#notice = undefined;
    return notice;
  }

  /** The agent knows where the shell is now, by a result or by its own command. */
  acceptLocation(): void {
    const here = this.#loss || this.#refusal ? undefined : this.#here();
    if (here) this.#keep(here);
  }

  /** Only at a prompt. */
  #here(): ShellLocation | undefined {
    const { terminal, spec } = this.managed ?? {};
    const directory = terminal?.state === "ready" ? terminal.shellDirectory : undefined;
    if (!terminal || directory === undefined) return undefined;
    return {
      directory,
      identity: directoryIdentityOf(terminal.cwd, spec?.profile.confinement?.zones),
      isCertain: true,
    };
  }

  #keep(location: ShellLocation): void {
    this.#location = location;
    this.#isInherited = false;
    this.#file.write(location);
  }

  #mayMove(request: RunRequest | InputRequest): boolean {
    if (request.kind === "run") return this.#changes.mayChangeDirectory(request.command);
    return request.edited || this.#changes.mayChangeDirectory(request.submitted);
  }

  #assertInPlace(): void {
    if (this.#refusal) throw this.#refusal;
    const [last, here] = [this.#location, this.#here()];
    if (!here) return;
    const { mask, workspace } = this.client;
    if (last && this.#loss) {
      const isSame =
        last.directory === here.directory && (last.identity === here.identity || here.directory === workspace);
      if (!last.isCertain || !isSame)
        this.#refuse(here, `Your last shell ${this.#loss}. ${this.#whyNotRestored(last)} ${STATE_LOST}`);
      this.#notice = `Your last shell ${this.#loss}, so this is a new one in the same directory, ${mask(here.directory)}. ${STATE_LOST}`;
      this.#loss = undefined;
    } else if (last?.isCertain && last.directory !== here.directory) {
      this.#refuse(here, `A human or another client has taken your shell out of ${mask(last.directory)}.`);
    }
    this.#keep(here);
  }

  #whyNotRestored({ directory, isCertain }: ShellLocation): string {
    const shown = this.client.mask(directory);
    if (directory === "") return "Its directory is not known.";
    if (!isCertain) return `It was in ${shown}, and then got a command that may have changed its directory.`;
    if (this.#isInherited) return `It was in ${shown}, under an earlier connection with this token.`;
    return `It was in ${shown}, which is gone or replaced, or where a new shell cannot start.`;
  }

  #refuse(here: ShellLocation, why: string): never {
    const refusal = new WrongDirectoryError(why, `Your shell is now in ${this.client.mask(here.directory)}.`, () => {
      if (this.#refusal !== refusal) return;
      this.#refusal = this.#loss = undefined;
      this.#keep(here);
    });
    this.#refusal = refusal;
    throw refusal;
  }
}
