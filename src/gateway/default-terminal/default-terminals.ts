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

/** Each client's default terminal, which a call uses if it names none. Agents know it as "your own shell". */
export class DefaultTerminals {
  readonly #guards = new WeakMap<Client, DirectoryGuard>();
  readonly #names = new WeakMap<Client, TerminalNames>();
  readonly #opening = new WeakMap<Client, Promise<OpenOutcome>>();

  constructor(
    private readonly terminals: TerminalRegistry,
    private readonly pipeline: Pipeline,
    private readonly stateDirectory: string,
  ) {}

  /** Also finds one that has ended, for as long as it can be read. */
  find(client: Client): ManagedTerminal {
    const { managed, hasHadShell } = this.#guardOf(client);
    if (managed && this.terminals.has(managed)) return this.terminals.find(client, managed.id);
    throw new GateError("not_found", {
      what: `No terminal was named, and ${hasHadShell ? "your own shell has ended" : "you have no shell of your own yet"}.`,
      next: advice`Give terminal, or start with ${NAME.run}.`,
    });
  }

  usableOf(client: Client): ManagedTerminal | undefined {
    const { managed } = this.#guardOf(client);
    if (managed?.principal !== client.principal || !this.terminals.has(managed) || managed.terminal.state === "exited")
      return undefined;
    return isAtLeastAsStrict(managed.spec.policy, client.policy) ? managed : undefined;
  }

  /** Where the next command would run, with a hint if the agent expects another directory. */
  nextLocationOf(client: Client, managed = this.usableOf(client)): { cwd: string; zones?: PathZones; hint?: string } {
    if (managed) return { cwd: managed.terminal.cwd, zones: managed.spec.profile.confinement?.zones };
    const guard = this.#guardOf(client);
    const zones = guard.hasHadShell ? this.#zonesFor(client) : undefined;
    const cwd = guard.startingDirectory(() => zones);
    return { cwd, zones, hint: guard.mismatchHint(cwd) };
  }

  /** Submits a command or input for any terminal, but refuses if that is not in the directory that the agent expects. */
  async submit<R extends RunRequest | InputRequest>(
    call: Call,
    managed: ManagedTerminal,
    planner: Planner<R>,
  ): Promise<Result> {
    const { client, signal } = call;
    const guard = this.#guardOf(client);
    try {
      if (guard.managed !== managed) {
        this.namesOf(client).assertNotReplaced(managed);
        return await this.pipeline.submit(client, planner);
      }
      const result = await this.pipeline.submit(client, guard.wrap(planner));
      const notice = signal.aborted ? undefined : guard.takeNotice();
      return notice ? { ...result, hint: joinMessages(notice, result.hint) } : result;
    } catch (error) {
      if (error instanceof WrongDirectoryError) await error.markReported(signal);
      throw error;
    }
  }

  /** A result that includes the default terminal's `cwd` updates the directory that the agent expects. */
  noteReportedCwd({ client }: Call, managed: ManagedTerminal, result: Result): Result {
    const guard = this.#guardOf(client);
    if (guard.managed === managed && result.cwd !== undefined) guard.acceptLocation();
    return result;
  }

  /** Calls that arrive while it opens share the same shell. */
  open(call: Call): Promise<OpenOutcome> {
    const { client } = call;
    const opening = this.#opening.get(client) ?? this.#open(call).finally(() => this.#opening.delete(client));
    this.#opening.set(client, opening);
    return opening;
  }

  namesOf(client: Client): TerminalNames {
    const names = this.#names.get(client) ?? new TerminalNames(client, this.stateDirectory);
    this.#names.set(client, names);
    return names;
  }

  #guardOf(client: Client): DirectoryGuard {
    const guard = this.#guards.get(client) ?? new DirectoryGuard(client, this.stateDirectory);
    this.#guards.set(client, guard);
    return guard;
  }

  #zonesFor(client: Client): PathZones | undefined {
    return client.enforcement.canOpen ? this.terminals.confiner.profileFor(client).confinement?.zones : undefined;
  }

  /** An idle shell does nothing, so opening it needs no approval. The command that it is opened for is judged next. */
  #judgeOpening(call: Call, cwd: string): { request: OpenRequest; verdict: Verdict<OpenRequest> } {
    const request = openRequest(call, { cwd });
    const verdict = this.pipeline.judge.request(call.client, request, request.cwd, { approved: () => true });
    const { workspace } = call.client;
    return verdict.decision === "allow" || cwd === workspace
      ? { request, verdict }
      : this.#judgeOpening(call, workspace);
  }

  #endReasonOf(client: Client, last: ManagedTerminal | undefined): string {
    if (!last) return client.relay ? "ended with the daemon" : "had ended";
    if (last.principal !== client.principal) return "was handed over";
    const isLive = this.terminals.has(last) && last.terminal.state !== "exited";
    return isLive ? "was opened under a weaker policy" : "had ended";
  }

  async #open(call: Call): Promise<OpenOutcome> {
    const { client } = call;
    const guard = this.#guardOf(client);
    const endReason = this.#endReasonOf(client, guard.managed);
    const cwd = guard.startingDirectory(() => this.#zonesFor(client));
    const { request, verdict } = this.#judgeOpening(call, cwd);
    const plan = { cwd: request.cwd, details: { opens: request.shell } };
    if (verdict.decision !== "allow") return { refusal: this.pipeline.deny(client, plan, { ...verdict, request }) };
    const basis = { call: this.pipeline.record(client, plan, verdict), tool: call.tool, approved: [], isGrant: false };
    const managed = await this.terminals.open(client, verdict, { basis });
    guard.replaceWith(managed, endReason);
    return { managed, warning: confinementWarningOf(client, managed) };
  }
}
