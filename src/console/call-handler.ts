import type { AnswerSource } from "../approval/approval-request.js";
import { GateError } from "../common/errors.js";
import type { AuthorizedOperatorApi } from "../gateway/human/authorized-operator-api.js";
import type { Viewer } from "../gateway/human/viewer.js";
import { assertMay, may } from "../identity/roles.js";
import type { ConsoleContext } from "./context.js";
import { countAsks } from "./history/ask-counts.js";
import type { ChainVerifier } from "./history/chain-verifier.js";
import { historyPage } from "./history/entries.js";
import { OwnRecords } from "./history/own-records.js";
import { recordingPart, recordingsOf } from "./history/recordings.js";
import { explainCommand, policyViews } from "./policy-views.js";
import type { ConsoleCall, WatchEvent } from "./protocol.js";
import { withRights } from "./rights.js";
import { TerminalStream } from "./terminal-stream.js";

/** Handles one page's calls, with the rights of its signed-in person. */
export class CallHandler {
  readonly #human: AnswerSource;
  /** Absent for someone who may read all records. */
  readonly #ownRecords: OwnRecords | undefined;
  #stream: TerminalStream | undefined;

  constructor(
    private readonly context: ConsoleContext,
    private readonly chain: ChainVerifier,
    private readonly operator: AuthorizedOperatorApi,
    private readonly send: (message: WatchEvent | Uint8Array) => void,
    private readonly signal: AbortSignal,
  ) {
    const { person } = operator;
    this.#human = { by: person.name, via: "console" };
    this.#ownRecords = may(person, "audit") ? undefined : new OwnRecords(context.locations, person);
    signal.addEventListener("abort", () => this.#unwatch());
  }

  handle(call: Exclude<ConsoleCall, { op: "sign-out" }>): unknown {
    const { context, operator, signal } = this;
    const { audit, recordings } = context.locations;
    const { person } = operator;
    switch (call.op) {
      case "answer": {
        const { id, decision, scope, note, seen } = call;
        const dialog_open = operator.hasOpenDialog(id);
        return operator
          .answer(id, { decision, scope, note }, seen)
          .then(() => ({ still_waits: operator.pendingIds().includes(id), dialog_open }));
      }
      case "secret":
        return operator.supplySecret(call.id, call.value);
      case "grants":
        return operator.standingGrants().map((grant) => withRights(person, grant));
      case "revoke":
        return operator.revoke(call.id);
      case "kill":
        return operator.terminals.kill(call.id, this.#human);
      case "freeze":
        return operator.freeze(call.note);
      case "thaw":
        return operator.thaw();
      case "watch":
        this.#unwatch();
        this.#stream = new TerminalStream(call.watch, call.id, operator.terminals, this.#human, this.send);
        return undefined;
      case "unwatch":
        return call.watch === this.#stream?.watch && this.#unwatch();
      case "drawn":
        return this.#streamFor(call).drawn(call.bytes);
      case "type":
        return this.#viewerForTyping(call).type(call.keys);
      case "take":
        return this.#viewerForTyping(call).takeKeyboard();
      case "give-back":
        return this.#viewerForTyping(call).returnKeyboard();
      case "history":
        return this.#ownRecords ? this.#ownRecords.history(call.query, signal) : historyPage(audit, call.query, signal);
      case "verify":
        assertMay(person, "audit");
        return this.chain.report(call.again);
      case "recordings":
        return this.#ownRecords ? this.#ownRecords.recordings(call.id, signal) : recordingsOf(recordings, call.id);
      case "recording":
        return this.#ownRecords
          ? this.#ownRecords.recording(call.file, call.offset)
          : recordingPart(recordings, call.file, call.offset);
      case "policies":
        return policyViews(context, person);
      case "explain":
        return explainCommand(context, person, call.policy, call.command);
      case "asks":
        return countAsks(audit, (principal) => may(person, "audit", principal), signal);
    }
  }

  /** Keys that were meant for one terminal must never reach the next. */
  #streamFor({ watch }: { readonly watch: number }): TerminalStream {
    if (this.#stream?.watch === watch) return this.#stream;
    throw new GateError("stale", { what: "This page no longer shows that terminal.", next: "Open it again." });
  }

  #viewerForTyping(call: { readonly watch: number }): Viewer {
    const { viewer } = this.#streamFor(call);
    assertMay(this.operator.person, "type", viewer.principal);
    return viewer;
  }

  #unwatch(): void {
    this.#stream?.viewer.leave();
    this.#stream = undefined;
  }
}
