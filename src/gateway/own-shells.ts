import { exists } from "../common/acting.js";
import { isAtLeastAsStrict } from "../policy/strictness.js";
import type { Client } from "./client.js";
import type { HeldTerminal } from "./held-terminal.js";
import { openRequest } from "./open-arguments.js";
import { warningOf } from "./opened.js";
import type { Pipeline } from "./pipeline.js";
import type { Call } from "./plan.js";
import type { Result } from "./result.js";
import type { Terminals } from "./terminals.js";

type Found =
  { readonly held: HeldTerminal; readonly notice?: string; readonly warning?: string } | { readonly refusal: Result };

/** Each client's own shell: the terminal of a call that names none. */
export class OwnShells {
  readonly #shells = new WeakMap<Client, HeldTerminal>();
  readonly #opening = new WeakMap<Client, Promise<Found>>();

  constructor(
    private readonly terminals: Terminals,
    private readonly pipeline: Pipeline,
  ) {}

  /** The last one that it had, which may have ended. */
  lastOf(client: Client): HeldTerminal | undefined {
    return this.#shells.get(client);
  }

  usableOf(client: Client): HeldTerminal | undefined {
    const held = this.#shells.get(client);
    if (held?.principal !== client.principal || !this.terminals.has(held) || held.terminal.state === "exited")
      return undefined;
    return isAtLeastAsStrict(held.policy, client.policy) ? held : undefined;
  }

  /** Where its next command would run. */
  cwdOf(client: Client): string {
    const held = this.#shells.get(client);
    if (!held) return client.workspace;
    const { cwd } = held.terminal;
    return exists(held.setting.confinement?.zones.onHost(cwd) ?? cwd) ? cwd : client.workspace;
  }

  /** Calls that arrive while it opens share the one shell. */
  open(call: Call): Promise<Found> {
    const { client } = call;
    const opening = this.#opening.get(client) ?? this.#open(call).finally(() => this.#opening.delete(client));
    this.#opening.set(client, opening);
    return opening;
  }

  async #open(call: Call): Promise<Found> {
    const { client } = call;
    const last = this.#shells.get(client);
    const wasLive = last && this.terminals.has(last) && last.terminal.state !== "exited";
    const request = openRequest(call, { cwd: this.cwdOf(client) });
    const place = { cwd: request.cwd, details: { opens: request.shell } };
    // An idle shell does nothing, so only a denial stops it. The command that it is opened for is judged next.
    const verdict = this.pipeline.judge(client, request, request.cwd, { approved: () => true });
    if (verdict.decision !== "allow") {
      this.#shells.delete(client);
      return { refusal: this.pipeline.deny(client, place, { ...verdict, request }) };
    }
    const basis = { call: this.pipeline.record(client, place, verdict), tool: call.tool, approved: [], isGrant: false };
    const held = await this.terminals.open(client, verdict, { basis });
    this.#shells.set(client, held);
    const why =
      last?.principal !== client.principal
        ? "was handed over"
        : wasLive
          ? "was opened under a weaker policy"
          : "had ended";
    return {
      held,
      warning: warningOf(client, held),
      notice: last && `Your last shell ${why}, so this is a new one in ${request.cwd}, without its state.`,
    };
  }
}
