import { GateError } from "../common/errors.js";
import type { AuthorizedOperatorApi } from "../gateway/human/authorized-operator-api.js";
import type { Human, Viewer } from "../gateway/human/viewer.js";
import { assertMay, may } from "../identity/roles.js";
import type { ConsoleContext } from "./context.js";
import { countAsks } from "./history/ask-counts.js";
import type { ChainVerifier } from "./history/chain-verifier.js";
import { historyPage } from "./history/entries.js";
import { OwnRecords } from "./history/own-records.js";
import { recordingPart, recordingsOf } from "./history/recordings.js";
import { explainCommand, policyViews } from "./policy-views.js";
import type { Call, WatchEvent } from "./protocol.js";
import { withRights } from "./rights.js";
import { TerminalStream } from "./terminal-stream.js";

/** What one page may ask, with the roles of its person. */
export class CallHandler {
  readonly #human: Human;
  /** Absent for someone who may read all records. */
  readonly #own: OwnRecords | undefined;
  #watching: TerminalStream | undefined;

  constructor(
    private readonly context: ConsoleContext,
    private readonly chain: ChainVerifier,
    private readonly desk: AuthorizedOperatorApi,
    private readonly send: (message: WatchEvent | Uint8Array) => void,
    private readonly signal: AbortSignal,
  ) {
    const { person } = desk;
    this.#human = { by: person.name, via: "console" };
    this.#own = may(person, "audit") ? undefined : new OwnRecords(context.locations, person);
    signal.addEventListener("abort", () => this.#unwatch());
  }

  handle(call: Exclude<Call, { op: "sign-out" }>): unknown {
    const { context: host, desk, signal } = this;
    const { audit, recordings } = host.locations;
    const { person } = desk;
    switch (call.op) {
      case "answer": {
        const { id, decision, scope, note, seen } = call;
        const dialog_open = desk.hasOpenDialog(id);
        return desk
          .answer(id, { decision, scope, note }, seen)
          .then(() => ({ still_waits: desk.pendingIds().includes(id), dialog_open }));
      }
      case "secret":
        return desk.supplySecret(call.id, call.value);
      case "grants":
        return desk.standingGrants().map((grant) => withRights(person, grant));
      case "revoke":
        return desk.revoke(call.id);
      case "kill":
        return desk.terminals.kill(call.id, this.#human);
      case "freeze":
        return desk.freeze(call.note);
      case "thaw":
        return desk.thaw();
      case "watch":
        this.#unwatch();
        this.#watching = new TerminalStream(call.watch, call.id, desk.terminals, this.#human, this.send);
        return undefined;
      case "unwatch":
        return call.watch === this.#watching?.watch && this.#unwatch();
      case "drawn":
        return this.#watched(call).drawn(call.bytes);
      case "type":
        return this.#keyboard(call).type(call.keys);
      case "take":
        return this.#keyboard(call).takeKeyboard();
      case "give-back":
        return this.#keyboard(call).returnKeyboard();
      case "history":
        return this.#own ? this.#own.history(call.query, signal) : historyPage(audit, call.query, signal);
      case "verify":
        assertMay(person, "audit");
        return this.chain.report(call.again);
      case "recordings":
        return this.#own ? this.#own.recordings(call.id, signal) : recordingsOf(recordings, call.id);
      case "recording":
        return this.#own
          ? this.#own.recording(call.file, call.offset)
          : recordingPart(recordings, call.file, call.offset);
      case "policies":
        return policyViews(host, person);
      case "explain":
        return explainCommand(host, person, call.policy, call.command);
      case "asks":
        return countAsks(audit, (principal) => may(person, "audit", principal), signal);
    }
  }

  /** Keys that were meant for one terminal must never reach the next. */
  #watched({ watch }: { readonly watch: number }): TerminalStream {
    if (this.#watching?.watch === watch) return this.#watching;
    throw new GateError("stale", { what: "This page no longer shows that terminal.", next: "Open it again." });
  }

  #keyboard(call: { readonly watch: number }): Viewer {
    const { viewer } = this.#watched(call);
    assertMay(this.desk.person, "type", viewer.principal);
    return viewer;
  }

  #unwatch(): void {
    this.#watching?.viewer.leave();
    this.#watching = undefined;
  }
}
