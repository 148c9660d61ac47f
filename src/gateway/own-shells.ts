import { GateError } from "../common/errors.js";
import { sentences } from "../common/wording.js";
import type { InputRequest, OpenRequest, RunRequest } from "../policy/request.js";
import { isAtLeastAsStrict } from "../policy/strictness.js";
import type { Verdict } from "../policy/verdict.js";
import type { Zones } from "../sandbox/zones.js";
import type { Client } from "./client.js";
import type { HeldTerminal } from "./held-terminal.js";
import { openRequest } from "./open-arguments.js";
import { warningOf } from "./opened.js";
import { OwnShell } from "./own-shell/own-shell.js";
import { WrongDirectory } from "./own-shell/refusal.js";
import { TerminalNames } from "./own-shell/terminal-names.js";
import type { Pipeline } from "./pipeline.js";
import type { Call, Planner } from "./plan.js";
import type { Result } from "./result.js";
import type { Terminals } from "./terminals.js";

type Found = { readonly held: HeldTerminal; readonly warning?: string } | { readonly refusal: Result };

/** Each client's own shell: the terminal of a call that names none. */
export class OwnShells {
  readonly #shells = new WeakMap<Client, OwnShell>();
  readonly #names = new WeakMap<Client, TerminalNames>();
  readonly #opening = new WeakMap<Client, Promise<Found>>();

  constructor(
    private readonly terminals: Terminals,
    private readonly pipeline: Pipeline,
    private readonly state: string,
  ) {}

  /** Also after it has ended, for as long as it can be read. */
  find(client: Client): HeldTerminal {
    const { held, hasHadOne } = this.#of(client);
    if (held && this.terminals.has(held)) return this.terminals.find(client, held.id);
    throw new GateError("not_found", {
      what: `No terminal was named, and ${hasHadOne ? "your own shell has ended" : "you have no shell of your own yet"}.`,
      next: "Give terminal, or start with terminal_run.",
    });
  }

  usableOf(client: Client): HeldTerminal | undefined {
    const { held } = this.#of(client);
    if (held?.principal !== client.principal || !this.terminals.has(held) || held.terminal.state === "exited")
      return undefined;
    return isAtLeastAsStrict(held.policy, client.policy) ? held : undefined;
  }

  /** Where its next command would run, with a hint if that is not where the agent expects. */
  nextPlaceOf(client: Client): { cwd: string; zones?: Zones; hint?: string } {
    const held = this.usableOf(client);
    if (held) return { cwd: held.terminal.cwd, zones: held.setting.confinement?.zones };
    const shell = this.#of(client);
    const zones = shell.hasHadOne ? this.#zonesFor(client) : undefined;
    const cwd = shell.startingDirectory(() => zones);
    return { cwd, zones, hint: shell.doubtAbout(cwd) };
  }

  /** Submits a command or typed text for any terminal, unless that is not where the agent left it. */
  async submit<R extends RunRequest | InputRequest>(
    call: Call,
    held: HeldTerminal,
    planner: Planner<R>,
  ): Promise<Result> {
    const { client, signal } = call;
    const shell = this.#of(client);
    try {
      if (shell.held !== held) {
        this.namesOf(client).assertMeant(held);
        return await this.pipeline.submit(client, planner);
      }
      const result = await this.pipeline.submit(client, shell.guard(planner));
      const notice = signal.aborted ? undefined : shell.takeNotice();
      return notice ? { ...result, hint: sentences(notice, result.hint) } : result;
    } catch (error) {
      if (error instanceof WrongDirectory) await error.tell(signal);
      throw error;
    }
  }

  /** A result that names the directory of the client's own shell has told the agent of it. */
  noteTold({ client }: Call, held: HeldTerminal, result: Result): Result {
    const shell = this.#of(client);
    if (shell.held === held && result.cwd !== undefined) shell.settle();
    return result;
  }

  /** Calls that arrive while it opens share the one shell. */
  open(call: Call): Promise<Found> {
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

  #of(client: Client): OwnShell {
    const shell = this.#shells.get(client) ?? new OwnShell(client, this.state);
    this.#shells.set(client, shell);
    return shell;
  }

  #zonesFor(client: Client): Zones | undefined {
    return client.layers.canOpen ? this.terminals.confiner.settingFor(client).confinement?.zones : undefined;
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

  #lossOf(client: Client, last: HeldTerminal | undefined): string {
    if (!last) return client.relay ? "ended with the daemon" : "had ended";
    if (last.principal !== client.principal) return "was handed over";
    const isLive = this.terminals.has(last) && last.terminal.state !== "exited";
    return isLive ? "was opened under a weaker policy" : "had ended";
  }

  async #open(call: Call): Promise<Found> {
    const { client } = call;
    const shell = this.#of(client);
    const loss = this.#lossOf(client, shell.held);
    const cwd = shell.startingDirectory(() => this.#zonesFor(client));
    const { request, verdict } = this.#judgeOpening(call, cwd);
    const place = { cwd: request.cwd, details: { opens: request.shell } };
    if (verdict.decision !== "allow") return { refusal: this.pipeline.deny(client, place, { ...verdict, request }) };
    const basis = { call: this.pipeline.record(client, place, verdict), tool: call.tool, approved: [], isGrant: false };
    const held = await this.terminals.open(client, verdict, { basis });
    shell.replaceWith(held, loss);
    return { held, warning: warningOf(client, held) };
  }
}
