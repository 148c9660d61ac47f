import { advice, joinMessages, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import type { InputRequest, OpenRequest, RunRequest } from "../../policy/request.js";
import { isAtLeastAsStrict } from "../../policy/strictness.js";
import type { Verdict } from "../../policy/verdict.js";
import type { PathZones } from "../../sandbox/zones.js";
import type { Client } from "../client.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { Call, Planner } from "../pipeline/plan.js";
import type { ManagedTerminal } from "../registry/managed-terminal.js";
import type { TerminalRegistry } from "../registry/terminal-registry.js";
import type { Result } from "../result.js";
import { openRequest } from "../tools/open-arguments.js";
import { confinementWarningOf } from "../tools/open-result.js";
import { DirectoryGuard } from "./directory-guard.js";
import { TerminalNames } from "./terminal-names.js";
import { WrongDirectoryError } from "./wrong-directory-error.js";

type OpenOutcome = { readonly managed: ManagedTerminal; readonly warning?: string } | { readonly refusal: Result };

/** Each client's own shell: the terminal of a call that names none. */
export class DefaultTerminals {
  readonly #shells = new WeakMap<Client, DirectoryGuard>();
  readonly #names = new WeakMap<Client, TerminalNames>();
  readonly #opening = new WeakMap<Client, Promise<OpenOutcome>>();

  constructor(
    private readonly terminals: TerminalRegistry,
    private readonly pipeline: Pipeline,
    private readonly state: string,
  ) {}

  /** Also after it has ended, for as long as it can be read. */
  find(client: Client): ManagedTerminal {
    const { managed, hasHadShell: hasHadOne } = this.#of(client);
    if (managed && this.terminals.has(managed)) return this.terminals.find(client, managed.id);
    throw new GateError("not_found", {
      what: `No terminal was named, and ${hasHadOne ? "your own shell has ended" : "you have no shell of your own yet"}.`,
      next: advice`Give terminal, or start with ${NAME.run}.`,
    });
  }

  usableOf(client: Client): ManagedTerminal | undefined {
    const { managed } = this.#of(client);
    if (managed?.principal !== client.principal || !this.terminals.has(managed) || managed.terminal.state === "exited")
      return undefined;
    return isAtLeastAsStrict(managed.spec.policy, client.policy) ? managed : undefined;
  }

  /** Where its next command would run, with a hint if that is not where the agent expects. */
  nextLocationOf(client: Client): { cwd: string; zones?: PathZones; hint?: string } {
    const managed = this.usableOf(client);
    if (managed) return { cwd: managed.terminal.cwd, zones: managed.spec.profile.confinement?.zones };
    const shell = this.#of(client);
    const zones = shell.hasHadShell ? this.#zonesFor(client) : undefined;
    const cwd = shell.startingDirectory(() => zones);
    return { cwd, zones, hint: shell.mismatchHint(cwd) };
  }

  /** Submits a command or typed text for any terminal, unless that is not where the agent left it. */
  async submit<R extends RunRequest | InputRequest>(
    call: Call,
    managed: ManagedTerminal,
    planner: Planner<R>,
  ): Promise<Result> {
    const { client, signal } = call;
    const shell = this.#of(client);
    try {
      if (shell.managed !== managed) {
        this.namesOf(client).assertNotReplaced(managed);
        return await this.pipeline.submit(client, planner);
      }
      const result = await this.pipeline.submit(client, shell.guard(planner));
      const notice = signal.aborted ? undefined : shell.takeNotice();
      return notice ? { ...result, hint: joinMessages(notice, result.hint) } : result;
    } catch (error) {
      if (error instanceof WrongDirectoryError) await error.markReported(signal);
      throw error;
    }
  }

  /** A result that names the directory of the client's own shell has told the agent of it. */
  noteReportedCwd({ client }: Call, managed: ManagedTerminal, result: Result): Result {
    const shell = this.#of(client);
    if (shell.managed === managed && result.cwd !== undefined) shell.acceptLocation();
    return result;
  }

  /** Calls that arrive while it opens share the one shell. */
  open(call: Call): Promise<OpenOutcome> {
    const { client } = call;
    const opening = this.#opening.get(client) ?? this.#open(call).finally(() => this.#opening.delete(client));
    this.#opening.set(client, opening);
    return opening;
  }

  namesOf(client: Client): TerminalNames {
    const names = this.#names.get(client) ?? new TerminalNames(client, this.state);
    this.#names.set(client, names);
    return names;
  }

  #of(client: Client): DirectoryGuard {
    const shell = this.#shells.get(client) ?? new DirectoryGuard(client, this.state);
    this.#shells.set(client, shell);
    return shell;
  }

  #zonesFor(client: Client): PathZones | undefined {
    return client.enforcement.canOpen ? this.terminals.confiner.profileFor(client).confinement?.zones : undefined;
  }

  /** An idle shell does nothing, so only a denial stops it. The command that it is opened for is judged next. */
  #judgeOpening(call: Call, cwd: string): { request: OpenRequest; verdict: Verdict<OpenRequest> } {
    const request = openRequest(call, { cwd });
    const verdict = this.pipeline.judge(call.client, request, request.cwd, { approved: () => true });
    const { workspace } = call.client;
    return verdict.decision === "allow" || cwd === workspace
      ? { request, verdict }
      : this.#judgeOpening(call, workspace);
  }

  #lossOf(client: Client, last: ManagedTerminal | undefined): string {
    if (!last) return client.relay ? "ended with the daemon" : "had ended";
    if (last.principal !== client.principal) return "was handed over";
    const isLive = this.terminals.has(last) && last.terminal.state !== "exited";
    return isLive ? "was opened under a weaker policy" : "had ended";
  }

  async #open(call: Call): Promise<OpenOutcome> {
    const { client } = call;
    const shell = this.#of(client);
    const loss = this.#lossOf(client, shell.managed);
    const cwd = shell.startingDirectory(() => this.#zonesFor(client));
    const { request, verdict } = this.#judgeOpening(call, cwd);
    const place = { cwd: request.cwd, details: { opens: request.shell } };
    if (verdict.decision !== "allow") return { refusal: this.pipeline.deny(client, place, { ...verdict, request }) };
    const basis = { call: this.pipeline.record(client, place, verdict), tool: call.tool, approved: [], isGrant: false };
    const managed = await this.terminals.open(client, verdict, { basis });
    shell.replaceWith(managed, loss);
    return { managed, warning: confinementWarningOf(client, managed) };
  }
}
